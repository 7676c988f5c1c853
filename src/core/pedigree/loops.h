#pragma once

#include <vector>

#include "core/base/team.h"
#include "core/pedigree/pedigree.h"

namespace cubreed {

/// The individuals of a loop. Each is an offspring of the next, and the last of the first, by the
/// link that is to be cut.
using Loop = std::vector<int>;

/// Returns loops whose cuts together leave no one its own ancestor. The fewest cuts are NP-hard to
/// find, so each is chosen greedily among a shortest loop's links: first by how strongly `born`
/// speaks against the link, then by how few individuals its cut leaves on loops, and then by how
/// far the parent's row is below the offspring's. `born` is NaN where it is not known. The search
/// stops at `most` loops.
std::vector<Loop> find_loops(std::vector<Parents> parents, const std::vector<double>& born,
                             Index most, Team& team);

}  // namespace cubreed
