#pragma once

#include "core/linalg/eigen.h"

namespace cubreed {

struct SymmetricEigen {
  Eigen::VectorXd values;  // In increasing order.
  Eigen::MatrixXd vectors;
};

/// For small matrices on the host.
SymmetricEigen symmetric_eigen(const Eigen::MatrixXd& symmetric);

}  // namespace cubreed
