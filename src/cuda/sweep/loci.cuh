#pragma once

#include "core/bayes/loci.h"
#include "core/bayes/locus_rule.h"
#include "cuda/sweep/panel.cuh"
#include "cuda/sweep/product.cuh"

// Prepares every locus before a sweep: its test and its draw (core/bayes/locus_rule.h), and its
// carried term. Let G be the block's X'WX, We the weighted residuals before the block's scan, and
// number the loci in the order of the pass. Then the rhs of locus j at its turn is
//   x_j'We + (sum over k <= j of G_kj old_k) - (sum over k < j of G_kj new_k).
// The middle sum is the carried term. Since it is known beforehand, the serial scan has to correct
// only for the loci that end up in the model, and not for those that leave it.
namespace cubreed::cuda {

struct alignas(16) Locus {
  InclusionTest test;
  EffectDraw draw;
  float carried;
};

/// The arguments of the kernels that prepare and scan the loci.
struct ScanJob {
  SweepState state;  // Its `turn` is null but in a joint move.
  Grams grams;
  PerChain<Locus> loci;
  PerChain<MarkerSums> sums;
  PerChain<ResidualSums> of_residuals;  // By position in the pass, and one more.
  MoveLists lists;
  int codes_per_allele;
  int tiles_held;  // How many DiagonalTiles the scan keeps in shared memory.
  Pass pass;

  /// Whether a chain has so many loci in the model that its lists would be long. Its sparse sweeps
  /// are then quicker on the kernels of a full one, which read less of X'WX.
  __device__ bool is_crowded(int chain) const {
    return __ldcg(state.loci[chain].crowding) * grams.span > 1.0 / 8;
  }
};

/// The grid is one thread block.
__global__ void count_crowded_kernel(ScanJob job, int* count) {
  int total = 0;
  for (int first = 0; first < job.state.genetics.chains; first += blockDim.x) {
    const int chain = first + threadIdx.x;
    total += __syncthreads_count(chain < job.state.genetics.chains && job.is_crowded(chain));
  }
  if (threadIdx.x == 0) *count = total;
}

__device__ inline unsigned visited_in_quad(const Loci& loci, int quad) {
  return loci.visited_in_quad(quad,
                              [&](Index locus) { return loci.prior_odds(loci.set_of(locus)); });
}

/// A locus whose old effect is not zero, numbered within its block.
struct alignas(8) Entry {
  int locus;
  float effect;
};

/// Fills in every Locus, and clears the sums that the products add to. The grid is blocks by
/// chains.
__global__ void __launch_bounds__(kBlock) prepare_kernel(const __grid_constant__ ScanJob job) {
  __shared__ Entry entries[kBlock];
  await_previous();
  const int chain = blockIdx.y;
  const int own = job.pass == Pass::kBackward ? kBlock - 1 - threadIdx.x : threadIdx.x;
  const int marker = blockIdx.x * kBlock + own;
  const float* column = job.grams.block_cells(chain, blockIdx.x) + own;
  const float xx = column[own * kBlock];
  const float effect = job.state.genetics.effect[chain][marker];
  const int before = rank_in_block<kBlock / kWarp>(effect != 0).before;
  if (effect != 0) entries[before] = {own, effect};
  __syncthreads();
  double carried = static_cast<double>(xx) * effect;
  constexpr int kAtOnce = 16;
  for (int first = 0; first < before; first += kAtOnce) {
    float subtotal = 0;
#pragma unroll
    for (int at = first; at < first + kAtOnce; ++at) {
      const Entry entry = entries[min(at, before - 1)];
      subtotal += __ldg(column + entry.locus * kBlock) * (at < before ? entry.effect : 0.0F);
    }
    carried += subtotal;
  }
  Locus locus{InclusionTest::never()};
  const Loci& loci = job.state.loci[chain];
  const bool is_visited = job.pass == Pass::kSparse
                              ? (visited_in_quad(loci, marker / 4) >> marker % 4 & 1) != 0
                              : loci.varies[marker] != 0;
  if (is_visited) {
    const LocusConditional conditional = loci.conditional(marker, effect, job.pass);
    locus = {conditional.inclusion_test(xx), conditional.effect_draw(xx),
             static_cast<float>(carried)};
  }
  job.loci[chain][marker] = locus;
  job.sums[chain][marker] = {};
  if (job.state.turn.data) job.state.turn[chain][marker].xx = xx;
  if (marker < job.of_residuals.stride) job.of_residuals[chain][marker] = {};
}

}  // namespace cubreed::cuda
