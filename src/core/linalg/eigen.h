#pragma once

// As a system header, this keeps Eigen's thousands of lines of warnings out of the install log.
#pragma GCC system_header

#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <vector>

namespace cubreed {

/// Column by column.
inline std::vector<double> to_vector(const Eigen::MatrixXd& cells) {
  return {cells.data(), cells.data() + cells.size()};
}

}  // namespace cubreed
