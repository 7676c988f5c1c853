#pragma once

#include <vector>

#include "core/base/team.h"
#include "core/pedigree/pedigree.h"

// The numerator relationship matrix is A = T D T', where T = inverse(I - P), P has a half for each
// parent, and the diagonal D holds the variances of Mendelian sampling (Henderson 1976):
//
//   d = 1 - sum over the known parents of (1 + F) / 4,    F = A[sire, dam] / 2.
//
// A parent's relationships with all of its mates are cells of A e, which takes one pass up its own
// ancestors and one down those of the mates (Colleau 2002; Sargolzaei, Iwaisaki and Colleau 2005).
namespace cubreed {

/// Both are in the pedigree's order.
struct Inbreeding {
  std::vector<double> coefficient;
  std::vector<double> mendelian_variance;
};

/// The result does not depend on the number of threads.
Inbreeding compute_inbreeding(const Pedigree& pedigree, Team& team);

}  // namespace cubreed
