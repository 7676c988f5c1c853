#pragma once

#include "core/bayes/loci.h"
#include "cuda/sweep/panel.cuh"

// The update that follows a block's scan. With d the changes in the block's effects, it computes
//   value += X d,   residual = target - weight * value
// for every slot and chain, and the largest residual in size, by which the next product scales.
// Where the slots are coupled, it first takes Q X d from the target.
namespace cubreed::cuda {

/// Two totals over the residuals that one block is multiplied by.
struct ResidualSums {
  unsigned long long all;  // The sum of the rounded residuals, which the product adds up.
  unsigned peak;           // The largest in size, as the bits of a float. The update finds it.
};

/// Where the residuals go.
struct ResidualOutput {
  PerChain<float> residual;     // By slot.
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

void launch_update(Executor& executor, const Panel& panel, const SweepState& state, MovesAt moves,
                   const ResidualOutput& output);

}  // namespace cubreed::cuda
