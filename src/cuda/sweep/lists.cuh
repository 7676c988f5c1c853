#pragma once

#include "cuda/sweep/gram_reading.cuh"

// The loci that a listed pass meets (docs/sweep.md). Each chain has a list for each span of blocks,
// which takes the first of that span's places in arrays that have a place for every marker.
namespace cubreed::cuda {

/// How a listed locus is decided: by a test and a draw in a sweep, or as one side of a swap.
struct alignas(16) ListedRule {
  float numbers[3];
  float old_effect;
};

struct alignas(16) ListedLocus {
  ListedRule rule;
  double centre;
  float own;  // What is added to x'We to make the rhs. It is zero in a swap.
};

/// The most loci whose X'WX is gathered for the scan. It reads that of a longer list in place.
constexpr int kMostGathered = 512;

struct Lists {
  PerChain<int> count;  // By span.
  PerChain<int> marker;
  PerChain<ListedLocus> loci;
  /// By span, kMostGathered rows of as many cells. It is null where there are many chains.
  PerChain<float> gathered;
  /// Where a locus has several columns: each Markov chain's CorrelatedRules, by place.
  PerChain<float> correlated_rules;

  __device__ float* gathered_cells(int chain, int span, int listed) const {
    if (gathered.data == nullptr || listed > kMostGathered) return nullptr;
    return gathered[chain] + Index{span} * kMostGathered * kMostGathered;
  }
};

}  // namespace cubreed::cuda
