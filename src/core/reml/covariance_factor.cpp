#include "core/reml/covariance_factor.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/base/portable.h"

namespace cubreed::reml {
namespace {

/// Stands for a variance of zero. It is too small to change any result.
constexpr double kLeastVariance = 1e-40;

/// The column with the most variance left, or -1 if what all have left is rounding.
Index next_pivot(const MatrixXd& rest, const MatrixXd& covariance) {
  Index best = -1;
  for (Index k = 0; k < rest.rows(); ++k) {
    if (rest(k, k) <= std::max(kLeastVariance, 1e-14 * covariance(k, k))) continue;
    if (best < 0 || rest(k, k) > rest(best, best)) best = k;
  }
  return best;
}

}  // namespace

std::unique_ptr<CovarianceFactor> factorise_covariance(const MatrixXd& covariance) {
  const Index size = covariance.rows();
  CovarianceFactor found{MatrixXd::Zero(size, size), MatrixXd::Zero(size, size)};
  MatrixXd rest = covariance;
  std::vector<bool> is_used(size);
  for (Index c = 0; c < size; ++c) {
    Index pivot = next_pivot(rest, covariance);
    if (pivot >= 0) {
      found.factor.col(c) = rest.col(pivot) / std::sqrt(rest(pivot, pivot));
      rest -= found.factor.col(c) * found.factor.col(c).transpose();
      rest.row(pivot).setZero();
      rest.col(pivot).setZero();
    } else {
      pivot = std::find(is_used.begin(), is_used.end(), false) - is_used.begin();
      found.factor(pivot, c) = std::sqrt(kLeastVariance);
    }
    is_used[pivot] = true;
    found.inverse(c, pivot) = 1;
    for (Index k = 0; k < c; ++k)
      found.inverse.row(c) -= found.factor(pivot, k) * found.inverse.row(k);
    found.inverse.row(c) /= found.factor(pivot, c);
  }
  const double allowed = kLeastVariance + 1e-7 * covariance.diagonal().maxCoeff();
  if (!(rest.cwiseAbs().maxCoeff() <= allowed)) return nullptr;
  return std::make_unique<CovarianceFactor>(found);
}

}  // namespace cubreed::reml
