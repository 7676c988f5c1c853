#pragma once

#include <cmath>
#include <vector>

#include "core/matrix.h"

namespace cubreed {

/// What is maximised, over whole-number uses x of some items: merit'x + weight * x'Qx, subject to
/// x'Qx <= limit.
struct QuadraticGoal {
  double weight = 1;
  double limit = HUGE_VAL;
  double price = 0;  // About what one more unit of the limit would gain.
  double floor = 0;  // Below any value. Past the limit, the fitness is this less the excess.

  CUBREED_SHARED double fitness(double merit, double quadratic) const {
    return quadratic <= limit ? merit + weight * quadratic : floor - (quadratic - limit);
  }
};

/// Consecutive items, whose uses keep the total that they start with. With no groups, every item is
/// free to be used once or not at all.
struct ItemGroup {
  int first;
  int last;
  int most_used;  // Of its items, at once.
};

struct QuadraticProblem {
  Matrix q;  // Symmetric, on the host.
  std::vector<double> merit;
  QuadraticGoal goal;
  std::vector<ItemGroup> groups;  // At most kSquads.
  std::vector<int> least;
  std::vector<int> most;
  std::vector<int> start;  // Keeps every rule, except perhaps the limit.
  bool scramble = true;    // Whether the first members are random, or stay near the start.
  bool local_search = true;
};

}  // namespace cubreed
