#pragma once

#include <algorithm>

#include "cuda/runtime/tensor_cores.cuh"
#include "cuda/sweep/gram_reading.cuh"
#include "cuda/sweep/panel.cuh"
#include "cuda/sweep/update.cuh"

// X'We for one block of markers and every chain, where We holds the weighted residuals. The result
// is left as the integer sums of centred_product(), which the scan turns into each rhs. Since
// thread blocks add integers, the order in which they finish does not matter.
//
// For hard calls each residual is scaled, rounded, and cut into four signed 8-bit digits, which the
// int8 tensor cores multiply by the calls.
namespace cubreed::cuda {

constexpr int kProductThreads = 256;
constexpr int kProductTile = 512;  // Slots in a tile.
constexpr int kWarpMarkers = 16;   // Markers of calls for each warp. With dosages a warp has one.
constexpr int kMostTiles = 512;    // For a thread block, so that its accumulators fit 32 bits.
static_assert(kSlotMultiple % kProductTile == 0);

/// The first two sums of centred_product() for one marker, in units of codes times the residuals'
/// scale. They are signed, but atomicAdd() takes unsigned numbers. For dosages `by_code` is centred
/// already, and `missing` is zero.
struct alignas(16) MarkerSums {
  unsigned long long by_code;
  unsigned long long missing;
};

struct ProductJob {
  Codes codes;
  int first_marker;
  int tiles;
  int chains;
  PerChain<const double> centre;
  PerChain<float> residual;
  PerChain<ResidualSums> of_residuals;
  PerChain<MarkerSums> sums;  // By marker.
  // These two serve only to prefetch X'WX for the scan that follows.
  Grams grams;
  bool backward;
};

/// The exponent of the power of two that scales the largest residual to fill four signed 8-bit
/// digits. Dosages have large codes, so their residuals get ten bits fewer to keep sums within 64.
__device__ inline int residual_exponent(unsigned peak, int codes_per_allele) {
  const int biased = max(peak, __float_as_uint(kLeastPeak)) >> 23;
  return (codes_per_allele == 1 ? 30 : 20) - (biased - 126);
}

__device__ inline float power_of_two(int exponent) {
  return __int_as_float((exponent + 127) << 23);
}

__device__ inline float residual_scale(unsigned peak, int codes_per_allele) {
  return power_of_two(residual_exponent(peak, codes_per_allele));
}

/// x'We for one marker. `per_code` is the reciprocal of `codes_per_allele`, found beforehand.
__device__ inline float product_from_sums(MarkerSums sums, ResidualSums residuals, double centre,
                                          int codes_per_allele, double per_code) {
  const auto real = [](long long x) { return static_cast<double>(x); };
  const double unit = per_code * power_of_two(-residual_exponent(residuals.peak, codes_per_allele));
  return static_cast<float>(
      centred_product(real(sums.by_code), real(sums.missing), real(residuals.all), centre) * unit);
}

/// The digits of a tile's residuals in shared memory, in the order in which the lanes read them.
/// The mma's 8 columns are the 4 digits of 2 chains. A lane has 8 words of calls for each marker,
/// and one uint4 here holds a digit of the 4 quads that two fields of two such words cover. The two
/// spare places in a row keep the writing threads in different banks.
using DigitStage = uint4[8][kWarp + 2];
constexpr int kTileQuads = kProductTile / 4;

/// Rounds a quad of residuals and writes their digits to `stage`. Returns their rounded sum.
__device__ inline long long stage_digits(float4 residual, float scale, DigitStage& stage) {
  const int whole[4] = {__float2int_rn(residual.x * scale), __float2int_rn(residual.y * scale),
                        __float2int_rn(residual.z * scale), __float2int_rn(residual.w * scale)};
  unsigned slot[4];
  for (int k = 0; k < 4; ++k) slot[k] = (whole[k] + 0x80808080U) ^ 0x80808080U;
  const int pair_member = threadIdx.x / kTileQuads;
  const int quad = threadIdx.x % kTileQuads;
  const int word = quad / 4;
  const int row = word / 16 * 4 + word % 4 / 2 * 2 + quad % 4 / 2;
#pragma unroll
  for (int digit = 0; digit < 4; ++digit) {
    const unsigned pick = digit | (digit + 4) << 4;
    const unsigned bytes = __byte_perm(__byte_perm(slot[0], slot[1], pick),
                                       __byte_perm(slot[2], slot[3], pick), 0x5410);
    uint4& place = stage[row][(pair_member * 4 + digit) * 4 + word % 16 / 4];
    reinterpret_cast<unsigned*>(&place)[quad % 2 * 2 + word % 2] = bytes;
  }
  return static_cast<long long>(whole[0]) + whole[1] + whole[2] + whole[3];
}

/// The calls that one lane reads in a tile: 8 words of each of two markers.
struct TileCodes {
  uint4 half[2][2];

