#pragma once

#include "cuda/sweep/panel.cuh"

// The update that follows a block's scan. With d the changes in the block's effects, it computes
//   value += X d,   residual = target - weight * value
// for every slot and chain, and the largest residual in size, by which the next product scales.
namespace cubreed::cuda {

/// Two totals over the residuals that one block is multiplied by.
struct ResidualSums {
  unsigned long long all;  // The sum of the rounded residuals, which the product adds up.
  unsigned peak;           // The largest in size, as the bits of a float. The update finds it.
};

/// What the residuals are made from, and where they go. The arrays are by slot.
struct ResidualOutput {
  PerChain<const double> target;
  PerChain<const double> weight;
  PerChain<float> residual;
  PerChain<ResidualSums> sums;  // One for each chain, which must be zero beforehand.
};

/// In place of a block, this asks for the residuals alone, as before a sweep's first product.
constexpr int kNoBlock = -1;

/// Where the panel lists some moves: under a `block`, and with markers of that block alone unless
/// they are those `of_span` that it begins.
struct MovesAt {
  int block;
  bool of_span;
};

/// Queues the update of the first `slots`.
void launch_update(Executor& executor, const Panel& panel, const Effects& effects, MovesAt moves,
                   Index slots, const ResidualOutput& output);

}  // namespace cubreed::cuda
