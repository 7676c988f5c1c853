#pragma once

#include <vector>

#include "core/base/team.h"
#include "core/search/quadratic_problem.h"

namespace cubreed {

/// Of the problem of most merit within the limit, where uses need not be whole and a group may use
/// any number of its items.
struct Relaxation {
  std::vector<double> uses;     // Near the best; or, if none keeps the limit, near the lowest x'Qx.
  std::vector<double> surplus;  // By item: its merit less the price of what it adds to x'Qx.
  double price = 0;
  double bound = 0;   // No uses within the limit have more merit.
  double lowest = 0;  // No uses have a lower x'Qx.
};

/// The two bounds are dual values, so they hold however far the solver gets, provided that Q has no
/// eigenvalue below -`slack`.
Relaxation relax(const QuadraticProblem& problem, double slack, Team& team);

}  // namespace cubreed
