#pragma once

#include <vector>

#include "core/base/team.h"
#include "core/linalg/algebra.h"

// What can be learnt from a square matrix on the host. Cells are given as column-major offsets.
namespace cubreed {

struct MatrixSurvey {
  Index not_finite = -1;      // A cell that is not finite, or -1.
  Index most_asymmetric = 0;  // The cell that differs most from its mirror image.
};

MatrixSurvey survey_matrix(Matrix square, Team& team);

/// Whether every eigenvalue is above `bound`.
bool eigenvalues_exceed(Matrix symmetric, double bound, Algebra& algebra, Team& team);

struct Components {
  std::vector<double> eigenvalue;  // Rising.
  std::vector<double> vectors;     // A column each.
  double total = 0;                // Of all the eigenvalues.
};

/// The eigenvalues below zero and their vectors, with signs and order reversed.
Components negative_components(Matrix symmetric, Algebra& algebra);

/// The cells above the diagonal that reach `threshold` times the geometric mean of their two
/// diagonal cells. It stops soon after `most` are found.
std::vector<double> similar_pairs(Matrix symmetric, double threshold, Index most, Team& team);

}  // namespace cubreed
