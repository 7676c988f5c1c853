#pragma once

#include "core/bayes/correlated_rule.h"
#include "cuda/sweep/listing.cuh"

// The lists and the rules of loci that have several columns (core/bayes/correlated_rule.h). Every
// pass of theirs is a listed one. Each column is a chain of the product and the update, and all the
// columns of a Markov chain have the same list.
namespace cubreed::cuda {

/// For list_span_kernel. The scan adds x'We to a ListedLocus's `own`.
struct CorrelatedListing {
  static constexpr int kGroup = 1;

  __device__ static unsigned choose(const ScanJob& job, int chain, int quad) {
    const Loci& loci = job.state.loci[chain];
    if (job.pass == Pass::kSparse) return visited_in_quad(loci, quad);
    unsigned bits = 0;
    for (int k = 0; k < 4; ++k) bits |= (loci.varies[4 * quad + k] != 0 ? 1U : 0U) << k;
    return bits;
  }

  __device__ static void list(const ScanJob&, int /*chain*/, int marker, int* markers) {
    markers[0] = marker;
  }

  __device__ static void draw(const ScanJob& job, int chain, const int* markers, ListedLocus* to) {
    const int marker = markers[0];
    const float effect = job.state.genetics.effect[chain][marker];
    to[0] = {{{}, effect},
             job.state.genetics.centre[chain][marker],
             job.grams.within_block(chain, marker, marker) * effect};
  }
};

constexpr int kRuleThreads = 128;

/// The grid is groups of a span's places, by spans, by Markov chains.
__global__ void __launch_bounds__(kRuleThreads)
    correlated_rules_kernel(const __grid_constant__ ScanJob job,
                            const __grid_constant__ Lists lists) {
  await_previous();
  const int columns = job.state.columns;
  const int chain = blockIdx.z * columns;
  const int place = blockIdx.x * kRuleThreads + threadIdx.x;
  if (place >= lists.count[chain][blockIdx.y]) return;
  const Index at = Index{blockIdx.y} * job.grams.span_markers() + place;
  const int marker = lists.marker[chain][at];
  const CorrelatedRuleOf<float> rule{
      lists.correlated_rules[blockIdx.z] + at * CorrelatedRule::size(columns), columns};
  for (int k = 0; k < columns; ++k)
    rule.xx()[k] = job.grams.within_block(chain + k, marker, marker);
  job.state.correlated[blockIdx.z].draw_rule(marker, job.pass, rule);
}

}  // namespace cubreed::cuda
