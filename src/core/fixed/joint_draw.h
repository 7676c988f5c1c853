#pragma once

#include <vector>

#include "core/fixed/sparse_columns.h"

// The change in the coefficients of sparse columns X that draws them all at once. With U'U = X'WX,
// e the residuals and z normal noise with the residual variance,
//   change = U^-1 (U^-T X'We + z).
//
// Solving with a triangle takes one unknown after another, which a GPU cannot afford. So the
// unknowns are put in a few groups, each of which depends only on earlier groups and on itself, and
// each group's own block of U is inverted (Alvarado and Schreiber 1993). The whole draw is then a
// short list of stages, each a set of sparse sums that do not depend on one another.
namespace cubreed::fixed {

struct JointDraw {
  static constexpr int kMostGroups = 63;
  static constexpr int kMostStages = 1 + 4 * kMostGroups;

  /// The sums read and write one working vector. That starts with We, and has these too, each in
  /// the order of X's columns.
  Index noise = 0;
  Index change = 0;

  /// A column for each sum, with a row for each cell of the working vector.
  Compressed sums;
  std::vector<int> target;    // The cell that each sum is written to.
  std::vector<int> stage{0};  // Each stage's first sum, and then the number of sums.
};

JointDraw plan_joint_draw(const SparseColumns& columns);

}  // namespace cubreed::fixed
