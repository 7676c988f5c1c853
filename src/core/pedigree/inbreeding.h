#pragma once

#include <vector>

#include "core/base/team.h"
#include "core/pedigree/metafounders.h"
#include "core/pedigree/pedigree.h"

// The numerator relationship matrix is A = T D T', where T = inverse(I - P), P has a half for each
// parent, and the diagonal D holds the variances of Mendelian sampling (Henderson 1976):
//
//   d = 1 - sum over the known parents of (1 + F) / 4,    F = A[sire, dam] / 2.
//
// A parent's relationships with all of its mates are cells of A e, which takes one pass up its own
// ancestors and one down those of the mates (Colleau 2002; Sargolzaei, Iwaisaki and Colleau 2005).
namespace cubreed {

/// Returns F in the pedigree's order. It does not depend on the number of threads.
std::vector<double> compute_inbreeding(const Pedigree& pedigree, const Metafounders& metafounders,
                                       Team& team);

/// Returns d, which is 1 for a metafounder.
inline double mendelian_variance(const Parents& parents, const std::vector<double>& inbreeding) {
  double variance = 1;
  parents.for_each([&](int parent) { variance -= (1 + inbreeding[parent]) / 4; });
  return variance;
}

}  // namespace cubreed
