#pragma once

#include <cstdint>
#include <vector>

#include "cpu/sweep/panel.h"
#include "cpu/sweep/schedule.h"

namespace cubreed::cpu {

/// Lists each marker's missing calls, for products with only some of a block's markers. There is a
/// list for each run of strips that a thread multiplies at once.
class MissingSlots {
 public:
  static constexpr double kBytesPerCall = sizeof(std::uint16_t);

  MissingSlots() = default;
  MissingSlots(const Panel& panel, const std::vector<Assignment>& assignments, Team& team);

  /// By marker, for the run that begins at `strip`: its first place among the block's slots().
  const Index* starts(Index block, Index strip) const {
    return &blocks_[block].starts[run_at_[strip] * kBlock];
  }
  const std::uint16_t* slots(Index block) const { return blocks_[block].slots.data(); }

 private:
  struct Block {
    std::vector<Index> starts{0};
    std::vector<std::uint16_t> slots;

    void add(const Panel& panel, Index block, Range strips);
  };

  std::vector<Index> run_at_;  // By strip.
  std::vector<Block> blocks_;
};

}  // namespace cubreed::cpu
