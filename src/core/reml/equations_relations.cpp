#include "core/reml/equations_relations.h"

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

/// Stands for a variance of zero. It is too small to change any result.
constexpr double kLeastVariance = 1e-40;
/// A level joins the basis if it adds more than this share of the largest variance in K.
constexpr double kLeastPivot = 1e-9;

/// The column with the most variance left, or -1 if what all have left is rounding.
Index next_pivot(const MatrixXd& rest, const MatrixXd& covariance) {
  Index best = -1;
  for (Index k = 0; k < rest.rows(); ++k) {
    if (rest(k, k) <= std::max(kLeastVariance, 1e-14 * covariance(k, k))) continue;
    if (best < 0 || rest(k, k) > rest(best, best)) best = k;
  }
  return best;
}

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

RootRelation::RootRelation(const SparseCells& cells, Index levels)
    : cells_(cells), levels_(levels) {
  set({});
}

SparseMatrix RootRelation::with_values(const std::vector<double>& values) const {
  std::vector<Eigen::Triplet<double, Index>> triplets;
  triplets.reserve(values.size());
  for (Index k = 0; k < cells_.size(); ++k)
    triplets.emplace_back(cells_.row[k], cells_.column[k], values[k]);
  SparseMatrix matrix(levels_, levels_);
  matrix.setFromTriplets(triplets.begin(), triplets.end());
  return matrix;
}

void RootRelation::set(const std::vector<double>& values) {
  const std::vector<double>& wanted = values.empty() ? cells_.value : values;
  if (wanted == values_) return;
  values_ = wanted;
  root_ = with_values(values_);
  precision_ = SparseMatrix(SparseMatrix(root_.transpose()) * root_).triangularView<Eigen::Upper>();
}

double RootRelation::log_determinant() const {
  double total = 0;
  for (Index k = 0; k < cells_.size(); ++k) {
    if (cells_.row[k] == cells_.column[k]) total -= 2 * std::log(std::abs(values_[k]));
  }
  return total;
}

MatrixXd RootRelation::relate(MatrixXd by_level) const {
  root_.transpose().triangularView<Eigen::Upper>().solveInPlace(by_level);
  root_.triangularView<Eigen::Lower>().solveInPlace(by_level);
  return by_level;
}

SparseMatrix RootRelation::precision_slope(const std::vector<double>& direction) const {
  const SparseMatrix half = SparseMatrix(root_.transpose()) * with_values(direction);
  return SparseMatrix(half + SparseMatrix(half.transpose())).triangularView<Eigen::Upper>();
}

double RootRelation::log_determinant_slope(const std::vector<double>& direction) const {
  double total = 0;
  for (Index k = 0; k < cells_.size(); ++k) {
    if (cells_.row[k] == cells_.column[k]) total -= 2 * direction[k] / values_[k];
  }
  return total;
}

MatrixXd RootRelation::relate_slope(const std::vector<double>& direction,
                                    const MatrixXd& by_level) const {
  const SparseMatrix change = with_values(direction);
  const MatrixXd related = relate(by_level);
  return -relate(change.transpose() * (root_ * related) + root_.transpose() * (change * related));
}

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
