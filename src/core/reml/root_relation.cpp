#include "core/reml/root_relation.h"

#include <cmath>

namespace cubreed::reml {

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

}  // namespace cubreed::reml
