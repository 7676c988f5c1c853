#pragma once

#include "core/bayes/bayes_chain.h"
#include "cuda/sweep/panel.cuh"
#include "cuda/sweep/product.cuh"

// What can be known of the loci before a sweep. With G the block's X'WX, and loci numbered in the
// order of the pass, locus j's right-hand side at its turn is
//   x_j'residual + sum over k <= j of G_kj old_k - sum over k < j of G_kj new_k.
// The middle term is known beforehand, so only loci that end up in the model cost a serial step.
namespace cubreed::cuda {

struct alignas(16) Locus {
  float bound;  // It is in the model if the size of its right-hand side passes this.
  float gain;
  float noise;
  float carried;  // The middle term above.

  /// The test gives a factor of 0 or 1, since a predicate would make the scan wait longer.
  __device__ float effect(float rhs) const {
    float enters;
    asm("set.gt.f32.f32 %0, %1, %2;" : "=f"(enters) : "f"(fabsf(rhs)), "f"(bound));
    return __fmul_rn(enters, rhs * gain + noise);
  }
};

struct ScanJob {
  SweepState state;  // It has no turns in a plain pass.
  Grams grams;
  PerChain<Locus> loci;
  PerChain<MarkerSums> sums;
  PerChain<ResidualSums> of_residuals;  // For each block in turn, and one more.
  MoveLists lists;
  int codes_per_allele;
  int tiles_held;
};

/// A locus of a block that has an effect.
struct alignas(8) Entry {
  int locus;
  float effect;
};

/// Fills in every Locus, and clears the sums. The grid is blocks by chains.
__global__ void __launch_bounds__(kBlock)
    prepare_kernel(const __grid_constant__ ScanJob job, bool backward) {
  __shared__ Entry entries[kBlock];
  await_previous();
  const int chain = blockIdx.y;
  const int own = backward ? kBlock - 1 - threadIdx.x : threadIdx.x;
  const int marker = blockIdx.x * kBlock + own;
  const float* column =
      job.grams.cells[job.grams.of_chain[chain]] + Index{blockIdx.x} * kBlock * kBlock + own;
  const float xx = column[own * kBlock];
  const float effect = job.state.genetics.effect[chain][marker];
  const int before = rank_in_block<kBlock / kWarp>(effect != 0).before;
  if (effect != 0) entries[before] = {own, effect};
  __syncthreads();
  double carried = static_cast<double>(xx) * effect;
  constexpr int kAtOnce = 16;
  for (int first = 0; first < before; first += kAtOnce) {
    float part = 0;
#pragma unroll
    for (int at = first; at < first + kAtOnce; ++at) {
      const Entry entry = entries[min(at, before - 1)];
      part += __ldg(column + entry.locus * kBlock) * (at < before ? entry.effect : 0.0F);
    }
    carried += part;
  }
  Locus locus{HUGE_VALF};
  const Chain& model = job.state.chains[chain];
  if (model.locus_varies[marker] != 0) {
    const LocusSampler sampler = model.locus_sampler(marker);
    const float threshold = sampler.threshold(xx);
    locus = {threshold < 0 ? -1.0F : sqrtf(threshold), sampler.gain(xx), sampler.noise(xx),
             static_cast<float>(carried)};
  }
  job.loci[chain][marker] = locus;
  job.sums[chain][marker] = {};
  if (job.state.turn.data) job.state.turn[chain][marker].xx = xx;
  if (marker < job.of_residuals.stride) job.of_residuals[chain][marker] = {};
}

}  // namespace cubreed::cuda
