#pragma once

#include "core/linalg/product_engine.h"
#include "cuda/products/products.cuh"

// What surrounds the int8 product of hard calls.
namespace cubreed::cuda {

/// An individual after an individual, with markers in groups of 32: a byte for each call (zero if
/// it is missing), and a word of bits that say which are missing. Padding is zero.
struct UnpackedCalls {
  static constexpr int kGroup = 32;

  uint4* calls;
  unsigned* missing;
  Index individuals;  // Padded to a multiple of 16.
  Index groups;
};

/// Runs over groups, then individuals. Neighbouring individuals find their bytes in the cache.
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
        missing |= flags * 0x01020408U >> 24 << 4 * k;  // The product gathers the four flags.
      }
      const Index at = (4 * byte + field) * to.groups + group;
      to.calls[2 * at] = {calls[0], calls[1], calls[2], calls[3]};
      to.calls[2 * at + 1] = {calls[4], calls[5], calls[6], calls[7]};
      to.missing[at] = missing;
    }
  }
};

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

/// What the missing calls of `own` add to its products with `others`.
struct Correction {
  static constexpr int kOthersEach = 16;

  UnpackedCalls own;
  PackedPatch others;
  const double* fill;
  double* to;
  Index own_step;
  Index other_step;
};

/// The grid is own individuals by groups of others. A warp walks one individual's missing calls
/// together, and each thread has a word of the others' calls. A call's two bits, where they lie in
/// that word, are read as a subnormal double, so its term takes one mask and one multiply-add.
__global__ void __launch_bounds__(kStepThreads) correct_kernel(Correction job) {
  const int lane = threadIdx.x % kWarp;
  const Index first = (Index{blockIdx.y} * kStepThreads + threadIdx.x) * Correction::kOthersEach;
  const std::uint8_t* words = job.others.data + (first < job.others.individuals ? first / 4 : 0);
  const unsigned* missing = job.own.missing + blockIdx.x * job.own.groups;
  constexpr double kLift = 0x1p1000;  // Keeps the products normal.
  constexpr double kUnit = 0x1p74;    // Undoes that, and the least subnormal's 2^-1074.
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
    job.to[blockIdx.x * job.own_step + (first + k) * job.other_step] +=
        total[k] * (kUnit / (1U << 2 * k)) + both_missing[k][threadIdx.x];
  }
}

}  // namespace cubreed::cuda
