#pragma once

#include "cuda/sweep/panel.cuh"

// Computes X'WX for each block of markers, where X holds the centred allele counts and W the slots'
// weights. Only the tiles of the upper triangle are computed, and then mirrored.
namespace cubreed::cuda {

constexpr int kGramTile = 64;      // Markers on each side.
constexpr int kGramDepth = 64;     // Slots summed in single precision before a double takes them.
constexpr int kGramThreads = 256;  // Each has 4 by 4 cells.

struct GramJob {
  Codes codes;
  const double* centre;
  const double* weight;
  Index slots;
  int first_block;
  float* gram;  // By marker: its row of its block.
};

using GramStage = float[kGramDepth][kGramTile];

/// Copies centred codes to shared memory, times the slots' weights unless `weight` is null.
template <class Coding>
__device__ void stage_markers(const GramJob& job, Index first_marker, Index first_slot,
                              const double* weight, GramStage& stage) {
  const int column = threadIdx.x % kGramTile;
  const Index marker = first_marker + column;
  const auto centre = static_cast<float>(job.centre[marker]);
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    const int quad = threadIdx.x / kGramTile * 4 + k;
    const float4 x = job.codes.centred<Coding>(marker, first_slot / 4 + quad, centre);
    const float values[4] = {x.x, x.y, x.z, x.w};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int slot = 4 * quad + i;
      stage[slot][column] =
          weight ? values[i] * static_cast<float>(weight[first_slot + slot]) : values[i];
    }
  }
}

/// The grid is tiles of columns by tiles of rows by blocks.
template <class Coding>
__global__ void __launch_bounds__(kGramThreads) gram_kernel(GramJob job) {
  if (blockIdx.x < blockIdx.y) return;
  __shared__ __align__(16) GramStage rows;
  __shared__ __align__(16) GramStage columns;
  const Index first = Index{job.first_block + static_cast<int>(blockIdx.z)} * kBlock;
  const int row = threadIdx.x / 16 * 4;
  const int column = threadIdx.x % 16 * 4;
  double total[16] = {};
  for (Index slot = 0; slot < job.slots; slot += kGramDepth) {
    stage_markers<Coding>(job, first + blockIdx.y * kGramTile, slot, job.weight, rows);
    stage_markers<Coding>(job, first + blockIdx.x * kGramTile, slot, nullptr, columns);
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
  float* out = job.gram + first * kBlock;
#pragma unroll
  for (int cell = 0; cell < 16; ++cell) {
    const int i = blockIdx.y * kGramTile + row + cell / 4;
    const int j = blockIdx.x * kGramTile + column + cell % 4;
    if (i > j) continue;
    out[i * kBlock + j] = out[j * kBlock + i] = static_cast<float>(total[cell] * unit * unit);
  }
}

}  // namespace cubreed::cuda
