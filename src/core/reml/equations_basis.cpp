#include "core/reml/equations_basis.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numeric>

#include "core/base/errors.h"

// LAPACK's Cholesky factorisation with pivoting. The last argument is the length of the first.
extern "C" void dpstrf_(const char*, const int&, double*, const int&, int*, int&, const double&,
                        double*, int&, std::size_t);

namespace cubreed::reml::equations {
namespace {

/// A level joins the basis if it adds more than this share of the largest variance in K.
constexpr double kLeastPivot = 1e-9;

/// Factorises K + ridge I among the levels. Returns false if that is not positive semi-definite.
bool find_basis(Matrix relation, const std::vector<int>& levels, double ridge, double tolerance,
                Basis& basis) {
  const int size = static_cast<int>(levels.size());
  MatrixXd& factor = basis.factor;
  for (int j = 0; j < size; ++j) {
    for (int i = 0; i <= j; ++i) factor(i, j) = relation(levels[i], levels[j]);
    factor(j, j) += ridge;
  }
  std::vector<double> work(2 * levels.size());
  int rank = 0;
  int status = 0;
  std::iota(basis.order.begin(), basis.order.end(), 1);
  dpstrf_("U", size, factor.data(), size, basis.order.data(), rank, tolerance, work.data(), status,
          1);
  basis.rank = rank;
  for (int& place : basis.order) --place;
  for (int j = rank; j < size; ++j) {
    const int level = levels[basis.order[j]];
    const double left = relation(level, level) + ridge - factor.col(j).head(rank).squaredNorm();
    if (!(left >= -10 * tolerance)) return false;
  }
  return true;
}

}  // namespace

Basis::Basis(Matrix relation, const std::vector<int>& levels, Algebra& host)
    : order(levels.size()), factor(MatrixXd::Zero(levels.size(), levels.size())) {
  const Index size = factor.rows();
  double largest = 0;
  for (const int level : levels) largest = std::max(largest, std::abs(relation(level, level)));
  if (size == 0) return;
  // A singular matrix that was stored with few digits has small negative eigenvalues. The least
  // ridge that removes them changes it no more than the rounding did.
  const double ridges[] = {0, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3};
  const auto works = [&](double ridge) {
    return find_basis(relation, levels, ridge * largest, kLeastPivot * largest, *this);
  };
  if (std::none_of(std::begin(ridges), std::end(ridges), works))
    throw NumericalError("A relationship matrix is not positive semi-definite.");
  const Matrix triangle = view(factor).corner(rank, rank);
  if (rank > 0) host.solve_left({triangle}, view(factor).block({0, rank}, {rank, size}));
  map = factor.topRightCorner(rank, size - rank).transpose();
  factor.conservativeResize(rank, rank);
  log_determinant = 2 * factor.diagonal().array().log().sum();
  precision.swap(factor);
  if (size < relation.rows) factor = precision;
  if (rank > 0) host.invert(view(precision));
}

}  // namespace cubreed::reml::equations
