#pragma once

#include <vector>

#include "core/base/team.h"
#include "core/linalg/matrix.h"

namespace cubreed {

/// The cheapest way to give each sire and dam its uses, whose totals are equal, as a min-cost flow.
/// `cost` is sires by dams, and NaN for a pair that may not mate; a pair mates at most
/// `most_each` times. Returns each pair's matings, laid out as `cost`, or nothing if there is no
/// way.
std::vector<int> pair_up(Matrix cost, const std::vector<int>& sire_uses,
                         const std::vector<int>& dam_uses, int most_each, Team& team);

}  // namespace cubreed
