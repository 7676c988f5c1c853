#pragma once

#include <algorithm>

#include "core/base/team.h"
#include "core/linalg/eigen.h"

namespace cubreed {

/// Vectors go through a pedigree together, as many as fill a cache line.
constexpr int kLanes = 8;

struct alignas(64) Lanes : Eigen::Array<double, kLanes, 1> {
  using Array::Array;
  using Array::operator=;
};

/// Each thread may keep Lanes for all these individuals, so a large pedigree gets only as many
/// threads as fit in two gigabytes, but at least two.
inline int pedigree_threads(Index individuals, const Team& team) {
  const auto fitting = static_cast<int>((Index{2} << 30) / sizeof(Lanes) / (individuals + 1));
  return std::min(team.size(), std::max(2, fitting));
}

}  // namespace cubreed
