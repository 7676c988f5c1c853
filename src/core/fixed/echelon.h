#pragma once

#include <vector>

#include "core/fixed/compressed.h"

namespace cubreed::fixed {

/// The rows at which the vectors end, once they have been combined so that no two end at the same
/// row. For the null vectors of a matrix, those are its columns that follow from the columns before
/// them. The rows of each vector must be in order, and on like scales.
std::vector<int> last_dependent(const Compressed& vectors);

}  // namespace cubreed::fixed
