#pragma once

#include "core/base/team.h"
#include "core/linalg/algebra.h"
#include "core/reliability/small_matrices.h"

// The errors of a term with a dense relation K, from those that it would have if its levels were
// independent. Those give the information D that each level's own records have. In each of the
// combinations in which the mean D is diagonal, records with those weights explain
// k' inverse(K + inverse(D)) k of anything whose relations with the levels are k.
namespace cubreed::reliability {

/// Replaces the `errors`, which are of each level's v (model_graph.h) over the root of its cell in
/// K's diagonal. `across` has a column k for each other individual, and the result is the
/// covariance matrix of each one's predicted v.
Squares relate_errors(Matrix relation, Matrix across, Squares& errors, Algebra& device, Team& team);

}  // namespace cubreed::reliability
