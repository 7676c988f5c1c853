#pragma once

#include "core/bayes/moves/swaps.h"
#include "cuda/sweep/lists.cuh"
#include "cuda/sweep/loci.cuh"

// Makes the Lists before a listed pass, for all spans and chains at once.
namespace cubreed::cuda {

constexpr int kListThreads = 512;

/// The rules of a sparse sweep.
struct VisitRules {
  static constexpr int kGroup = 1;  // Loci that are decided together.

  /// Bit k says whether locus 4 * quad + k begins a group.
  __device__ static unsigned choose(const ScanJob& job, int chain, int quad) {
    return job.is_crowded(chain) ? 0 : visited_in_quad(job.state.loci[chain], quad);
  }

  __device__ static void list(const ScanJob&, int /*chain*/, int marker, int* markers) {
    markers[0] = marker;
  }

  __device__ static void draw(const ScanJob& job, int chain, const int* markers, ListedLocus* to) {
    const Loci& loci = job.state.loci[chain];
    const int marker = markers[0];
    const float effect = loci.effect[marker];
    const float xx = job.grams.within_block(chain, marker, marker);
    const LocusConditional conditional = loci.conditional(marker, effect, Pass::kSparse);
    const EffectDraw draw = conditional.effect_draw(xx);
    to[0] = {{{conditional.inclusion_test(xx).bound, draw.gain, draw.noise}, effect},
             job.state.genetics.centre[chain][marker],
             xx * effect};
  }

  /// Gives the new effects of a group from its rhs, and their changes.
  __device__ static void decide(const ListedRule* rules, const float* rhs, float* effects,
                                float* changes) {
    const float* own = rules[0].numbers;
    effects[0] = decide_locus({own[0]}, {own[1], own[2]}, rhs[0]);
    changes[0] = decide_change({own[0]}, {own[1], own[2]}, rhs[0], rules[0].old_effect);
  }
};

/// The rules of a pass of swaps.
struct SwapRules {
  static constexpr int kGroup = 2;

  __device__ static Swaps swaps(const ScanJob& job, int chain) {
    const Grams& grams = job.grams;
    return {job.state.loci[chain], grams.pairings[grams.of_chain[chain]], grams.markers};
  }

  __device__ static unsigned choose(const ScanJob& job, int chain, int quad) {
    const Swaps own = swaps(job, chain);
    unsigned bits = 0;
    for (int k = 0; k < 4; ++k) bits |= (own.distance(4 * quad + k) != 0 ? 1U : 0U) << k;
    return bits;
  }

  __device__ static void list(const ScanJob& job, int chain, int marker, int* markers) {
    markers[0] = marker;
    markers[1] = marker + swaps(job, chain).distance(marker);
  }

  __device__ static void draw(const ScanJob& job, int chain, const int* markers, ListedLocus* to) {
    const auto cell = [&](int j, int k) {
      return job.grams.within_block(chain, markers[j], markers[k]);
    };
    SwapSide sides[2];
    swaps(job, chain).propose(markers[0], {cell(0, 0), cell(1, 1), cell(0, 1)}, sides);
    for (int k = 0; k < 2; ++k) {
      const float effect = job.state.genetics.effect[chain][markers[k]];
      to[k] = {{{sides[k].bound, sides[k].slope, sides[k].exchanged}, effect},
               job.state.genetics.centre[chain][markers[k]],
               0};
    }
  }

  __device__ static void decide(const ListedRule* rules, const float* rhs, float* effects,
                                float* changes) {
    const auto side = [rules](int k) {
      return SwapSide{rules[k].numbers[0], rules[k].numbers[1], rules[k].numbers[2]};
    };
    const bool accepted = is_swapped(side(0), rhs[0], side(1), rhs[1]);
    for (int k = 0; k < 2; ++k) {
      effects[k] = accepted ? side(k).exchanged : rules[k].old_effect;
      changes[k] = effects[k] - rules[k].old_effect;
    }
  }
};

/// Fills in the lists, and clears the sums that the products add to. The grid is spans by chains.
template <class Rules>
__global__ void __launch_bounds__(kListThreads)
    list_span_kernel(const __grid_constant__ ScanJob job, const __grid_constant__ Lists lists) {
  await_previous();
  const int chain = blockIdx.y;
  const int first = blockIdx.x * job.grams.span_markers();
  const int last = min(first + job.grams.span_markers(), job.grams.markers);
  int* const markers = lists.marker[chain] + first;
  int count = 0;
  for (int from = first; from < last; from += 4 * kListThreads) {
    const int quad = from / 4 + threadIdx.x;
    unsigned chosen = 4 * quad < last ? Rules::choose(job, chain, quad) : 0;
    const Ranking rank = rank_in_block<kListThreads / kWarp>(Rules::kGroup * __popc(chosen));
    for (int at = count + rank.before; chosen != 0; chosen &= chosen - 1, at += Rules::kGroup) {
      Rules::list(job, chain, 4 * quad + __ffs(chosen) - 1, markers + at);
    }
    count += rank.total;
  }
  __syncthreads();
  for (int at = threadIdx.x * Rules::kGroup; at < count; at += kListThreads * Rules::kGroup) {
    Rules::draw(job, chain, markers + at, lists.loci[chain] + first + at);
    for (int k = 0; k < Rules::kGroup; ++k) job.sums[chain][first + at + k] = {};
  }
  if (threadIdx.x != 0) return;
  lists.count[chain][blockIdx.x] = count;
  job.of_residuals[chain][blockIdx.x] = {};
  if (blockIdx.x == 0) job.of_residuals[chain][gridDim.x] = {};
}

constexpr int kGatherRows = 16;
constexpr int kGatherThreads = 128;

/// Copies the cells of X'WX among each span's listed loci into a small matrix, which takes the
/// whole card far less time than it would take the scan's one multiprocessor. The grid is groups of
/// rows by spans by chains.
__global__ void __launch_bounds__(kGatherThreads) gather_kernel(Grams grams, Lists lists) {
  await_previous();
  const int chain = blockIdx.z;
  const int span = blockIdx.y;
  const int count = lists.count[chain][span];
  float* const to = lists.gathered_cells(chain, span, count);
  const int first_row = blockIdx.x * kGatherRows;
  if (to == nullptr || first_row >= count) return;
  const int* markers = lists.marker[chain] + span * grams.span_markers();
  const SpanGram gram(grams, chain, span);
  for (int column = first_row + threadIdx.x; column < count; column += kGatherThreads) {
    const float* cells = gram.column(markers[column]);
    float found[kGatherRows];
#pragma unroll
    for (int k = 0; k < kGatherRows; ++k) {
      found[k] = __ldg(cells + gram.row(markers[min(first_row + k, column)]));
    }
#pragma unroll
    for (int k = 0; k < kGatherRows; ++k) to[(first_row + k) * kMostGathered + column] = found[k];
  }
}

}  // namespace cubreed::cuda
