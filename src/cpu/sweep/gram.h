#pragma once

#include "core/bayes/loci.h"
#include "cpu/runtime/executor.h"
#include "cpu/sweep/directory.h"
#include "cpu/sweep/panel.h"

namespace cubreed::cpu {

/// X'WX within each block of markers, where X holds the centred allele counts and W the slots'
/// weights. Cells between different blocks are never needed.
struct Gram {
  float* rows;      // For each marker, its kBlock cells with the markers of its block.
  float* diagonal;  // For each marker, its x'Wx.
  const std::uint8_t* pairings = nullptr;  // For swaps, if the chains make any.
};

/// Computes it with the weights and the marker means of `chain`. The executor owns the memory.
Gram compute_gram(Executor& executor, const Panel& panel, const Directory& directory,
                  const SweepState& state, const SweepPlan& plan, int chain);

}  // namespace cubreed::cpu
