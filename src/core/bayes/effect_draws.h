#pragma once

#include <cstdint>
#include <cstring>
#include <vector>

#include "core/base/portable.h"

// A stored draw of the marker effects is a bit for each marker, low bits first, set where the
// effect is not zero, and then those effects as little-endian 32-bit floats.
namespace cubreed {

using StoredDraw = std::vector<std::uint8_t>;

inline StoredDraw compress_draw(const float* effect, Index markers) {
  std::vector<float> present;
  StoredDraw draw(ceil_div(markers, 8));
  for (Index j = 0; j < markers; ++j) {
    if (effect[j] == 0) continue;
    draw[j / 8] |= 1U << j % 8;
    present.push_back(effect[j]);
  }
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(present.data());
  draw.insert(draw.end(), bytes, bytes + present.size() * sizeof(float));
  return draw;
}

/// A stored draw that someone else owns.
struct StoredDrawView {
  const std::uint8_t* data;
  Index size;

  /// Writes the effects that are not zero. False if the draw is damaged.
  bool expand(Index markers, float* effect) const {
    constexpr Index kWidth = sizeof(float);
    Index at = ceil_div(markers, 8);
    if (at > size) return false;
    for (Index j = 0; j < markers; ++j) {
      if ((data[j / 8] >> j % 8 & 1U) == 0) continue;
      if (at + kWidth > size) return false;
      std::memcpy(effect + j, data + at, kWidth);
      at += kWidth;
    }
    return at == size;
  }
};

}  // namespace cubreed
