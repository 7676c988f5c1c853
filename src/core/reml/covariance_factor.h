#pragma once

#include <memory>

#include "core/linalg/eigen.h"

namespace cubreed::reml {

using Eigen::MatrixXd;

/// L L' = S. Where S is singular, L has columns that are negligible but not zero. It is a well
/// conditioned matrix times a diagonal one, so its inverse is accurate.
struct CovarianceFactor {
  MatrixXd factor;
  MatrixXd inverse;
};

/// Returns null if S is not positive semi-definite.
std::unique_ptr<CovarianceFactor> factorise_covariance(const MatrixXd& covariance);

}  // namespace cubreed::reml
