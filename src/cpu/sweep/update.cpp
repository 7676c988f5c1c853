#include "cpu/sweep/update.h"

#include <algorithm>

namespace cubreed::cpu {
namespace {

/// Takes Q X d from the targets of some `slots`. It overwrites their `room`.
void apply_coupled(const SweepInputs& inputs, int chain, const BlockMoves& moved, Range slots,
                   float* room) {
  const DenseCounts counts = inputs.state.coupled_counts(chain);
  std::fill(room + slots.first, room + slots.last, 0.0F);
  for (int k = 0; k < moved.count; ++k) {
    const Move& move = moved.moves[k];
    inputs.panel.kernels().correct(room, counts.of(moved.block * kBlock + move.marker), slots,
                                   move.change);
  }
  double* target = inputs.state.target[chain];
  for (Index slot = slots.first; slot < slots.last; ++slot) target[slot] += room[slot];
}

}  // namespace

float update_residuals(const SweepInputs& inputs, const Assignment& own, int chain,
                       const BlockMoves& moved, Visit next, float* residual) {
  const Kernels& kernels = inputs.panel.kernels();
  const SweepState& state = inputs.state;
  const Index next_block = next.block();
  const bool prefetches = chain == own.first_chain && !is_listed(next.pass);
  if (state.is_coupled() && moved.count > 0) {
    apply_coupled(inputs, chain, moved, {own.strips.first * kStrip, own.strips.last * kStrip},
                  residual);
  }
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
