#pragma once

#include <cstdint>
#include <cstring>

#include "cpu/runtime/plain_loops.h"

// The loops of RelationshipKernels::add_patterns(), for vectors of any width.
namespace cubreed::cpu::plain {

/// `Doubles` is a vector of doubles.
template <class Doubles>
struct PatternLoops {
  static constexpr int kParts = sizeof(BandValues) / sizeof(Doubles);

  CUBREED_INLINE static void add(const PatternGroup& group, const BandValues* band, Range others,
                                 BandValues* table, BandValues* sums) {
    auto* entry = reinterpret_cast<Doubles*>(table);
    for (Index quad = 0; quad < kGroupQuads; ++quad) {
      Doubles low[16][kParts];
      Doubles high[16][kParts];
      tabulate_pair(group.by_code + 4 * quad, band + 4 * quad, low);
      tabulate_pair(group.by_code + 4 * quad + 2, band + 4 * quad + 2, high);
      const std::uint8_t* const end = group.patterns + group.start[quad + 1];
      for (const std::uint8_t* at = group.patterns + group.start[quad]; at != end; ++at) {
        const unsigned pattern = *at;
#pragma GCC unroll 4
        for (int p = 0; p < kParts; ++p) *entry++ = low[pattern & 15][p] + high[pattern >> 4][p];
      }
    }
    for (Index k = others.first; k < others.last; ++k) {
      look_up(table->of, group.places[k], reinterpret_cast<Doubles*>(sums + k));
    }
  }

 private:
  /// The band's products with each combination of codes at two markers.
  CUBREED_INLINE static void tabulate_pair(const CodeValues* by_code, const BandValues* band,
                                           Doubles (*to)[kParts]) {
#pragma GCC unroll 4
    for (int p = 0; p < kParts; ++p) {
      const Doubles first = reinterpret_cast<const Doubles*>(band)[p];
      const Doubles second = reinterpret_cast<const Doubles*>(band + 1)[p];
#pragma GCC unroll 16
      for (int codes = 0; codes < 16; ++codes) {
        to[codes][p] = first * by_code[0][codes & 3] + second * by_code[1][codes >> 2];
      }
    }
  }

  /// Loads bound this loop, so it reads four places in one.
  CUBREED_INLINE static void look_up(const double* table, const PatternPlaces& places,
                                     Doubles* sums) {
    std::uint64_t words[kGroupQuads / 4];
    std::memcpy(words, places.of, sizeof words);
    Doubles total[kParts];
#pragma GCC unroll 4
    for (int p = 0; p < kParts; ++p) total[p] = sums[p];
#pragma GCC unroll 8
    for (int quad = 0; quad < kGroupQuads; ++quad) {
      const double* entry = table + (words[quad / 4] >> quad % 4 * 16 & 0xFFFFU);
#pragma GCC unroll 4
      for (int p = 0; p < kParts; ++p) total[p] += reinterpret_cast<const Doubles*>(entry)[p];
    }
#pragma GCC unroll 4
    for (int p = 0; p < kParts; ++p) sums[p] = total[p];
  }
};

}  // namespace cubreed::cpu::plain
