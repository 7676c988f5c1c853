#pragma once

#include "cpu/sweep/inputs.h"
#include "cpu/sweep/schedule.h"

namespace cubreed::cpu {

/// The changes that a scan made to one chain's effects in one block.
struct alignas(128) BlockMoves {
  Index block = 0;
  int count = 0;
  Move moves[kBlock];
};

/// Adds X d to one chain's genetic values, where d holds the changes of effect in `moved`, and
/// writes the weighted residuals that follow: target - weight * value. It touches the member's own
/// strips alone, and returns the largest of their residuals in size. `residual` is by slot, and
/// `next` is the visit whose product will read it.
float update_residuals(const SweepInputs& inputs, const Assignment& own, int chain,
                       const BlockMoves& moved, Visit next, float* residual);

}  // namespace cubreed::cpu
