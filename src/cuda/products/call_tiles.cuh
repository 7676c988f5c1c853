#pragma once

#include <cuda_pipeline_primitives.h>

#include <algorithm>

#include "core/genotypes/genotype_view.h"
#include "cuda/runtime/runtime.cuh"
#include "cuda/runtime/tensor_cores.cuh"

// One arrangement of hard calls that the int8 tensor cores can sum over either markers or
// individuals, and the kernel that does so. The dimension that is summed over is the depth, and
// the other holds the outputs.
//
// A patch is a uint4 with the calls of 8 markers j and 8 individuals i. A call is in word j % 4,
// byte i % 4, and the 2-bit field j / 4 + 2 (i / 4). So the four fields of a word make one lane's
// fragment for an mma over individuals, and after words are swapped with bytes, for one over
// markers. A tile is 8 by 8 patches. Tiles are stored by markers, and then by individuals.
namespace cubreed::cuda {

constexpr int kTileSide = 64;
constexpr int kTilePatches = 64;
constexpr int kTileWarps = 4;   // In a thread block. Each takes the outputs of one tile.
constexpr int kStageTiles = 4;  // The depth whose digits are staged in shared memory at once.
constexpr int kTileThreads = kTileWarps * kWarp;
constexpr Index kBlockOutputs = kTileWarps * kTileSide;  // Both dimensions are padded to this.
constexpr Index kStageDepth = kStageTiles * kTileSide;
static_assert(kBlockOutputs % kStageDepth == 0);

/// A patch's place in its tile. A warp loads every other patch of the depth at once, and in either
/// direction those fill two runs of 256 bytes.
__device__ inline int patch_place(int of_markers, int of_individuals) {
  return (of_markers % 2 * 2 + of_individuals % 2) * 16 + of_markers / 2 * 4 + of_individuals / 2;
}

/// Keeps the codes of the missing calls, and makes all others zero.
__device__ inline unsigned missing_only(unsigned codes) {
  return (codes & codes >> 1 & 0x55555555U) * Calls::kMissing;
}

/// A step that makes one patch from packed columns, which start on a tile's first marker.
struct ArrangePatch {
  const std::uint16_t* columns;
  Index patches_across;  // Also the cells from one column to the next.
  Index individuals;
  Index markers;
  uint4* tiles;
  int* has_missing;

  __device__ void operator()(int, Index patch) const {
    const Index across = patch % patches_across;
    const Index down = patch / patches_across;
    const Index present = min(max(individuals - 8 * across, Index{0}), Index{8});
    unsigned word[4] = {};
#pragma unroll
    for (int j = 0; j < 8; ++j) {
      if (8 * down + j >= markers) break;
      const unsigned calls =
          columns[(8 * down + j) * patches_across + across] & ((1U << 2 * present) - 1);
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        word[j % 4] |= (calls >> 2 * i & 3U) << (i % 4 * 8 + j / 4 * 2 + i / 4 * 4);
      }
    }
    const Index tile = down / 8 * (patches_across / 8) + across / 8;
    tiles[tile * kTilePatches + patch_place(down % 8, across % 8)] = {word[0], word[1], word[2],
                                                                      word[3]};
    const bool is_any_missing = (missing_only(word[0]) | missing_only(word[1]) |
                                 missing_only(word[2]) | missing_only(word[3])) != 0;
    if (is_any_missing && *has_missing == 0) *has_missing = 1;
  }
};

struct TileJob {
  const uint4* tiles;
  Index output_stride;  // Patches from a tile to that of the next outputs.
  Index depth_stride;
  int stages;       // In the whole depth.
  int stages_each;  // For each thread block.
  /// 8 * Layout::kDigitGroups rows, arranged by digits_place().
  const uint4* digits;
  /// For each part of the depth and then each output, 8 * Layout::kSumGroups sums.
  int* sums;
};

/// How a kernel treats 8 * `Groups` rows of digits. Missing calls take a second mma. Over markers
/// it has as many rows of digits again, and adds to the same sums. Over individuals it has the same
/// digits, and as many sums again.
template <int Groups, bool HasMissing, bool OverMarkers>
struct Layout {
  static constexpr int kGroups = Groups;
  static constexpr bool kHasMissing = HasMissing;
  static constexpr bool kOverMarkers = OverMarkers;
  static constexpr int kDigitGroups = HasMissing && OverMarkers ? 2 * Groups : Groups;
  static constexpr int kSumGroups = HasMissing && !OverMarkers ? 2 * Groups : Groups;
  static constexpr int kStageCells = kStageTiles * kDigitGroups * kWarp;
  /// On a multiprocessor. It limits the registers, so that enough loads are in flight.
  static constexpr int kLeastBlocks = std::max(2, 5 - std::max(kDigitGroups, kSumGroups) / 2);
};

/// Swaps the words of a patch with their bytes.
__device__ inline uint4 transpose_bytes(uint4 patch) {
  const unsigned low[2] = {__byte_perm(patch.x, patch.y, 0x5140),
                           __byte_perm(patch.z, patch.w, 0x5140)};
  const unsigned high[2] = {__byte_perm(patch.x, patch.y, 0x7362),
                            __byte_perm(patch.z, patch.w, 0x7362)};
  return {__byte_perm(low[0], low[1], 0x5410), __byte_perm(low[0], low[1], 0x7632),
          __byte_perm(high[0], high[1], 0x5410), __byte_perm(high[0], high[1], 0x7632)};
}

