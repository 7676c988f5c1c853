#include "core/genotypes/cross_variance.h"

#include <algorithm>
#include <array>

namespace cubreed {
namespace {

/// One marker's number for each of a few individuals, which vector code takes together.
constexpr int kLanes = 8;
using Lanes = std::array<double, kLanes>;

/// Adds to each marker's sum the terms of the markers that come before it, in one direction.
void add_running_sums(const std::vector<Lanes>& terms, const double* rho,
                      const std::vector<double>& series, bool backward, std::vector<Lanes>& sums) {
  const auto count = static_cast<Index>(terms.size());
  std::vector<Lanes> running(series.size());
  for (Index step = 1; step < count; ++step) {
    const Index j = backward ? count - 1 - step : step;
    const Lanes last = terms[backward ? j + 1 : j - 1];
    const double link = rho[backward ? j + 1 : j];
    Lanes sum = sums[j];
    double power = 1;
    for (std::size_t k = 0; k < series.size(); ++k) {
      power *= link;
      const double weight = series[k];
      Lanes& own = running[k];
#pragma GCC unroll 8
      for (int i = 0; i < kLanes; ++i) {
        own[i] = power * (own[i] + last[i]);
        sum[i] += weight * own[i];
      }
    }
    sums[j] = sum;
  }
}

/// The terms u of some individuals in a stretch of markers, and the sums C u. Either may be empty.
struct Stretch {
  Range markers;
  Matrix terms;
  Matrix sums;
};

/// Adds each individual's u'C u within a stretch to `own`. `count(column, mean, individual)` is
/// what multiplies a marker's effect.
template <class Count>
void add_own_sums(const LinkedMarkers& markers, const Stretch& stretch, const Count& count,
                  Team& team, std::vector<double>& own) {
  const auto individuals = static_cast<Index>(own.size());
  double at_zero = 0;
  for (const double weight : markers.series) at_zero += weight;
  team.for_each(ceil_div(individuals, kLanes), [&](Index group) {
    const Index first = group * kLanes;
    const Index size = std::min<Index>(kLanes, individuals - first);
    std::vector<Lanes> terms(stretch.markers.size());
    std::vector<Lanes> sums(stretch.markers.size());
    for (Index j = 0, at = stretch.markers.first; at < stretch.markers.last; ++j, ++at) {
      for (Index i = 0; i < size; ++i) {
        terms[j][i] = markers.effect[at] * count(markers.column[at], markers.mean[at], first + i);
        sums[j][i] = at_zero * terms[j][i];
      }
    }
    for (const bool backward : {false, true}) {
      add_running_sums(terms, &markers.rho[stretch.markers.first], markers.series, backward, sums);
    }
    for (Index j = 0; j < stretch.markers.size(); ++j) {
      for (Index i = 0; i < size; ++i) own[first + i] += terms[j][i] * sums[j][i];
      if (stretch.terms.data != nullptr) std::copy_n(&terms[j][0], size, &stretch.terms(first, j));
      if (stretch.sums.data != nullptr) std::copy_n(&sums[j][0], size, &stretch.sums(first, j));
    }
  });
}

void add_centred_sums(const GenotypeView& genotypes, const LinkedMarkers& markers,
                      const Stretch& stretch, Team& team, std::vector<double>& own) {
  const double unit = 1.0 / genotypes.codes_per_allele;
  with_coding(genotypes, [&](auto coding) {
    const auto half_centred = [&](int column, double mean, Index individual) {
      const unsigned code = coding.get(genotypes.column(column), individual);
      return code == coding.kMissing ? 0 : (code * unit - mean) / 2;
    };
    add_own_sums(markers, stretch, half_centred, team, own);
  });
}

std::vector<Range> stretches_of(const LinkedMarkers& markers) {
  std::vector<Range> all;
  for (const int end : markers.ends) all.push_back({all.empty() ? 0 : all.back().last, end});
  return all;
}

}  // namespace

// With s and d for the two parents' terms, (s - d)'C(s - d) = s'C s + d'C d - 2 s'C d. Only the
// last depends on the pair, and it is a matrix product.
void variances_between(const GenotypeView& sires, const GenotypeView& dams,
                       const LinkedMarkers& markers, Algebra& algebra, Team& team, Matrix to) {
  Index longest = 0;
  for (const Range range : stretches_of(markers)) longest = std::max(longest, range.size());
  std::vector<double> cells((to.rows + to.columns) * longest);
  const Matrix terms{cells.data(), to.rows, longest, to.rows};
  const Matrix sums{cells.data() + to.rows * longest, to.columns, longest, to.columns};
  const Matrix left = algebra.allocate(to.rows, longest);
  const Matrix right = algebra.allocate(to.columns, longest);
  const Matrix product = algebra.allocate(to.rows, to.columns);
  std::vector<double> of_sires(to.rows);
  std::vector<double> of_dams(to.columns);
  const bool is_symmetric = sires.is(dams);
  for (const Range range : stretches_of(markers)) {
    add_centred_sums(sires, markers, {range, terms, is_symmetric ? sums : Matrix{}}, team,
                     of_sires);
    if (!is_symmetric) add_centred_sums(dams, markers, {range, {}, sums}, team, of_dams);
    const Range used{0, range.size()};
    algebra.copy(terms.data, terms.stride, left.column_block(used));
    algebra.copy(sums.data, sums.stride, right.column_block(used));
    algebra.multiply({left.column_block(used)}, transposed(right.column_block(used)),
                     {-2, range.first == 0 ? 0.0 : 1.0}, product);
  }
  if (is_symmetric) of_dams = of_sires;
  const std::vector<double> between = algebra.download(product);
  team.for_each(to.columns, [&](Index dam) {
    for (Index sire = 0; sire < to.rows; ++sire) {
      const double own = of_sires[sire] + of_dams[dam];
      const double sum = own + between[dam * to.rows + sire];
      // Identical parents leave only rounding.
      to(sire, dam) = sum > 1e-12 * own ? sum : 0;
    }
  });
}

std::vector<double> variances_within(const GenotypeView& parents, const GenotypeView& phase,
                                     const LinkedMarkers& markers, Team& team) {
  const auto difference = [&](int column, double /*mean*/, Index individual) {
    const unsigned first = Calls::get(phase.column(column), individual);
    const bool counts =
        Calls::get(parents.column(column), individual) == 1 && first != Calls::kMissing;
    return counts ? 2.0 * first - 1 : 0;
  };
  std::vector<double> own(parents.individuals);
  for (const Range range : stretches_of(markers)) {
    add_own_sums(markers, {range, {}, {}}, difference, team, own);
  }
  return own;
}

}  // namespace cubreed
