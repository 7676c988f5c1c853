#pragma once

#include <cmath>
#include <vector>

#include "core/linalg/matrix.h"

// The problem that parent selection, mating plans and evolve()'s quadratic problems all reduce to.
// With x_i the whole number of times that item i is used,
//   maximise merit'x + weight x'Qx    subject to x'Qx <= limit and least <= x <= most,
// with a fixed total of x in each group of items. If x'Qx is the parents' mean coancestry and the
// weight is zero, this is optimum contribution selection (Meuwissen 1997) in whole numbers.
namespace cubreed {

/// The objective, and the limit on x'Qx.
struct QuadraticGoal {
  double weight = 1;
  double limit = HUGE_VAL;
  double price = 0;  // An estimate of the limit's Lagrange multiplier: the gain from one more unit.
  /// Below every feasible objective. Beyond the limit, the fitness is this less the excess.
  double floor = 0;

  CUBREED_SHARED double fitness(double merit, double quadratic) const {
    return quadratic <= limit ? merit + weight * quadratic : floor - (quadratic - limit);
  }
};

/// The penalty on each unit of x'Qx during a search. It rises while the search is beyond the limit
/// and falls while it is within, by more the longer the search stays on one side.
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
  int run_ = 0;  // Consecutive iterations beyond the limit, or minus those within it.
};

/// A range of items, such as the sires, whose uses keep the total that they start with. In a
/// problem with no groups, each item is freely used once or not at all.
struct ItemGroup {
  int first;
  int last;
  int most_used;  // The most items of the group that may have any uses.
};

constexpr int kMostCaps = 30;

struct QuadraticProblem {
  Matrix q;  // Symmetric, on the host.
  std::vector<double> merit;
  QuadraticGoal goal;
  std::vector<ItemGroup> groups;  // At most kPartitions.
  std::vector<int> least;
  std::vector<int> most;
  std::vector<int> start;  // Uses that keep every constraint, except perhaps the limit.
  bool scramble = true;    // Whether the first members are random, or stay near the start.
  bool local_search = true;
  std::vector<int> caps;    // The most uses in all of some sets of items, such as carriers.
  std::vector<int> capped;  // By item, a bit for each of those sets that it is in.
};

}  // namespace cubreed
