#pragma once

#include "core/bayes/moves/swaps.h"
#include "cuda/sweep/gram_reading.cuh"

// Computes the Grams, once for a fit. X holds the centred allele counts and W the slots' weights.
// Within a block only the tiles of the upper triangle are computed, and then mirrored.
namespace cubreed::cuda {

constexpr int kGramTile = 64;      // Markers on each side.
constexpr int kGramDepth = 64;     // Slots summed in single precision before a double takes them.
constexpr int kGramThreads = 256;  // Each has 4 by 4 cells.

struct GramJob {
  Codes codes;
  const double* centre;
  const double* weight;
  DenseCounts coupled;  // If it has cells, they take the place of W X.
  Index slots;
  int first_block;
  int ahead;  // How many blocks after the rows' are the columns.
  Grams grams;
  int which;  // Of the grams.
};

using GramStage = float[kGramDepth][kGramTile];

/// Copies centred codes to shared memory, times W or Q unless `weight` is null.
template <class Coding>
__device__ void stage_markers(const GramJob& job, Index first_marker, Index first_slot,
                              const double* weight, GramStage& stage) {
  const int column = threadIdx.x % kGramTile;
  const Index marker = first_marker + column;
  const auto centre = static_cast<float>(job.centre[marker]);
  const bool is_coupled = weight != nullptr && job.coupled.cells != nullptr;
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    const int quad = threadIdx.x / kGramTile * 4 + k;
    const float4 x =
        is_coupled ? reinterpret_cast<const float4*>(job.coupled.of(marker))[first_slot / 4 + quad]
                   : job.codes.centred<Coding>(marker, first_slot / 4 + quad, centre);
    const float values[4] = {x.x, x.y, x.z, x.w};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int slot = 4 * quad + i;
      stage[slot][column] = weight && !is_coupled
                                ? values[i] * static_cast<float>(weight[first_slot + slot])
                                : values[i];
    }
  }
}

/// The grid is tiles of columns by tiles of rows by blocks.
template <class Coding>
__global__ void __launch_bounds__(kGramThreads) gram_kernel(GramJob job) {
  const int block = job.first_block + static_cast<int>(blockIdx.z);
  if (job.ahead == 0 && blockIdx.x < blockIdx.y) return;
  if (block % job.grams.span + job.ahead >= job.grams.span) return;
  __shared__ __align__(16) GramStage rows;
  __shared__ __align__(16) GramStage columns;
  const Index first = Index{block} * kBlock;
  const int row = threadIdx.x / 16 * 4;
  const int column = threadIdx.x % 16 * 4;
  double total[16] = {};
  for (Index slot = 0; slot < job.slots; slot += kGramDepth) {
    stage_markers<Coding>(job, first + blockIdx.y * kGramTile, slot, job.weight, rows);
    stage_markers<Coding>(job, first + job.ahead * kBlock + blockIdx.x * kGramTile, slot, nullptr,
                          columns);
    __syncthreads();
    float subtotal[16] = {};
#pragma unroll 8
    for (int i = 0; i < kGramDepth; ++i) {
      const float4 a = *reinterpret_cast<const float4*>(&rows[i][row]);
      const float4 b = *reinterpret_cast<const float4*>(&columns[i][column]);
      const float left[4] = {a.x, a.y, a.z, a.w};
      const float right[4] = {b.x, b.y, b.z, b.w};
#pragma unroll
      for (int cell = 0; cell < 16; ++cell) subtotal[cell] += left[cell / 4] * right[cell % 4];
    }
#pragma unroll
    for (int cell = 0; cell < 16; ++cell) total[cell] += subtotal[cell];
    __syncthreads();
  }
  const double unit = 1.0 / job.codes.codes_per_allele;
  float* out = job.grams.cells[job.which] + job.grams.offset(block) + job.ahead * Grams::kSquare;
#pragma unroll
  for (int cell = 0; cell < 16; ++cell) {
    const int i = blockIdx.y * kGramTile + row + cell / 4;
    const int j = blockIdx.x * kGramTile + column + cell % 4;
    if (job.ahead == 0 && i > j) continue;
    out[i * kBlock + j] = static_cast<float>(total[cell] * unit * unit);
    if (job.ahead == 0) out[j * kBlock + i] = out[i * kBlock + j];
  }
}

/// Copies the diagonal tiles out of the blocks, once for a fit. The grid is blocks by distinct
/// X'WX.
template <bool Backward>
__global__ void __launch_bounds__(kScanThreads) copy_tiles_kernel(Grams grams) {
  const BlockGram<Backward> gram(grams.cells[blockIdx.y] + grams.offset(blockIdx.x));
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

/// Copies out the cells that pair_neighbours() takes. A locus that is left out of the
/// `chain`'s model gets zeros, or it would take partners from the others. The grid is blocks.
__global__ void __launch_bounds__(kBlock)
    copy_near_kernel(Grams grams, const Loci* loci, int chain, float* near) {
  const float* cells = grams.block_cells(chain, blockIdx.x);
  const int* varies = loci[chain].varies + blockIdx.x * kBlock;
  const int ahead = threadIdx.x % kPairReach;
  for (int row = threadIdx.x / kPairReach; row < kBlock; row += kBlock / kPairReach) {
    near[(Index{blockIdx.x} * kBlock + row) * kPairReach + ahead] =
        varies[row] != 0 ? cells[row * kBlock + min(row + ahead, kBlock - 1)] : 0;
  }
}

}  // namespace cubreed::cuda
