#include "core/genotypes/packing.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

namespace cubreed {
namespace {

template <class Count>
bool is_missing(Count count, Count missing) {
  return count == missing || std::isnan(static_cast<double>(count));
}

bool is_everyone(const std::vector<int>& individuals, Index available) {
  if (static_cast<Index>(individuals.size()) != available) return false;
  for (Index i = 0; i < available; ++i) {
    if (individuals[i] != i) return false;
  }
  return true;
}

}  // namespace

template <class Count>
CountSurvey survey_counts(const Count* counts, Index size, Count missing, int ploidy, Team& team) {
  CountSurvey survey;
  for (Index at = 0; at < size; ++at) {
    if (at % (1 << 20) == 0) team.poll();
    const Count count = counts[at];
    if (is_missing(count, missing)) continue;
    if (count < 0 || count > ploidy) {
      survey.first_invalid = at;
      break;
    }
    survey.whole &= count == static_cast<int>(count);
  }
  return survey;
}

template <class Count>
void pack_counts(const Count* counts, Count missing, const GenotypeShape& shape, Team& team,
                 std::uint8_t* packed) {
  with_coding(shape, [&](auto coding) {
    team.for_each(shape.markers, [&](Index marker) {
      const Count* from = counts + marker * shape.individuals;
      std::uint8_t* to = packed + marker * shape.column_bytes();
      for (Index i = 0; i < shape.individuals; ++i) {
        const double code = static_cast<double>(from[i]) * shape.codes_per_allele;
        coding.set(to, i, is_missing(from[i], missing) ? coding.kMissing : std::lrint(code));
      }
    });
  });
}

template <class Count>
void unpack_counts(const GenotypeView& genotypes, Count missing, Team& team, Count* counts) {
  with_coding(genotypes, [&](auto coding) {
    team.for_each(genotypes.markers, [&](Index marker) {
      const std::uint8_t* from = genotypes.column(marker);
      Count* to = counts + marker * genotypes.individuals;
      for (Index i = 0; i < genotypes.individuals; ++i) {
        const unsigned code = coding.get(from, i);
        const double count = static_cast<double>(code) / genotypes.codes_per_allele;
        to[i] = code == coding.kMissing ? missing : static_cast<Count>(count);
      }
    });
  });
}

void subset_genotypes(const GenotypeView& genotypes, const Selection& selection, Team& team,
                      std::uint8_t* packed) {
  const bool everyone = is_everyone(selection.individuals, genotypes.individuals);
  const auto kept = static_cast<Index>(selection.individuals.size());
  const unsigned highest = selection.ploidy * genotypes.codes_per_allele;
  if (kept == 0) return;
  with_coding(genotypes, [&](auto coding) {
    team.for_each(static_cast<Index>(selection.markers.size()), [&](Index marker) {
      std::uint8_t* to = packed + marker * coding.bytes(kept);
      if (selection.markers[marker] < 0) {
        for (Index i = 0; i < kept; ++i) coding.set(to, i, coding.kMissing);
        return;
      }
      const std::uint8_t* from = genotypes.column(selection.markers[marker]);
      const bool turned = selection.turned[marker] != 0;
      if (everyone && !turned) {
        std::memcpy(to, from, coding.bytes(kept));
        return;
      }
      Index first = 0;
      if (everyone && highest == 2) {
        // Swaps codes 0 and 2, four individuals at a time. A partly filled last byte is left to the
        // loop below, so that its unused bits stay zero.
        first = kept / 4 * 4;
        std::transform(from, from + kept / 4, to,
                       [](unsigned codes) { return codes ^ (~codes & 0x55U) << 1; });
      }
      for (Index i = first; i < kept; ++i) {
        const unsigned code = coding.get(from, selection.individuals[i]);
        coding.set(to, i, turned && code != coding.kMissing ? highest - code : code);
      }
    });
  });
}

template CountSurvey survey_counts(const int*, Index, int, int, Team&);
template CountSurvey survey_counts(const double*, Index, double, int, Team&);
template void pack_counts(const int*, int, const GenotypeShape&, Team&, std::uint8_t*);
template void pack_counts(const double*, double, const GenotypeShape&, Team&, std::uint8_t*);
template void unpack_counts(const GenotypeView&, int, Team&, int*);
template void unpack_counts(const GenotypeView&, double, Team&, double*);

void stack_genotypes(const std::vector<GenotypeView>& sources, const GenotypeShape& shape,
                     Team& team, std::uint8_t* packed) {
  team.for_each(shape.markers, [&](Index marker) {
    std::uint8_t* to = packed + marker * shape.column_bytes();
    Index row = 0;
    for (const GenotypeView& source : sources) {
      const std::uint8_t* from = source.column(marker);
      const unsigned factor = shape.codes_per_allele / source.codes_per_allele;
      with_coding(source, [&](auto own) {
        with_coding(shape, [&](auto joint) {
          for (Index i = 0; i < source.individuals; ++i) {
            const unsigned code = own.get(from, i);
            joint.set(to, row + i, code == own.kMissing ? joint.kMissing : code * factor);
          }
        });
      });
      row += source.individuals;
    }
  });
}

std::vector<Disagreement> merge_rows(const GenotypeView& genotypes,
                                     const std::vector<int>& individual, const GenotypeShape& shape,
                                     Team& team, std::uint8_t* packed) {
  std::vector<int> first(shape.individuals, -1);
  std::vector<int> next(genotypes.individuals);  // The individual's next row, or -1.
  for (auto row = static_cast<int>(genotypes.individuals); row-- > 0;) {
    next[row] = std::exchange(first[individual[row]], row);
  }
  const int unit = shape.codes_per_allele;
  std::vector<std::vector<Disagreement>> by_marker(shape.markers);
  with_coding(shape, [&](auto coding) {
    constexpr int kMissing = decltype(coding)::kMissing;
    team.for_each(shape.markers, [&](Index marker) {
      const std::uint8_t* from = genotypes.column(marker);
      for (int i = 0; i < shape.individuals; ++i) {
        int code = coding.get(from, first[i]);
        for (int row = next[first[i]]; row >= 0; row = next[row]) {
          const int other = coding.get(from, row);
          if (code == kMissing) code = other;
          if (other == kMissing || 2 * std::abs(code - other) < unit) continue;
          by_marker[marker].push_back(
              {i, static_cast<int>(marker), (code + unit / 2) / unit, (other + unit / 2) / unit});
          code = kMissing;
          break;
        }
        coding.set(packed + marker * shape.column_bytes(), i, code);
      }
    });
  });
  std::vector<Disagreement> all;
  for (const auto& some : by_marker) all.insert(all.end(), some.begin(), some.end());
  return all;
}

void mark_heterozygotes(const GenotypeView& calls, Team& team, std::uint8_t* packed) {
  team.for_each(calls.markers, [&](Index marker) {
    const std::uint8_t* column = calls.column(marker);
    std::transform(column, column + calls.column_bytes(), packed + marker * calls.column_bytes(),
                   [](unsigned codes) { return codes & (0x55U | codes << 1); });
  });
}

}  // namespace cubreed
