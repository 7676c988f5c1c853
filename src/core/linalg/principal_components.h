#pragma once

#include "core/relationship/relationship_analysis.h"

// The principal components of a symmetric n by n matrix A on the host, such as a relationship
// matrix. They are the `count` leading solutions of
//   C A C v = lambda v,    where C = I - 11' / n centres the rows and columns (Gower 1966).
namespace cubreed {

/// Uses a dense eigendecomposition, whose time grows with n^3 and which cannot be interrupted.
Components principal_components(Matrix symmetric, Index count, Algebra& algebra, Team& team);

/// Uses the block Lanczos method with thick restarts, and finds up to n / 20 components.
/// Each pair's residual |C A C v - lambda v| is at most 1e-8 of the largest eigenvalue. Throws
/// NumericalError if that is not reached.
Components leading_components(Matrix symmetric, Index count, Algebra& algebra, Team& team);

}  // namespace cubreed
