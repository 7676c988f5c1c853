#pragma once

#include <vector>

#include "core/base/team.h"
#include "core/search/quadratic_problem.h"

namespace cubreed {

/// The solution of the continuous relaxation of maximising merit within the limit: uses may be
/// fractions, and a group may use any number of its items.
struct Relaxation {
  /// Nearly optimal uses or, if none keep the limit, uses with nearly the lowest x'Qx.
  std::vector<double> uses;
  std::vector<double> surplus;  // Each item's merit, less the price of what a use adds to x'Qx.
  double price = 0;
  double bound = 0;   // No uses within the limit have more merit.
  double lowest = 0;  // No uses have a lower x'Qx.
};

/// `bound` and `lowest` are dual values, so they hold even if the solver has not converged,
/// provided that Q has no eigenvalue below -`slack`.
Relaxation relax(const QuadraticProblem& problem, double slack, Team& team);

}  // namespace cubreed
