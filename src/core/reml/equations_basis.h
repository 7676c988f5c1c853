#pragma once

#include <vector>

#include "core/linalg/algebra.h"
#include "core/linalg/eigen.h"

namespace cubreed::reml::equations {

using Eigen::MatrixXd;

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
