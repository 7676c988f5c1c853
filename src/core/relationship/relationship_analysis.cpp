#include "core/relationship/relationship_analysis.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace cubreed {

MatrixSurvey survey_matrix(Matrix square, Team& team) {
  // The mirror images of this many columns lie in the same cache lines.
  constexpr Index kAtOnce = 16;
  struct Finding {
    MatrixSurvey survey;
    double gap = 0;
  };
  std::vector<Finding> findings(ceil_div(square.columns, kAtOnce));
  team.for_each(static_cast<Index>(findings.size()), [&](Index group) {
    const Range columns = Range{0, square.columns}.piece(group, kAtOnce);
    Finding found;
    for (Index i = 0; i < columns.last; ++i) {
      for (Index k = columns.first; k < columns.last; ++k) {
        const double gap = std::abs(square(i, k) - square(k, i));
        if (gap <= found.gap) continue;
        if (!std::isfinite(square(i, k))) found.survey.not_finite = k * square.rows + i;
        if (!std::isfinite(square(k, i))) found.survey.not_finite = i * square.rows + k;
        found.gap = gap;
        found.survey.most_asymmetric = k * square.rows + i;
      }
    }
    findings[group] = found;
  });
  Finding worst;
  for (const Finding& found : findings) {
    if (found.survey.not_finite >= 0) return found.survey;
    if (found.gap > worst.gap) worst = found;
  }
  return worst.survey;
}

bool eigenvalues_exceed(Matrix symmetric, double bound, Algebra& algebra, Team& team) {
  const Matrix shifted = algebra.allocate(symmetric.rows, symmetric.rows);
  algebra.fill(shifted, [&](Index k, Range rows, double* out) {
    for (Index i = rows.first; i < rows.last; ++i) *out++ = symmetric(i, k) - (i == k ? bound : 0);
  });
  // A - bound I has a Cholesky factor if and only if every eigenvalue of A exceeds `bound`. It is
  // factorised a band of rows at a time, so that an interrupt never waits long.
  constexpr Index kBand = 256;
  const Index size = symmetric.rows;
  for (Index k = 0; k < ceil_div(size, kBand); ++k) {
    const Range band = Range{0, size}.piece(k, kBand);
    const Range above{0, band.first};
    const Range rest{band.first, size};
    if (k > 0)
      algebra.multiply(transposed(shifted.block(above, band)), {shifted.block(above, rest)},
                       {-1, 1}, shifted.block(band, rest));
    if (!algebra.factorise(shifted.block(band, band))) return false;
    if (band.last < size)
      algebra.solve_left(transposed(shifted.block(band, band)),
                         shifted.block(band, {band.last, size}));
    team.poll();
  }
  return true;
}

Components negative_components(Matrix symmetric, Algebra& algebra) {
  const Index size = symmetric.rows;
  const Matrix negated = algebra.allocate(size, size);
  algebra.fill(negated, [&](Index k, Range rows, double* out) {
    for (Index i = rows.first; i < rows.last; ++i) *out++ = -symmetric(i, k);
  });
  const std::vector<double> all = algebra.largest_eigenvalues(negated, size);
  // The last eigenvalue is kept even if it is not positive, so that the result is never empty.
  const auto first = std::upper_bound(all.begin(), all.end() - 1, 0.0);
  return {{first, all.end()},
          algebra.download(negated.column_block({first - all.begin(), size})),
          std::accumulate(first, all.end(), 0.0)};
}

std::vector<double> similar_pairs(Matrix symmetric, double threshold, Index most, Team& team) {
  std::vector<double> root(symmetric.rows);
  // An individual with no calls has relationships that are only rounding error, and is skipped.
  double noise = 0;
  for (Index k = 0; k < symmetric.rows; ++k) noise = std::max(noise, 1e-9 * symmetric(k, k));
  std::vector<double> cells;
  for (Index k = 0; k < symmetric.rows && static_cast<Index>(cells.size()) <= most; ++k) {
    root[k] = symmetric(k, k) > noise ? std::sqrt(symmetric(k, k)) : std::nan("");
    // Rounding must not hide identical samples from a threshold of 1.
    const double least = (threshold - 1e-7) * root[k];
    for (Index i = 0; i < k; ++i) {
      if (symmetric(i, k) >= least * root[i])
        cells.push_back(static_cast<double>(k * symmetric.rows + i));
    }
    team.poll();
  }
  return cells;
}

}  // namespace cubreed
