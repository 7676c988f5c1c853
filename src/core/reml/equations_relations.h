#pragma once

#include <memory>
#include <vector>

#include "core/linalg/algebra.h"
#include "core/linalg/eigen.h"
#include "core/reml/model.h"
#include "core/sparse/eigen_sparse.h"

// Each side of a term's S (x) K, in the form that Henderson's equations need.
namespace cubreed::reml::equations {

using Eigen::MatrixXd;
using SparseMatrix = Eigen::SparseMatrix<double, Eigen::ColMajor, Index>;

inline Matrix view(MatrixXd& cells) {
  return {cells.data(), cells.rows(), cells.cols(), cells.rows()};
}

/// L L' = S. Where S is singular, L has columns that are negligible but not zero. It is a well
/// conditioned matrix times a diagonal one, so its inverse is accurate.
struct CovarianceFactor {
  MatrixXd factor;
  MatrixXd inverse;
};

/// Returns null if S is not positive semi-definite.
std::unique_ptr<CovarianceFactor> factorise_covariance(const MatrixXd& covariance);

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

/// A dense K among some levels may be singular. Cholesky's method with pivoting picks a basis 1 of
/// those levels, which determines the effects of the others 2, as u2 = K21 K11^-1 u1.
struct Basis {
  /// Throws if K is further from positive semi-definite than rounding explains.
  Basis(Matrix relation, const std::vector<int>& levels, Algebra& host);

  std::vector<int> order;  // Places in `levels`, with the basis first.
  Index rank = 0;
  double log_determinant = 0;  // Of K11.
  MatrixXd precision;          // The upper triangle of K11^-1.
  MatrixXd map;                // K21 K11^-1.
  MatrixXd factor;             // U'U = K11. It is kept only if K has further levels.
};

}  // namespace cubreed::reml::equations
