#pragma once

#include <cstdint>

namespace cubreed {

/// Transposes a square of 64 by 64 bits, by exchanging ever smaller corners (Warren 2013, Hacker's
/// Delight).
inline void transpose_bits(std::uint64_t* rows) {
  std::uint64_t mask = 0xFFFFFFFFU;
  for (int side = 32; side > 0; side /= 2, mask ^= mask << side) {
    for (int k = 0; k < 64; k = (k + side + 1) & ~side) {
      const std::uint64_t differing = (rows[k] >> side ^ rows[k + side]) & mask;
      rows[k] ^= differing << side;
      rows[k + side] ^= differing;
    }
  }
}

}  // namespace cubreed
