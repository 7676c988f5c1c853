#pragma once

#include <vector>

#include "core/search/branching.h"

// With fractional uses y, a price p and the slopes s of the Lagrangian at y, all uses x that keep
// the constraints have
//   merit'x <= top - loss(x),    loss(x) = sum_i s_i (z_i - x_i) + p (x - y)'Q(x - y),
// where z_i is the bound of item i that s_i points to. This file writes the loss as a sum of terms
// that are never negative, each of which brings in one more item (docs/search.md).
namespace cubreed {

struct Lagrangian {
  std::vector<double> uses;
  std::vector<double> slope;
  std::vector<int> corner;  // z.
  std::vector<int> group;
  std::vector<int> totals;  // By group.
  double price;
  double ridge;       // With this on its diagonal, p Q is positive definite.
  double widest = 0;  // No uses are at a greater squared distance from y.
  double top = 0;

  Lagrangian(const QuadraticProblem& problem, const BranchingPlan& plan);

 private:
  void level_group(const QuadraticProblem& problem, ItemGroup own);
};

/// One item, at its depth of the tree. With d its uses less y, its term of the loss is
///   weight (d - centre)^2 + separate d^2 - slope d - least_loss,
/// and the centre is linear in the d of the items above it.
struct Level {
  int item;
  int least;
  int most;
  int group;
  double y;
  double slope;
  double weight = 0;
  double separate = 0;
  double least_loss = 0;  // Of the middle two terms, over whole uses.
  // What the items of its group that are below it can take between them.
  int least_below = 0;
  int most_below = 0;
};

/// Has a level for each item that can have other uses than z, within some loss.
struct Tree {
  std::vector<Level> levels;
  std::vector<double> shifts;   // Column k has what each later centre gains for each d of level k.
  double unavoidable_loss = 0;  // It is NaN if rounding has left the form indefinite.
};

/// The items that their own slopes do not hold at z, within this loss.
std::vector<Level> loose_items(const QuadraticProblem& problem, const Lagrangian& dual,
                               double loss);

/// Takes time in proportion to the cube of the levels.
Tree make_tree(const QuadraticProblem& problem, const Lagrangian& dual, std::vector<Level> levels,
               double loss);

}  // namespace cubreed
