#pragma once

#include <algorithm>

#include "cuda/panel.cuh"

// X' residual for one block of markers. Thread blocks add whole numbers to the sums, so the order
// in which they finish does not matter.
namespace cubreed::cuda {

constexpr int kProductThreads = 256;
constexpr int kProductTile = 512;  // Slots.
constexpr int kWarpMarkers = 16;   // Of calls; a warp takes one marker of dosages.
static_assert(kSlotMultiple % kProductTile == 0);

struct ProductJob {
  Codes codes;
  int first_marker;
  int tiles;
  int chains;
  PerChain<const double> centre;
  PerChain<float> residual;
  PerChain<unsigned> peak;
  PerChain<unsigned long long> sum;  // By marker: signed, in codes times the scale.
};

/// Takes the largest residual to a size that four signed 8-bit digits hold. Dosages, whose codes
/// are large, give up some of those bits so that their sums fit 64.
__device__ inline float residual_scale(unsigned peak, int codes_per_allele) {
  return (codes_per_allele == 1 ? 0x1p30F : 0x1p20F) / fmaxf(__uint_as_float(peak), kLeastPeak);
}

/// sums (16 by 8) += a (16 by 32) * b (32 by 8), in signed bytes, in PTX's fragment layout.
__device__ inline void multiply_bytes(const unsigned (&a)[4], unsigned b0, unsigned b1,
                                      int (&sums)[4]) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
      "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#else
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0,%1}, {%2}, {%3}, {%0,%1};"
        : "+r"(sums[k % 2 * 2]), "+r"(sums[k % 2 * 2 + 1])
        : "r"(a[k]), "r"(k < 2 ? b0 : b1));
  }
#endif
}

/// A tile's digits as the lanes want them. The product's 8 columns are 4 digits of 2 chains. A lane
/// reads 8 words of each of its markers; for each it has one uint4, with a digit of 4 quads.
using DigitStage = uint4[8][kWarp];

__device__ inline void stage_digits(float4 residual, float scale, DigitStage& stage) {
  const auto digits = [scale](float value) {
    return (static_cast<unsigned>(__float2int_rn(value * scale)) + 0x80808080U) ^ 0x80808080U;
  };
  const unsigned slot[4] = {digits(residual.x), digits(residual.y), digits(residual.z),
                            digits(residual.w)};
  const int pair_member = threadIdx.x / (kProductTile / 4);
  const int quad = threadIdx.x % (kProductTile / 4);
  const int word = quad / 4;
#pragma unroll
  for (int digit = 0; digit < 4; ++digit) {
    const unsigned pick = digit | (digit + 4) << 4;
    const unsigned bytes = __byte_perm(__byte_perm(slot[0], slot[1], pick),
                                       __byte_perm(slot[2], slot[3], pick), 0x5410);
    uint4& place = stage[word / 16 * 4 + word % 4][(pair_member * 4 + digit) * 4 + word % 16 / 4];
    reinterpret_cast<unsigned*>(&place)[quad % 4] = bytes;
  }
}

/// The three sums of centred_product(), as fragments: two digits of two markers, 8 apart.
struct CallSums {
  int by_code[4];
  int missing[4];
  int all[4];

  __device__ void add(unsigned low_word, unsigned high_word, uint4 digits) {
    constexpr unsigned kOnes = 0x01010101U;
    const unsigned b[4] = {digits.x, digits.y, digits.z, digits.w};
    const unsigned word[2] = {low_word, high_word};
#pragma unroll
    for (int field = 0; field < 4; field += 2) {
      unsigned code[4];
      unsigned is_missing[4];
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        const unsigned shifted = word[k % 2] >> 2 * (field + k / 2);
        code[k] = shifted & 3 * kOnes;
        is_missing[k] = shifted & shifted >> 1 & kOnes;
      }
      multiply_bytes(code, b[field], b[field + 1], by_code);
      multiply_bytes(is_missing, b[field], b[field + 1], missing);
      multiply_bytes({kOnes, kOnes, kOnes, kOnes}, b[field], b[field + 1], all);
    }
  }

  /// Joins the digits of two neighbouring lanes: the even lane gets the first marker's sum, and
  /// the odd lane the second's.
  __device__ static double joined(const int (&digit)[4]) {
    const bool odd = threadIdx.x % 2 != 0;
    const long long place = odd ? 65536 : 1;
    const long long first = (digit[0] + 256LL * digit[1]) * place;
    const long long second = (digit[2] + 256LL * digit[3]) * place;
    const long long other = __shfl_xor_sync(kAllLanes, odd ? first : second, 1);
    return static_cast<double>((odd ? second : first) + other);
  }
};

