#include "core/reliability/small_matrices.h"

#include <algorithm>
#include <cmath>

#include "core/linalg/eigen_values.h"

namespace cubreed::reliability {

/// Gauss-Jordan elimination, which needs no pivoting for a positive definite matrix.
void invert(double* cells, Index side) {
  for (Index k = 0; k < side; ++k) {
    double* own = cells + k * side;
    const double reciprocal = 1 / std::max(own[k], kLeastPivot);
    own[k] = 1;
    for (Index i = 0; i < side; ++i) own[i] *= reciprocal;
    for (Index j = 0; j < side; ++j) {
      if (j == k) continue;
      double* other = cells + j * side;
      const double multiple = other[k];
      other[k] = 0;
      for (Index i = 0; i < side; ++i) other[i] -= multiple * own[i];
    }
  }
}

MatrixXd between(const MatrixXd& outer, const MatrixXd& symmetric) {
  const MatrixXd half = outer.lazyProduct(symmetric);
  return half.lazyProduct(outer.transpose());
}

MatrixXd positive_part(const MatrixXd& symmetric) {
  if (symmetric.rows() == 1) return symmetric.cwiseMax(0);
  const SymmetricEigen spectrum = symmetric_eigen(symmetric);
  return between(spectrum.vectors, spectrum.values.cwiseMax(0).asDiagonal());
}

MatrixXd scaled_eigenvectors(const MatrixXd& symmetric, double power) {
  const SymmetricEigen spectrum = symmetric_eigen(symmetric);
  const double least = std::max(0.0, 1e-10 * spectrum.values.maxCoeff());
  const Index rank = (spectrum.values.array() > least).count();
  if (rank == 0) return MatrixXd::Zero(symmetric.rows(), 1);
  const VectorXd scale = spectrum.values.tail(rank).array().pow(power);
  return spectrum.vectors.rightCols(rank) * scale.asDiagonal();
}

}  // namespace cubreed::reliability
