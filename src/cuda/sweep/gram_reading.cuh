#pragma once

#include <cstdint>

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

  __device__ explicit BlockGram(const float* gram) : cells(reinterpret_cast<const float4*>(gram)) {}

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

/// The distinct X'WX of a sweep, and which of them each chain has. Consecutive blocks form spans.
/// Each block has a square of cells among its own markers, and then one with the markers of each
/// later block of its span.
struct Grams {
  static constexpr int kLongestSpan = 8;
  static constexpr int kSquare = kBlock * kBlock;

  PerChain<float> cells;
  PerChain<DiagonalTile> tiles[2];  // Forward and backward, by block and warp.
  PerChain<std::uint8_t> pairings;  // For swaps, if the chains make any.
  const int* of_chain;
  int count;
  int markers;  // Padded.
  int span;     // Blocks. It is a power of two.

  __host__ __device__ int span_markers() const { return span * kBlock; }

  /// Of a block's first square.
  __host__ __device__ Index offset(int block) const {
    const int own = block & (span - 1);
    return (Index{block - own} * (span + 1) / 2 + own * span - own * (own - 1) / 2) * kSquare;
  }

  __device__ const float* block_cells(int chain, int block) const {
    return cells[of_chain[chain]] + offset(block);
  }

  __device__ float within_block(int chain, int row, int column) const {
    return block_cells(chain, row / kBlock)[row % kBlock * kBlock + column % kBlock];
  }
};

/// One span's X'WX. The cell of two markers is column(second)[row(first)], unless the first is in a
/// later block than the second. Then that is some other cell of the span.
class SpanGram {
 public:
  __device__ SpanGram(const Grams& grams, int chain, int span)
      : cells_(grams.block_cells(chain, span * grams.span)), span_(grams.span) {}

  __device__ const float* column(int marker) const {
    return cells_ + block_of(marker) * Grams::kSquare + marker % kBlock;
  }

  __device__ unsigned row(int marker) const {
    const int block = block_of(marker);
    return (block * span_ - block * (block + 1) / 2) * Grams::kSquare + marker % kBlock * kBlock;
  }

  /// Of the cell of any two markers, from the span's first. Within a block it is in the row of
  /// `one`.
  __device__ unsigned place(int one, int other) const {
    const bool is_turned = other / kBlock < one / kBlock;
    const int second = is_turned ? one : other;
    return row(is_turned ? other : one) + static_cast<unsigned>(column(second) - cells_);
  }

 private:
  __device__ int block_of(int marker) const { return marker / kBlock & (span_ - 1); }

  const float* cells_;
  int span_;
};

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
    const float* cells = grams.cells[at / kRows] + grams.offset(block) +
                         (backward ? kBlock * kBlock - first - length : first);
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(cells), "r"(4 * length));
  }
#endif
}

}  // namespace cubreed::cuda
