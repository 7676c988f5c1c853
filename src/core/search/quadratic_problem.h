#pragma once

#include <cmath>
#include <vector>

#include "core/linalg/matrix.h"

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

/// The price of x'Qx during a search. It rises past the limit and falls inside it: gently at first,
/// and faster the longer the search stays on one side.
class LimitPrice {
 public:
  CUBREED_SHARED explicit LimitPrice(const QuadraticGoal& goal) : goal_(goal), value_(goal.price) {}

  CUBREED_SHARED double value() const { return value_; }

  CUBREED_SHARED void adjust(double quadratic) {
    const int side = quadratic > goal_.limit ? 1 : -1;
    run_ = run_ * side > 0 ? run_ + side : side;
    const double factor = 1 + 0.002 * run_ * side;
    value_ = fmin(fmax(side > 0 ? value_ * factor : value_ / factor, 1e-3 * goal_.price),
                  1e6 * goal_.price);
  }

 private:
  const QuadraticGoal& goal_;
  double value_;
  int run_ = 0;  // Steps on this side of the limit; negative inside it.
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