  __device__ static TileCodes load(const Codes& codes, const int (&markers)[2], Index tile) {
    const auto at = [&](int which, int which_half) {
      const auto* column = reinterpret_cast<const uint4*>(codes.column(markers[which]));
      return __ldg(column + tile * 8 + which_half * 4 + threadIdx.x % 4);
    };
    return {{{at(0, 0), at(1, 0)}, {at(0, 1), at(1, 1)}}};
  }
};

/// One lane's mma accumulators: for each pair of chains, two digits of two markers. With few
/// chains, most of the work is to unpack the calls. So as far as registers allow, a call is masked
/// where it lies in its byte and not shifted down. That multiplies it by a power of four, so each
/// place in the byte has its own accumulators, which joined() divides by that power.
template <int Pairs>
struct CallSums {
  static constexpr int kPlaces = 4 / Pairs;
  using Fragments = int[kPlaces][4];

  Fragments by_code[Pairs];
  Fragments missing[Pairs];

  __device__ void add(const TileCodes& codes, const DigitStage (&stage)[Pairs]) {
#pragma unroll
    for (int row = 0; row < 8; ++row) {
      const uint4 low = codes.half[row / 4][0];
      const uint4 high = codes.half[row / 4][1];
      const unsigned words[2][4] = {{low.x, high.x, low.y, high.y}, {low.z, high.z, low.w, high.w}};
      add_fields(words[row / 2 % 2], row % 2 * 2, stage, row);
    }
  }

  /// Multiplies fields `first` and `first` + 1 of two words of each marker.
  __device__ void add_fields(const unsigned (&word)[4], int first, const DigitStage (&stage)[Pairs],
                             int row) {
    unsigned code[2][4];
    unsigned is_missing[2][4];
#pragma unroll
    for (int k = 0; k < 8; ++k) {
      const int field = first + k / 4;
      const unsigned shifted = word[k % 4] >> 2 * (field - field % kPlaces);
      const unsigned ones = 0x01010101U << 2 * (field % kPlaces);
      code[k / 4][k % 4] = shifted & 3 * ones;
      is_missing[k / 4][k % 4] = shifted & shifted >> 1 & ones;
    }
#pragma unroll
    for (int pair = 0; pair < Pairs; ++pair) {
      const uint4 both = stage[pair][row][threadIdx.x % kWarp];
      const unsigned digits[2][2] = {{both.x, both.y}, {both.z, both.w}};
#pragma unroll
      for (int k = 0; k < 2; ++k) {
        multiply_bytes(code[k], digits[k], by_code[pair][(first + k) % kPlaces]);
        multiply_bytes(is_missing[k], digits[k], missing[pair][(first + k) % kPlaces]);
      }
    }
  }

