#pragma once

#include <vector>

#include "core/linalg/eigen.h"
#include "core/reml/model.h"
#include "core/sparse/eigen_sparse.h"

namespace cubreed::reml {

using Eigen::MatrixXd;
using SparseMatrix = Eigen::SparseMatrix<double, Eigen::ColMajor, Index>;

/// A relation with K^-1 = B'B. Any values of B's cells give the same pattern.
class RootRelation {
 public:
  RootRelation(const SparseCells& cells, Index levels);

  /// With no values, it takes the model's.
  void set(const std::vector<double>& values);
  /// The upper triangle of K^-1.
  const SparseMatrix& precision() const { return precision_; }
  double log_determinant() const;
  MatrixXd relate(MatrixXd by_level) const;

  // The changes in those three as B's cells move in a direction.
  SparseMatrix precision_slope(const std::vector<double>& direction) const;
  double log_determinant_slope(const std::vector<double>& direction) const;
  MatrixXd relate_slope(const std::vector<double>& direction, const MatrixXd& by_level) const;

 private:
  SparseMatrix with_values(const std::vector<double>& values) const;

  const SparseCells& cells_;
  Index levels_;
  std::vector<double> values_;
  SparseMatrix root_;
  SparseMatrix precision_;
};

}  // namespace cubreed::reml