/// One lane's mma accumulators, for the 8 outputs of its patches.
template <class L>
struct TileSums {
  int of[L::kSumGroups][4][4];

  /// `digits` points to the lane's first.
  __device__ void add(uint4 patch, const uint2* digits) {
    if (L::kOverMarkers) patch = transpose_bytes(patch);
    add_plane(patch, digits, 0);
    if (!L::kHasMissing) return;
    add_plane({missing_only(patch.x), missing_only(patch.y), missing_only(patch.z),
               missing_only(patch.w)},
              digits + (L::kDigitGroups - L::kGroups) * 2 * kWarp, L::kSumGroups - L::kGroups);
  }

  /// A code is shifted up to the top of its byte, and so counts 64 times over. Unlike a shift down,
  /// that can run on the multipliers, which are otherwise idle.
  __device__ void add_plane(uint4 patch, const uint2* digits, int first_group) {
    const unsigned words[4] = {patch.x, patch.y, patch.z, patch.w};
    unsigned calls[4][4];
#pragma unroll
    for (int k = 0; k < 16; ++k) {
      const int field = L::kOverMarkers ? k % 2 * 2 + k % 4 / 2 : k % 4;
      calls[k / 4][k % 4] = words[k / 4] << (6 - 2 * field) & 0xC0C0C0C0U;
    }
#pragma unroll
    for (int group = 0; group < L::kGroups; ++group) {
      const uint2 own = digits[group * 2 * kWarp];
#pragma unroll
      for (int word = 0; word < 4; ++word) {
        multiply_bytes(calls[word], {own.x, own.y}, of[first_group + group][word]);
      }
    }
  }

  /// `sums` points to the lane's first, for its first output.
  __device__ void store(int* sums) const {
#pragma unroll
    for (int k = 0; k < 8 * L::kSumGroups; ++k) {
      const int output = k / L::kSumGroups;
      const int group = k % L::kSumGroups;
      const int* pair = of[group][output % 4] + output / 4 * 2;
      *reinterpret_cast<int2*>(sums + 8 * k) = {pair[0] >> 6, pair[1] >> 6};
    }
  }
};

/// Starts to copy one stage's digits to shared memory.
template <int Cells>
__device__ void stage_rows(const uint4* digits, int stage, uint4 (&to)[Cells]) {
#pragma unroll
  for (int first = 0; first < Cells; first += kTileThreads) {
    const int cell = first + threadIdx.x;
    if (cell >= Cells) break;
    __pipeline_memcpy_async(to + cell, digits + Index{stage} * Cells + cell, sizeof(uint4));
  }
  __pipeline_commit();
}

/// The grid is blocks of outputs by parts of the depth. Calls go straight to registers, a stage
/// ahead of their use.
template <class L>
__global__ void __launch_bounds__(kTileThreads, L::kLeastBlocks)
    multiply_tiles_kernel(const __grid_constant__ TileJob job) {
  __shared__ uint4 staged[2][L::kStageCells];  // Used in turn, so one barrier a stage is enough.
  const int lane = threadIdx.x % kWarp;
  const int output_patch = lane / 4 % 4 * 2 + lane / 16;
  const Index output_tile = Index{blockIdx.x} * kTileWarps + threadIdx.x / kWarp;
  const int first = blockIdx.y * job.stages_each;
  const int last = min(first + job.stages_each, job.stages);
  const uint4* next =
      job.tiles + output_tile * job.output_stride + Index{first} * kStageTiles * job.depth_stride;
  const auto load = [&](int k) {
    const int depth_patch = lane % 4 * 2 + k % 2;
    return __ldg(next + k / 2 * job.depth_stride +
                 (L::kOverMarkers ? patch_place(depth_patch, output_patch)
                                  : patch_place(output_patch, depth_patch)));
  };
  uint4 patches[2 * kStageTiles];
#pragma unroll
  for (int k = 0; k < 2 * kStageTiles; ++k) patches[k] = load(k);
  stage_rows(job.digits, first, staged[first % 2]);
  TileSums<L> sums{};
  for (int stage = first; stage < last; ++stage) {
    __pipeline_wait_prior(0);
    __syncthreads();
    // The last stage loads its own calls again, so that no load waits behind a branch.
    if (stage + 1 < last) {
      stage_rows(job.digits, stage + 1, staged[(stage + 1) % 2]);
      next += kStageTiles * job.depth_stride;
    }
    const uint2* digits = reinterpret_cast<const uint2*>(staged[stage % 2]) + lane;
#pragma unroll
    for (int k = 0; k < 2 * kStageTiles; ++k) {
      const uint4 patch = patches[k];
      patches[k] = load(k);
      sums.add(patch, digits + (k / 2 * L::kDigitGroups * 2 + k % 2) * kWarp);
    }
  }
  const Index output =
      Index{blockIdx.y} * gridDim.x * kBlockOutputs + output_tile * kTileSide + 8 * output_patch;
  sums.store(job.sums + output * 8 * L::kSumGroups + lane % 4 * 2);
}

/// Where TileJob::digits has one row's digits for a patch of the depth, in units of 8 bytes. They
/// are in the order in which the lanes read them.
__device__ inline Index digits_place(Index patch, int row, int rows) {
  return (patch / 8 * rows + row / 8 * 8) * 8 + patch % 2 * kWarp + row % 8 * 4 + patch % 8 / 2;
}

}  // namespace cubreed::cuda
