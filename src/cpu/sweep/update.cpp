#include "cpu/sweep/update.h"

#include <algorithm>

namespace cubreed::cpu {

float update_residuals(const SweepInputs& inputs, const Assignment& own, int chain,
                       const BlockMoves& moved, Visit next, float* residual) {
  const Kernels& kernels = inputs.panel.kernels();
  const SweepState& state = inputs.state;
  const Index next_block = next.block();
  const bool prefetches = chain == own.first_chain && !is_listed(next.pass);
  float peak = 0;
  for (Index strip = own.strips.first; strip < own.strips.last; ++strip) {
    const Index slot = strip * kStrip;
    if (prefetches) inputs.directory.at(next_block, strip).prefetch_missing();
    double* value = state.genetics.value[chain] + slot;
    if (moved.count > 0) {
      kernels.apply_moves(inputs.panel.strip(moved.block, strip), moved.moves, moved.count, value);
    }
    peak = std::max(peak, kernels.weigh(state.target[chain] + slot, state.slot_weight[chain] + slot,
                                        value, residual + slot));
  }
  return peak;
}

}  // namespace cubreed::cpu
