#include "core/genotypes/genotype_summary.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>

// Sums over packed genotypes. With x_ij the allele count of individual i at marker j, m_j the
// marker's mean, and a missing call replaced by that mean, the n individuals give
//   variance_j = sum_i (x_ij - m_j)^2 / n,
// and marker effects a and weights w give
//   value_i = sum_j (x_ij - m_j) a_j,    sum_of_squares_i = sum_j (x_ij - m_j)^2 w_j.
namespace cubreed {
namespace {

struct CodeSums {
  Index called = 0;
  Index sum = 0;
  Index sum_of_squares = 0;
};

/// Sums one marker's codes over a set of individuals, a byte at a time. `outside` is a packed
/// column that has the code of a missing call for everyone who is not in the set, and zero for the
/// rest.
CodeSums sum_codes(Calls, const std::uint8_t* column, const std::vector<std::uint8_t>& outside) {
  // For each value of a byte, the table holds the numbers of its codes that are 0, 1 and 2, in
  // three fields of 21 bits.
  static const auto tallies = [] {
    std::array<std::uint64_t, 256> table{};
    for (unsigned byte = 0; byte < 256; ++byte) {
      for (int shift = 0; shift < 8; shift += 2) {
        const unsigned code = byte >> shift & 3U;
        if (code != Calls::kMissing) table[byte] += std::uint64_t{1} << 21 * code;
      }
    }
    return table;
  }();
  constexpr Index kRun = 1 << 18;  // This many bytes cannot overflow a field.
  const auto bytes = static_cast<Index>(outside.size());
  CodeSums sums;
  for (Index from = 0; from < bytes; from += kRun) {
    std::uint64_t tally = 0;
    for (Index at = from, to = std::min(bytes, from + kRun); at < to; ++at) {
      tally += tallies[column[at] | outside[at]];
    }
    for (Index code = 0; code < 3; ++code) {
      const auto count = static_cast<Index>(tally >> 21 * code & 0x1FFFFFU);
      sums.called += count;
      sums.sum += count * code;
      sums.sum_of_squares += count * code * code;
    }
  }
  return sums;
}

CodeSums sum_codes(Dosages, const std::uint8_t* column, const std::vector<std::uint8_t>& outside) {
  CodeSums sums;
  for (Index i = 0, count = static_cast<Index>(outside.size()) / 2; i < count; ++i) {
    const Index code = Dosages::get(column, i) | Dosages::get(outside.data(), i);
    if (code == Dosages::kMissing) continue;
    ++sums.called;
    sums.sum += code;
    sums.sum_of_squares += code * code;
  }
  return sums;
}

/// Returns the sum of squares about the mean. It is first taken about the mean rounded down, which
/// is exact in integers, and then corrected for the remainder.
double centred_squares(const CodeSums& sums) {
  const Index pivot = sums.sum / sums.called;
  const auto rest = static_cast<double>(sums.sum % sums.called);
  const Index about_pivot = sums.sum_of_squares - pivot * (2 * sums.sum - pivot * sums.called);
  return static_cast<double>(about_pivot) - rest * rest / static_cast<double>(sums.called);
}

/// Runs `job(marker, first, last)` for every marker and every range of individuals. A range visits
/// the markers in order, so sums over markers do not depend on the number of threads.
template <class Job>
void for_each_range(const GenotypeView& genotypes, Team& team, const Job& job) {
  constexpr Index kIndividuals = 512;
  constexpr Index kMarkers = 16384;  // Interrupts are checked after at most this many markers.
  for (Index from = 0; from < genotypes.markers; from += kMarkers) {
    team.for_each(ceil_div(genotypes.individuals, kIndividuals), [&](Index range) {
      const Index first = range * kIndividuals;
      const Index last = std::min(genotypes.individuals, first + kIndividuals);
      const Index to = std::min(genotypes.markers, from + kMarkers);
      const Index offset = genotypes.column_bytes() * first / genotypes.individuals;
      for (Index marker = from; marker < to; ++marker) {
        // Columns are too far apart for the hardware to fetch ahead.
        const std::uint8_t* ahead = genotypes.column(std::min(marker + 4, to - 1)) + offset;
        for (int line = 0; line < 3; ++line) __builtin_prefetch(ahead + 64 * line);
        job(marker, first, last);
      }
    });
  }
}

struct MarkerTerm {
  double unit;  // The number of alleles that a code of 1 stands for.
  double centre;
  double slope;
  double weight;
};

/// Adds one marker's terms for two individuals at a time, from a table that is indexed by their
/// half byte. It may write past the end of the range, up to the next multiple of four.
void add_marker(Calls, const std::uint8_t* column, Range range, MarkerTerm term,
                double* __restrict value, double* __restrict sum_of_squares) {
  using Pair = double __attribute__((vector_size(16), aligned(8), may_alias));
  const double x[4] = {0 - term.centre, 1 - term.centre, 2 - term.centre, 0};
  Pair added[16];
  Pair squared[16];
  for (int codes = 0; codes < 16; ++codes) {
    const Pair both{x[codes % 4], x[codes / 4]};
    added[codes] = both * term.slope;
    squared[codes] = both * both * term.weight;
  }
  for (Index i = range.first; i < range.last; i += 4) {
    const unsigned codes = column[i / 4];
    *reinterpret_cast<Pair*>(value + i) += added[codes % 16];
    *reinterpret_cast<Pair*>(value + i + 2) += added[codes / 16];
    *reinterpret_cast<Pair*>(sum_of_squares + i) += squared[codes % 16];
    *reinterpret_cast<Pair*>(sum_of_squares + i + 2) += squared[codes / 16];
  }
}

void add_marker(Dosages, const std::uint8_t* column, Range range, MarkerTerm term,
                double* __restrict value, double* __restrict sum_of_squares) {
  for (Index i = range.first; i < range.last; ++i) {
    const unsigned code = Dosages::get(column, i);
    const double x = code == Dosages::kMissing ? 0 : code * term.unit - term.centre;
    value[i] += x * term.slope;
    sum_of_squares[i] += x * x * term.weight;
  }
}

/// Calls `job(i)` for each individual whose call is missing. The range must start at a multiple of
/// four.
template <class Job>
void for_each_missing(Calls, const std::uint8_t* column, Range range, const Job& job) {
  Index i = range.first;
  for (; i + 32 <= range.last; i += 32) {
    std::uint64_t codes = 0;
    std::memcpy(&codes, column + i / 4, sizeof codes);
    for (codes &= codes >> 1 & 0x5555555555555555U; codes != 0; codes &= codes - 1) {
      job(i + __builtin_ctzll(codes) / 2);
    }
  }
  for (; i < range.last; ++i) {
    if (Calls::get(column, i) == Calls::kMissing) job(i);
  }
}

template <class Job>
void for_each_missing(Dosages, const std::uint8_t* column, Range range, const Job& job) {
  for (Index i = range.first; i < range.last; ++i) {
    if (Dosages::get(column, i) == Dosages::kMissing) job(i);
  }
}

/// The codes that are heterozygous.
struct MixedCodes {
  unsigned first;
  unsigned count;