/// On int8 tensor cores. The grid is marker groups by shares of the tiles by pairs of chains.
__global__ void __launch_bounds__(kProductThreads) multiply_calls_kernel(ProductJob job) {
  __shared__ DigitStage stage;
  const int lane = threadIdx.x % kWarp;
  const int warp = (blockIdx.x * kProductThreads + threadIdx.x) / kWarp;
  const int marker = job.first_marker + warp * kWarpMarkers + lane / 4;
  const auto* low = reinterpret_cast<const uint4*>(job.codes.column(marker)) + lane % 4;
  const auto* high = reinterpret_cast<const uint4*>(job.codes.column(marker + 8)) + lane % 4;
  // With an odd number of chains, the last pair has the same chain twice.
  const int staged_chain = min(blockIdx.z * 2 + threadIdx.x / (kProductTile / 4), job.chains - 1);
  const auto* residual = reinterpret_cast<const float4*>(job.residual[staged_chain]);
  const float scale = residual_scale(*job.peak[staged_chain], 1);
  const int chain = blockIdx.z * 2 + lane % 4 / 2;
  const int own_marker = marker + lane % 2 * 8;
  const double centre = job.centre[min(chain, job.chains - 1)][own_marker];

  CallSums sums{};
  for (Index tile = blockIdx.y; tile < job.tiles; tile += gridDim.y) {
    const uint4 codes[2][2] = {{low[tile * 8], high[tile * 8]},
                               {low[tile * 8 + 4], high[tile * 8 + 4]}};
    stage_digits(residual[tile * (kProductTile / 4) + threadIdx.x % (kProductTile / 4)], scale,
                 stage);
    __syncthreads();
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      sums.add(codes[half][0].x, codes[half][1].x, stage[half * 4][lane]);
      sums.add(codes[half][0].y, codes[half][1].y, stage[half * 4 + 1][lane]);
      sums.add(codes[half][0].z, codes[half][1].z, stage[half * 4 + 2][lane]);
      sums.add(codes[half][0].w, codes[half][1].w, stage[half * 4 + 3][lane]);
    }
    __syncthreads();
  }
  const double product =
      centred_product(CallSums::joined(sums.by_code), CallSums::joined(sums.missing),
                      CallSums::joined(sums.all), centre);
  if (chain < job.chains) atomicAdd(job.sum[chain] + own_marker, __double2ll_rn(product));
}

/// The grid is marker groups by shares of the tiles by chains.
__global__ void __launch_bounds__(kProductThreads) multiply_dosages_kernel(ProductJob job) {
  const int lane = threadIdx.x % kWarp;
  const int marker = job.first_marker + (blockIdx.x * kProductThreads + threadIdx.x) / kWarp;
  const int chain = blockIdx.z;
  const auto centre = static_cast<float>(job.centre[chain][marker]);
  const auto* residual = reinterpret_cast<const float4*>(job.residual[chain]);
  double total = 0;
  for (Index tile = blockIdx.y; tile < job.tiles; tile += gridDim.y) {
    float part = 0;
#pragma unroll
    for (int k = 0; k < kProductTile / 4; k += kWarp) {
      const Index quad = tile * (kProductTile / 4) + k + lane;
      const float4 x = job.codes.centred<Dosages>(marker, quad, centre);
      const float4 r = residual[quad];
      part += x.x * r.x + x.y * r.y + x.z * r.z + x.w * r.w;
    }
    total += part;
  }
  total = warp_sum(total) * residual_scale(*job.peak[chain], job.codes.codes_per_allele);
  if (lane == 0) atomicAdd(job.sum[chain] + marker, __double2ll_rn(total));
}

/// The tiles are shared out by their number alone, so rounding does not depend on the chains.
inline void multiply(Executor& executor, const ProductJob& job) {
  constexpr int kWarps = kProductThreads / kWarp;
  if (job.codes.codes_per_allele == 1) {
    const dim3 grid(kBlock / (kWarps * kWarpMarkers), std::min(job.tiles, 128),
                    (job.chains + 1) / 2);
    executor.launch(multiply_calls_kernel, {grid, dim3(kProductThreads)}, job);
  } else {
    const dim3 grid(kBlock / kWarps, std::min(job.tiles, 8), job.chains);
    executor.launch(multiply_dosages_kernel, {grid, dim3(kProductThreads)}, job);
  }
}

}  // namespace cubreed::cuda
