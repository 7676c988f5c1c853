#pragma once

// Marking this as a system header keeps thousands of lines of Eigen's warnings out of the install
// log.
#pragma GCC system_header

#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <vector>

#include "core/linalg/matrix.h"

namespace cubreed {

inline Matrix view(Eigen::MatrixXd& cells) {
  return {cells.data(), cells.rows(), cells.cols(), cells.rows()};
}

/// Returns the cells in column-major order.
inline std::vector<double> to_vector(const Eigen::MatrixXd& cells) {
  return {cells.data(), cells.data() + cells.size()};
}

}  // namespace cubreed
