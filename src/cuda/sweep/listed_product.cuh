#pragma once

#include <algorithm>

#include "cuda/sweep/lists.cuh"
#include "cuda/sweep/product.cuh"

// X'We for the listed markers of one span, by the arithmetic of product.cuh. The chains have
// different lists, so each has its own thread blocks. A marker's sums go to its place in the list.
namespace cubreed::cuda {

constexpr int kListedGroup = kTileQuads / kWarp * kWarpMarkers;  // Markers of a thread block.

/// Multiplies one group of listed markers by every `stride`-th tile, from `tile` on.
__device__ inline void multiply_group(const ProductJob& job, const int* markers, int count,
                                      int group, int tile, int stride, DigitStage (&stage)[2][1]) {
  const int chain = blockIdx.y;
  const int place =
      group * kListedGroup + threadIdx.x / kWarp * kWarpMarkers + threadIdx.x % kWarp / 4;
  const auto listed = [&](int at) { return __ldcg(markers + min(at, count - 1)); };
  const int own[2] = {listed(place), listed(place + 8)};
  const bool has_markers = group * kListedGroup + threadIdx.x / kWarp * kWarpMarkers < count;
  const auto* quads = reinterpret_cast<const float4*>(job.residual[chain]) + threadIdx.x;
  TileCodes codes = TileCodes::load(job.codes, own, tile);
  await_previous();
  float4 residual = quads[tile * kTileQuads];
  const float scale = residual_scale(job.of_residuals[chain]->peak, 1);
  CallSums<1> sums{};
  long long all = 0;
  for (int turn = 0; tile < job.tiles; turn ^= 1) {
    all += stage_digits(residual, scale, stage[turn][0]);
    const TileCodes now = codes;
    tile += stride;
    if (tile < job.tiles) {
      codes = TileCodes::load(job.codes, own, tile);
      residual = quads[tile * kTileQuads];
    }
    __syncthreads();
    if (has_markers) sums.add(now, stage[turn]);
  }
  if (has_markers) sums.add_to_totals(job, job.first_marker + place, chain, chain + 1);
  if (group != 0) return;
  all = warp_sum(all);
  if (threadIdx.x % kWarp == 0) atomicAdd(&job.of_residuals[chain]->all, all);
}

/// The grid is any number of thread blocks by chains. Only the device knows the length of a list,
/// so a chain's thread blocks share out its groups and the tiles by themselves.
__global__ void __launch_bounds__(kTileQuads, 4)
    multiply_listed_calls_kernel(const __grid_constant__ ProductJob job, Lists lists, int span) {
  __shared__ DigitStage stage[2][1];
  let_next_start();
  const int count = __ldcg(lists.count[blockIdx.y] + span);
  const int* markers = lists.marker[blockIdx.y] + job.first_marker;
  const int groups = (count + kListedGroup - 1) / kListedGroup;
  const int fewest = (job.tiles + kMostTiles - 1) / kMostTiles;
  const int stride = min(job.tiles, max(fewest, static_cast<int>(gridDim.x) / max(groups, 1)));
  for (int item = blockIdx.x; item < groups * stride; item += gridDim.x) {
    multiply_group(job, markers, count, item % groups, item / groups, stride, stage);
    __syncthreads();
  }
  await_previous();
}

/// The grid is any number of thread blocks by groups of tiles by chains.
__global__ void __launch_bounds__(kProductThreads)
    multiply_listed_dosages_kernel(ProductJob job, Lists lists, int span) {
  let_next_start();
  await_previous();
  const int* markers = lists.marker[blockIdx.z] + job.first_marker;
  for (int place = (blockIdx.x * kProductThreads + threadIdx.x) / kWarp;
       place < lists.count[blockIdx.z][span]; place += gridDim.x * kProductThreads / kWarp) {
    multiply_dosages(job, markers[place], job.first_marker + place);
  }
}

/// Queues the product, whose sums must be zero beforehand. `expected` is a guess at the length of a
/// list, which changes no result.
inline void launch_listed_product(Executor& executor, const ProductJob& job, const Lists& lists,
                                  int span, Index expected) {
  if (job.codes.codes_per_allele != 1) {
    const dim3 grid(ceil_div(expected, kProductThreads / kWarp), dosage_tile_groups(job),
                    job.chains);
    return executor.launch_early(multiply_listed_dosages_kernel, {grid, dim3(kProductThreads)}, job,
                                 lists, span);
  }
  // A small job leaves half of the card to the kernels before it, so that it can start early.
  const Index items = job.tiles * ceil_div(expected, kListedGroup);
  Index room = executor.resident_blocks(multiply_listed_calls_kernel, kTileQuads);
  if (items * job.chains < 2 * room) room /= 2;
  const Index blocks = std::clamp<Index>(room / job.chains, 1, items);
  executor.launch_early(multiply_listed_calls_kernel, {dim3(blocks, job.chains), dim3(kTileQuads)},
                        job, lists, span);
}

}  // namespace cubreed::cuda
