#pragma once

#include <vector>

#include "core/base/team.h"
#include "core/search/quadratic_problem.h"

namespace cubreed {

/// Where the branching starts. Any prices of zero or more are valid, and so are any uses that keep
/// the bounds and the totals. Those of the continuous relaxation prune the most.
struct BranchingPlan {
  std::vector<double> uses;
  double price = 0;
  std::vector<double> cap_prices;
  double slack = 0;  // Q has no eigenvalue below minus this.
  double nodes = 0;  // The most to visit.
  double seconds = 0;
};

struct Branched {
  std::vector<int> uses;  // The best that are known.
  double bound;           // No uses have more merit.
  double nodes;
};

/// Looks for whole uses with more merit than the problem's `start`, which must keep every
/// constraint. If the search ends in time, the bound is the merit of the best uses.
Branched branch(const QuadraticProblem& problem, const BranchingPlan& plan, Team& team);

}  // namespace cubreed
