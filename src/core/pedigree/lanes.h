#pragma once

#include <algorithm>

#include "core/base/team.h"
#include "core/linalg/eigen.h"
#include "core/pedigree/pedigree.h"

namespace cubreed {

/// Vectors go through a pedigree together, as many as fill a cache line.
constexpr int kLanes = 8;

struct alignas(64) Lanes : Eigen::Array<double, kLanes, 1> {
  using Array::Array;
  using Array::operator=;
};

/// Each thread keeps Lanes for every individual, so a large pedigree gets only as many threads as
/// fit in a gigabyte, but at least two.
inline int pedigree_threads(const Pedigree& pedigree, const Team& team) {
  const auto fitting = static_cast<int>((Index{1} << 30) / sizeof(Lanes) / (pedigree.size() + 1));
  return std::min(team.size(), std::max(2, fitting));
}

}  // namespace cubreed