  /// Joins the places, and the digits of two neighbouring lanes: the even lane gets the first
  /// marker's sum, and the odd lane the second's.
  __device__ static long long joined(const Fragments& sums) {
    int digit[4] = {};
#pragma unroll
    for (int k = 0; k < 4 * kPlaces; ++k) digit[k % 4] += sums[k / 4][k % 4] >> k / 4 * 2;
    const bool odd = threadIdx.x % 2 != 0;
    const long long weight = odd ? 65536 : 1;
    const long long first = (digit[0] + 256LL * digit[1]) * weight;
    const long long second = (digit[2] + 256LL * digit[3]) * weight;
    return (odd ? second : first) + __shfl_xor_sync(kAllLanes, odd ? first : second, 1);
  }

  /// Adds the lane's sums to the job's, at `place` for its first marker and 8 later for its second.
  /// The thread block's chains are from `first_chain` to before `last_chain`.
  __device__ void add_to_totals(const ProductJob& job, int place, int first_chain,
                                int last_chain) const {
#pragma unroll
    for (int pair = 0; pair < Pairs; ++pair) {
      const long long totals[2] = {joined(by_code[pair]), joined(missing[pair])};
      const int chain = first_chain + 2 * pair + threadIdx.x % 4 / 2;
      if (chain >= last_chain) continue;
      MarkerSums& sums = job.sums[chain][place + threadIdx.x % 2 * 8];
      atomicAdd(&sums.by_code, totals[0]);
      if (totals[1] != 0) atomicAdd(&sums.missing, totals[1]);
    }
  }
};

/// The grid is groups of markers by groups of tiles by groups of 2 * Pairs chains.
template <int Pairs>
__global__ void __launch_bounds__(kProductThreads, 2)
    multiply_calls_kernel(const __grid_constant__ ProductJob job) {
  __shared__ DigitStage stage[2][Pairs];  // Used in turn, so that one barrier a tile is enough.
  const int warp = (blockIdx.x * blockDim.x + threadIdx.x) / kWarp;
  const int marker = job.first_marker + warp * kWarpMarkers + threadIdx.x % kWarp / 4;
  const int first_chain = blockIdx.z * 2 * Pairs;
  const auto staged_chain = [&](int pair) {
    return first_chain + 2 * pair + static_cast<int>(threadIdx.x) / kTileQuads;
  };

  let_next_start();
  const float4* quads[Pairs];
  const ResidualSums* of_residuals[Pairs];
  for (int pair = 0; pair < Pairs; ++pair) {
    // A place past the last chain repeats that chain, and its sums are dropped.
    const int chain = min(staged_chain(pair), job.chains - 1);
    const auto* own = reinterpret_cast<const float4*>(job.residual[chain]);
    quads[pair] = address_early(own + blockIdx.y * kTileQuads + threadIdx.x % kTileQuads);
    of_residuals[pair] = address_early(job.of_residuals[chain]);
  }
  TileCodes codes = TileCodes::load(job.codes, {marker, marker + 8}, blockIdx.y);
  prefetch_gram(job.grams, job.first_marker / kBlock, job.backward);
  await_previous();
  float4 residual[Pairs];
  float scale[Pairs];
  for (int pair = 0; pair < Pairs; ++pair) {
    residual[pair] = *quads[pair];
    scale[pair] = residual_scale(of_residuals[pair]->peak, 1);
  }
  CallSums<Pairs> sums{};
  long long all[Pairs] = {};
  int tile = blockIdx.y;
  for (int turn = 0;; turn ^= 1) {
    for (int pair = 0; pair < Pairs; ++pair) {
      all[pair] += stage_digits(residual[pair], scale[pair], stage[turn][pair]);
    }
    const TileCodes now = codes;
    tile += gridDim.y;
    if (tile < job.tiles) {
      codes = TileCodes::load(job.codes, {marker, marker + 8}, tile);
      for (int pair = 0; pair < Pairs; ++pair) {
        residual[pair] = quads[pair][(tile - blockIdx.y) * kTileQuads];
      }
    }
    __syncthreads();
    sums.add(now, stage[turn]);
    if (tile >= job.tiles) break;
  }
  sums.add_to_totals(job, marker, first_chain, job.chains);
  for (int pair = 0; pair < Pairs && blockIdx.x == 0; ++pair) {
    const long long total = warp_sum(all[pair]);
    if (threadIdx.x % kWarp != 0 || staged_chain(pair) >= job.chains) continue;
    atomicAdd(&job.of_residuals[staged_chain(pair)]->all, total);
  }
}

/// One warp's work on one marker, whose sums are at `place`.
__device__ inline void multiply_dosages(const ProductJob& job, int marker, int place) {
  const int lane = threadIdx.x % kWarp;
  const int chain = blockIdx.z;
  const auto centre = static_cast<float>(job.centre[chain][marker]);
  const auto* residual = reinterpret_cast<const float4*>(job.residual[chain]);
  double total = 0;
  for (Index tile = blockIdx.y; tile < job.tiles; tile += gridDim.y) {
    float subtotal = 0;
#pragma unroll
    for (int k = 0; k < kProductTile / 4; k += kWarp) {
      const Index quad = tile * (kProductTile / 4) + k + lane;
      const float4 x = job.codes.centred<Dosages>(marker, quad, centre);
      const float4 r = residual[quad];
      subtotal += x.x * r.x + x.y * r.y + x.z * r.z + x.w * r.w;
    }
    total += subtotal;
  }
  total =
      warp_sum(total) * residual_scale(job.of_residuals[chain]->peak, job.codes.codes_per_allele);
  if (lane == 0) atomicAdd(&job.sums[chain][place].by_code, __double2ll_rn(total));
}

/// The grid is groups of markers by groups of tiles by chains.
__global__ void __launch_bounds__(kProductThreads) multiply_dosages_kernel(ProductJob job) {
  let_next_start();
  prefetch_gram(job.grams, job.first_marker / kBlock, job.backward);
  await_previous();
  const int marker = job.first_marker + (blockIdx.x * kProductThreads + threadIdx.x) / kWarp;
  multiply_dosages(job, marker, marker);
}

/// It depends on the number of tiles alone, so that a chain's rounding does not depend on how many
/// chains there are.
inline int dosage_tile_groups(const ProductJob& job) { return std::min(job.tiles, 8); }

/// Queues the product. Its sums must be zero beforehand.
inline void launch_product(Executor& executor, const ProductJob& job) {
  constexpr int kWarps = kProductThreads / kWarp;
  if (job.codes.codes_per_allele != 1) {
    const dim3 grid(kBlock / kWarps, dosage_tile_groups(job), job.chains);
    return executor.launch_early(multiply_dosages_kernel, {grid, dim3(kProductThreads)}, job);
  }
  // Staging one chain takes only half the threads, and smaller thread blocks fill the card more
  // evenly.
  const int threads = job.chains == 1 ? kTileQuads : kProductThreads;
  const int marker_groups = kBlock / (threads / kWarp * kWarpMarkers);
  const int pairs = job.chains <= 2 ? 1 : job.chains <= 4 ? 2 : 4;
  const auto kernel = pairs == 1   ? multiply_calls_kernel<1>
                      : pairs == 2 ? multiply_calls_kernel<2>
                                   : multiply_calls_kernel<4>;
  const Index groups = ceil_div(job.chains, 2 * pairs);
  // A small job takes two tiles at a time, to leave multiprocessors free for the next scan.
  const Index room = executor.resident_blocks(kernel, threads) / (marker_groups * groups);
  const Index tiles_each = std::clamp<Index>(ceil_div(job.tiles, std::max<Index>(room, 1)),
                                             job.chains > 1 && job.tiles > 12 ? 2 : 1, kMostTiles);
  const dim3 grid(marker_groups, ceil_div(job.tiles, tiles_each), groups);
  executor.launch_early(kernel, {grid, dim3(threads)}, job);
}

}  // namespace cubreed::cuda
