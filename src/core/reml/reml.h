#pragma once

#include <functional>
#include <vector>

#include "core/reml/mixed_model.h"

namespace cubreed {

struct RemlEstimates {
  std::vector<double> variances;
  /// Of the estimates. Rows and columns are zero for a variance that is zero.
  std::vector<double> covariance;
  /// Whether the records can tell the variance from the other variances and the fixed effects.
  std::vector<int> identified;
  int iterations = 0;
  bool converged = false;
};

/// Maximises the restricted likelihood over variances of zero or more, by Newton's method with the
/// average information (Gilmour, Thompson and Cullis 1995). The response has a variance near 1.
/// Throws NumericalError if no start can be found.
RemlEstimates estimate_variances(MixedSolver& solver, const std::function<void(int)>& progress);

}  // namespace cubreed
