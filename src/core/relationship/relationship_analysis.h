#pragma once

#include <vector>

#include "core/base/team.h"
#include "core/linalg/algebra.h"

// Checks and decompositions of a square matrix on the host. A cell is identified by its
// column-major offset.
namespace cubreed {

struct MatrixSurvey {
  Index not_finite = -1;      // A cell that is not finite, or -1.
  Index most_asymmetric = 0;  // The cell that differs most from its mirror image.
};

MatrixSurvey survey_matrix(Matrix square, Team& team);

/// Returns whether every eigenvalue is above `bound`.
bool eigenvalues_exceed(Matrix symmetric, double bound, Algebra& algebra, Team& team);

struct Components {
  std::vector<double> eigenvalue;  // In increasing order.
  std::vector<double> vectors;     // A column for each eigenvalue.
  double total = 0;                // The sum of all the eigenvalues.
};

/// Returns the positive eigenvalues of minus the matrix, and their eigenvectors.
Components negative_components(Matrix symmetric, Algebra& algebra);

/// Returns the cells above the diagonal for which G_ik >= threshold sqrt(G_ii G_kk), as duplicate
/// samples have. It stops at the end of the column in which it has found more than `most`.
std::vector<double> similar_pairs(Matrix symmetric, double threshold, Index most, Team& team);

}  // namespace cubreed