  MixedCodes(const GenotypeShape& shape, int ploidy)
      : first((shape.codes_per_allele + 1) / 2),
        count(ploidy * shape.codes_per_allele + 1 - 2 * first) {}

  int has(unsigned code) const { return code - first < count ? 1 : 0; }
};

/// It may write past the end of the range, up to the next multiple of four.
void add_heterozygotes(Calls, const std::uint8_t* column, Range range, MixedCodes, int* counts) {
  using Quad = int __attribute__((vector_size(16), aligned(4), may_alias));
  static const auto table = [] {
    std::array<std::array<int, 4>, 256> quads{};
    for (int byte = 0; byte < 256; ++byte) {
      for (int k = 0; k < 4; ++k) quads[byte][k] = (byte >> 2 * k & 3) == 1 ? 1 : 0;
    }
    return quads;
  }();
  for (Index i = range.first; i < range.last; i += 4) {
    *reinterpret_cast<Quad*>(counts + i) += *reinterpret_cast<const Quad*>(&table[column[i / 4]]);
  }
}

void add_heterozygotes(Dosages, const std::uint8_t* column, Range range, MixedCodes mixed,
                       int* counts) {
  for (Index i = range.first; i < range.last; ++i) counts[i] += mixed.has(Dosages::get(column, i));
}

}  // namespace

MarkerSummary summarise_markers(const GenotypeView& genotypes, const std::vector<int>& individuals,
                                Team& team) {
  MarkerSummary summary{std::vector<int>(genotypes.markers), std::vector<double>(genotypes.markers),
                        std::vector<double>(genotypes.markers)};
  const double unit = genotypes.codes_per_allele;
  with_coding(genotypes, [&](auto coding) {
    std::vector<std::uint8_t> outside(genotypes.column_bytes());
    for (const int individual : individuals)
      coding.set(outside.data(), individual, coding.kMissing);
    for (std::uint8_t& byte : outside) byte = ~byte;
    team.for_each(genotypes.markers, [&](Index marker) {
      const CodeSums sums = sum_codes(coding, genotypes.column(marker), outside);
      if (sums.called == 0) return;
      summary.called[marker] = static_cast<int>(sums.called);
      summary.mean[marker] =
          static_cast<double>(sums.sum) / static_cast<double>(sums.called) / unit;
      summary.variance[marker] =
          centred_squares(sums) / (static_cast<double>(individuals.size()) * unit * unit);
    });
  });
  return summary;
}

std::vector<double> sum_over_missing_calls(const GenotypeView& genotypes,
                                           const std::vector<double>& weight, Team& team) {
  std::vector<double> sums(genotypes.individuals);
  with_coding(genotypes, [&](auto coding) {
    for_each_range(genotypes, team, [&](Index marker, Index first, Index last) {
      const std::uint8_t* column = genotypes.column(marker);
      for_each_missing(coding, column, {first, last}, [&](Index i) { sums[i] += weight[marker]; });
    });
  });
  return sums;
}

std::vector<int> count_missing_calls(const GenotypeView& genotypes, Team& team) {
  const std::vector<double> ones(genotypes.markers, 1);
  const std::vector<double> counts = sum_over_missing_calls(genotypes, ones, team);
  return {counts.begin(), counts.end()};
}

std::vector<int> heterozygotes_by_individual(const GenotypeView& genotypes, int ploidy,
                                             const std::vector<int>& used, Team& team) {
  std::vector<int> counts(round_up(genotypes.individuals, 4));
  const MixedCodes mixed(genotypes, ploidy);
  with_coding(genotypes, [&](auto coding) {
    for_each_range(genotypes, team, [&](Index marker, Index first, Index last) {
      if (used[marker] == 0) return;
      add_heterozygotes(coding, genotypes.column(marker), {first, last}, mixed, counts.data());
    });
  });
  counts.resize(genotypes.individuals);
  return counts;
}

std::vector<int> heterozygotes_by_marker(const GenotypeView& genotypes, int ploidy, Team& team) {
  std::vector<int> counts(genotypes.markers);
  const MixedCodes mixed(genotypes, ploidy);
  with_coding(genotypes, [&](auto coding) {
    team.for_each(genotypes.markers, [&](Index marker) {
      int count = 0;
      for (Index i = 0; i < genotypes.individuals; ++i) {
        count += mixed.has(coding.get(genotypes.column(marker), i));
      }
      counts[marker] = count;
    });
  });
  return counts;
}

Projection project(const GenotypeView& genotypes, const std::vector<double>& mean,
                   const std::vector<double>& effect, Team& team,
                   const std::vector<double>& weight) {
  const Index padded = round_up(genotypes.individuals, 4);
  Projection result{std::vector<double>(padded), std::vector<double>(padded)};
  const double unit = 1.0 / genotypes.codes_per_allele;
  with_coding(genotypes, [&](auto coding) {
    for_each_range(genotypes, team, [&](Index marker, Index first, Index last) {
      if (std::isnan(mean[marker])) return;
      add_marker(coding, genotypes.column(marker), {first, last},
                 {unit, mean[marker], effect[marker], weight.empty() ? 1 : weight[marker]},
                 result.value.data(), result.sum_of_squares.data());
    });
  });
  result.value.resize(genotypes.individuals);
  result.sum_of_squares.resize(genotypes.individuals);
  return result;
}

bool has_fractions(const GenotypeView& genotypes, Team& team) {
  if (!genotypes.has_dosages()) return false;
  for (Index marker = 0; marker < genotypes.markers; ++marker) {
    for (Index i = 0; i < genotypes.individuals; ++i) {
      const unsigned code = Dosages::get(genotypes.column(marker), i);
      if (code != Dosages::kMissing && code % genotypes.codes_per_allele != 0) return true;
    }
    team.poll();
  }
  return false;
}

}  // namespace cubreed
