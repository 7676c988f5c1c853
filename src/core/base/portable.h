#pragma once

#include <cstdint>

/// Marks a function that both the host and the CUDA device compile.
#ifdef __CUDACC__
#define CUBREED_SHARED __host__ __device__
#else
#define CUBREED_SHARED
#endif

namespace cubreed {

/// The type of every count and offset that can exceed 2^31.
using Index = std::int64_t;

CUBREED_SHARED constexpr Index ceil_div(Index value, Index divisor) {
  return (value + divisor - 1) / divisor;
}

CUBREED_SHARED constexpr Index round_up(Index value, Index multiple) {
  return ceil_div(value, multiple) * multiple;
}

/// The indices from `first` up to, but not including, `last`.
struct Range {
  Index first = 0;
  Index last = 0;

  CUBREED_SHARED Index size() const { return last - first; }

  /// Returns piece number `which`, counted from zero, when the range is cut into pieces of
  /// `length`. The last piece may be shorter.
  Range piece(Index which, Index length) const {
    const Index from = first + which * length;
    return {from, from + length < last ? from + length : last};
  }
};

}  // namespace cubreed
