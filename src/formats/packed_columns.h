#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "core/genotypes/genotype_view.h"

// What the readers of PLINK's binary files do with a marker's packed column.
namespace cubreed {

/// The bits of a column's last byte that hold calls.
inline unsigned used_bits(Index individuals) { return (4U << 2 * ((individuals - 1) % 4)) - 1; }

/// Writes the calls of the `kept` among all `individuals` as column `k` of `packed`.
template <class Coding>
void keep(const std::uint8_t* from, Index individuals, const std::vector<int>& kept, Index k,
          std::uint8_t* packed) {
  const auto count = static_cast<Index>(kept.size());
  std::uint8_t* to = packed + k * Coding::bytes(count);
  if (count == individuals) {
    std::copy_n(from, Coding::bytes(count), to);
    return;
  }
  std::fill_n(to, Coding::bytes(count), 0);
  for (Index i = 0; i < count; ++i) Coding::set(to, i, Coding::get(from, kept[i]));
}

}  // namespace cubreed
