#pragma once

#include "core/linalg/product_engine.h"
#include "cuda/products/products.cuh"

// The kernels that run before and after cuBLAS's 8-bit integer product of hard calls: they unpack
// the calls, add up the products, and correct them for missing calls.
namespace cubreed::cuda {

/// Calls stored individual by individual, with the markers in groups of 32. A group has a byte for
/// each call, which is zero if the call is missing, and a word whose bits mark the missing calls.
/// Padding is zero.
struct UnpackedCalls {
  static constexpr int kGroup = 32;

  uint4* calls;
  unsigned* missing;
  Index individuals;  // Padded to a multiple of 16.
  Index groups;
};

/// A step that unpacks four individuals at one group of markers. Neighbouring threads take
/// neighbouring individuals, whose packed bytes lie in the same cache line.
struct UnpackCalls {
  PackedPatch from;
  UnpackedCalls to;

  Index count() const { return to.individuals / 4 * to.groups; }

  __device__ void operator()(int, Index item) const {
    const Index byte = item % (to.individuals / 4);
    const Index group = item / (to.individuals / 4);
    unsigned codes[UnpackedCalls::kGroup / 4] = {};  // Four markers' bytes each.
#pragma unroll
    for (int k = 0; k < UnpackedCalls::kGroup; ++k) {
      const Index marker = group * UnpackedCalls::kGroup + k;
      if (marker < from.markers && 4 * byte < from.individuals) {
        codes[k / 4] |= static_cast<unsigned>(from.data[marker * from.pitch + byte]) << k % 4 * 8;
      }
    }
#pragma unroll
    for (int field = 0; field < 4; ++field) {
      unsigned calls[UnpackedCalls::kGroup / 4];
      unsigned missing = 0;
#pragma unroll
      for (int k = 0; k < UnpackedCalls::kGroup / 4; ++k) {
        const unsigned four = codes[k] >> 2 * field & 0x03030303U;
        const unsigned flags = four & four >> 1 & 0x01010101U;
        calls[k] = four - 3 * flags;
        // The multiplication gathers the four flags into adjacent bits.
        missing |= flags * 0x01020408U >> 24 << 4 * k;
      }
      const Index at = (4 * byte + field) * to.groups + group;
      to.calls[2 * at] = {calls[0], calls[1], calls[2], calls[3]};
      to.calls[2 * at + 1] = {calls[4], calls[5], calls[6], calls[7]};
      to.missing[at] = missing;
    }
  }
};

/// A step that adds one chunk of markers' integer products to a tile.
struct AddCounts {
  const int* counts;
  Index stride;
  bool is_first;
  Matrix to;

  __device__ void operator()(int, Index cell) const {
    const Index row = cell % to.rows;
    const Index column = cell / to.rows;
    to(row, column) = counts[column * stride + row] + (is_first ? 0 : to(row, column));
  }
};

/// The arguments of correct_kernel, which adds the terms of the missing calls of `own` to its
/// products with `others`.
struct Correction {
  static constexpr int kOthersEach = 16;

  UnpackedCalls own;
  PackedPatch others;
  const double* fill;
  double* to;
  Index own_stride;
  Index other_stride;
};

/// The grid has a block for each individual of `own` and each group of others. The lanes of a warp
/// go through that individual's missing calls together, and each lane reads a word of 16 others'
/// calls. A call's two bits are masked in place and read as a subnormal double, so that its term
/// costs one mask and one multiply-add.
__global__ void __launch_bounds__(kStepThreads) correct_kernel(Correction job) {
  const int lane = threadIdx.x % kWarp;
  const Index first = (Index{blockIdx.y} * kStepThreads + threadIdx.x) * Correction::kOthersEach;
  const std::uint8_t* words = job.others.data + (first < job.others.individuals ? first / 4 : 0);
  const unsigned* missing = job.own.missing + blockIdx.x * job.own.groups;
  constexpr double kLift = 0x1p1000;  // Scales the products up, so that they are not subnormal.
  constexpr double kUnit = 0x1p74;    // Undoes kLift and the 2^-1074 of the smallest subnormal.
  double total[Correction::kOthersEach] = {};
  __shared__ double both_missing[Correction::kOthersEach][kStepThreads];
  for (auto& row : both_missing) row[threadIdx.x] = 0;
  for (int base = 0; base < job.own.groups; base += kWarp) {
    const unsigned seen = base + lane < job.own.groups ? missing[base + lane] : 0;
    for (unsigned lanes = __ballot_sync(kAllLanes, seen != 0); lanes != 0; lanes &= lanes - 1) {
      const int holder = __ffs(lanes) - 1;
      for (unsigned bits = __shfl_sync(kAllLanes, seen, holder); bits != 0; bits &= bits - 1) {
        const int marker = (base + holder) * UnpackedCalls::kGroup + __ffs(bits) - 1;
        const unsigned codes =
            *reinterpret_cast<const unsigned*>(words + marker * job.others.pitch);
        const double fill = job.fill[marker];
        const unsigned absent = codes & codes >> 1 & 0x55555555U;
        const unsigned called = codes - 3 * absent;
        const double lifted = missing_call_term(fill, 1) * kLift;
#pragma unroll
        for (int k = 0; k < Correction::kOthersEach; ++k) {
          total[k] += lifted * __hiloint2double(0, called & 3U << 2 * k);
        }
        for (unsigned left = absent; left != 0; left &= left - 1) {
          both_missing[__ffs(left) / 2][threadIdx.x] += missing_call_term(fill, Calls::kMissing);
        }
      }
    }
  }
#pragma unroll
  for (int k = 0; k < Correction::kOthersEach; ++k) {
    if (first + k >= job.others.individuals) break;
    job.to[blockIdx.x * job.own_stride + (first + k) * job.other_stride] +=
        total[k] * (kUnit / (1U << 2 * k)) + both_missing[k][threadIdx.x];
  }
}

}  // namespace cubreed::cuda
