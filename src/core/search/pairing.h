#pragma once

#include <vector>

#include "core/base/team.h"
#include "core/linalg/matrix.h"

namespace cubreed {

/// Finds the numbers of matings m that solve the transportation problem
///   minimise sum_sd cost_sd m_sd,    with 0 <= m_sd <= most_each,
/// in which each sire s and dam d has exactly its given number of uses. The sires' and dams' uses
/// must have the same total. `cost` has a row for each sire and a column for each dam, and is NaN
/// for a pair that may not mate. Returns m in the same order as `cost`, or an empty vector if there
/// is no solution.
std::vector<int> pair_up(Matrix cost, const std::vector<int>& sire_uses,
                         const std::vector<int>& dam_uses, int most_each, Team& team);

}  // namespace cubreed
