#pragma once

#include "cuda/sweep/panel.cuh"

// How the scan reads X'WX. Loci are numbered in the order of the pass, so a backward pass numbers
// them from the block's end. Each thread of the scan has a quad of four loci.
namespace cubreed::cuda {

constexpr int kScanThreads = kBlock / 4;
constexpr int kScanWarps = kScanThreads / kWarp;
constexpr int kWarpLoci = 4 * kWarp;

/// One block's X'WX. A backward pass reads it from its end.
template <bool Backward>
struct BlockGram {
  const float4* cells;

  __device__ BlockGram(const float* gram, int block)
      : cells(reinterpret_cast<const float4*>(gram + Index{block} * kBlock * kBlock)) {}

  /// The address of the four cells between `locus` and the loci of `quad`.
  __device__ const float4* place(int locus, int quad) const {
    const unsigned at = locus * kScanThreads + quad;
    return cells + (Backward ? kBlock * kScanThreads - 1 - at : at);
  }

  /// The address of the same quad's cells, `rows` loci later.
  __device__ static const float4* further(const float4* place, int rows) {
    return place + (Backward ? -rows : rows) * kScanThreads;
  }

  __device__ static float4 load(const float4* place) {
    const float4 x = __ldg(place);
    return Backward ? float4{x.w, x.z, x.y, x.x} : x;
  }
};

/// The X'WX that a warp needs while it leads: the cells between each of its quads and its later
/// quads. `row[k]` is a packed triangle, in which start(s) + l holds the cells between locus k of
/// lane s and the four loci of lane l > s. A lane l <= s reads some other finite number there, and
/// multiplies it by zero.
struct DiagonalTile {
  float4 row[4][1 + kWarp * (kWarp - 1) / 2];

  __device__ static int start(int source) { return source * (2 * kWarp - 3 - source) / 2; }
};

/// The distinct X'WX of a sweep, and which of them each chain has.
struct Grams {
  PerChain<float> cells;            // By marker: its row of its block.
  PerChain<DiagonalTile> tiles[2];  // Forward and backward, by block and warp.
  const int* of_chain;
  int count;
};

/// Copies the diagonal tiles out of the blocks, once for a fit. The grid is blocks by distinct
/// X'WX.
template <bool Backward>
__global__ void __launch_bounds__(kScanThreads) copy_tiles_kernel(Grams grams) {
  const BlockGram<Backward> gram(grams.cells[blockIdx.y], blockIdx.x);
  const int lane = threadIdx.x % kWarp;
  const int warp = threadIdx.x / kWarp;
  DiagonalTile& tile = grams.tiles[Backward][blockIdx.y][blockIdx.x * kScanWarps + warp];
  for (int source = 0; source < lane; ++source) {
    for (int k = 0; k < 4; ++k) {
      tile.row[k][DiagonalTile::start(source) + lane] =
          gram.load(gram.place(warp * kWarpLoci + 4 * source + k, threadIdx.x));
    }
  }
}

/// Has all warps of the calling kernel bring the cells that a block's scan may read into the L2
/// cache. Where there are many distinct X'WX, it fetches only the cells between each warp and the
/// next, since the next warp cannot lead until it has them.
__device__ inline void prefetch_gram(const Grams& grams, int block, bool backward) {
#if __CUDA_ARCH__ >= 900
  constexpr int kRows = kBlock - kWarpLoci;
  constexpr int kFewGrams = 4;
  if (threadIdx.x % kWarp != 0) return;
  const int warps = blockDim.x / kWarp;
  const int own = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const int stride = gridDim.x * gridDim.y * gridDim.z * warps;
  for (int at = own * warps + threadIdx.x / kWarp; at < grams.count * kRows; at += stride) {
    const int locus = at % kRows;
    const int later = (locus / kWarpLoci + 1) * kWarpLoci;
    const int length = grams.count <= kFewGrams ? kBlock - later : kWarpLoci;
    const int first = locus * kBlock + later;
    const float* cells = grams.cells[at / kRows] + Index{block} * kBlock * kBlock +
                         (backward ? kBlock * kBlock - first - length : first);
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(cells), "r"(4 * length));
  }
#endif
}

}  // namespace cubreed::cuda
