#pragma once

#include "core/relationship/relationship_analysis.h"

// The `count` leading eigenvalues and vectors of a symmetric matrix A on the host, once its rows
// and columns are centred: those of C A C, where C = I - 11' / n.
namespace cubreed {

/// From a full decomposition, whose time grows with n^3 and which cannot be interrupted.
Components principal_components(Matrix symmetric, Index count, Algebra& algebra, Team& team);

/// By the block Lanczos method with thick restarts, for up to n / 20 of them.
/// Each pair's residual |C A C v - lambda v| is at most 1e-8 of the largest eigenvalue. Throws
/// NumericalError if that is not reached.
Components leading_components(Matrix symmetric, Index count, Algebra& algebra, Team& team);

}  // namespace cubreed
