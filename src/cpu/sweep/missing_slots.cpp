#include "cpu/sweep/missing_slots.h"

#include <cstring>

namespace cubreed::cpu {

MissingSlots::MissingSlots(const Panel& panel, const std::vector<Assignment>& assignments,
                           Team& team)
    : blocks_(panel.blocks()) {
  static_assert(kLongestRun * kStrip <= UINT16_MAX + 1);
  std::vector<Range> runs;
  for (const Assignment& own : assignments) {
    for (Index k = 0; own.group == 0 && k * kLongestRun < own.strips.size(); ++k) {
      runs.push_back(own.strips.piece(k, kLongestRun));
      run_at_.resize(runs.back().last, static_cast<Index>(runs.size()) - 1);
    }
  }
  team.for_each(panel.blocks(), [&](Index block) {
    Block own;
    for (const Range strips : runs) own.add(panel, block, strips);
    blocks_[block] = own;  // A copy has no spare capacity.
  });
}

void MissingSlots::Block::add(const Panel& panel, Index block, Range strips) {
  for (Index marker = 0; marker < kBlock; ++marker) {
    for (Index strip = strips.first; strip < strips.last && !panel.has_dosages(); ++strip) {
      std::uint32_t words[kWords];
      std::memcpy(words, panel.strip(block, strip) + marker * kLineBytes, sizeof words);
      unsigned with_any = 0;
      for (int w = 0; w < kWords; ++w) {
        words[w] &= words[w] >> 1 & 0x55555555U;
        with_any |= static_cast<unsigned>(words[w] != 0) << w;
      }
      while (with_any != 0) {
        const int w = __builtin_ctz(with_any);
        const int slot = __builtin_ctz(words[w]) / 2 * kWords + w;
        slots.push_back((strip - strips.first) * kStrip + slot);
        words[w] &= words[w] - 1;
        with_any ^= static_cast<unsigned>(words[w] == 0) << w;
      }
    }
    starts.push_back(static_cast<Index>(slots.size()));
  }
}

}  // namespace cubreed::cpu
