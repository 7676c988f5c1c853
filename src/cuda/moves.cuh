#pragma once

#include "cuda/panel.cuh"

// What a block's moves do to the genetic values of a tile of slots. Half a warp takes two moves at
// a time, and each of its lanes 16 slots.
namespace cubreed::cuda {

constexpr int kLaneSlots = 16;
constexpr int kHalfWarp = kWarp / 2;
constexpr int kTile = kHalfWarp * kLaneSlots;  // Slots, and the threads that work on them.
constexpr int kHalfWarps = kTile / kHalfWarp;
static_assert(kSlotMultiple % kTile == 0);

/// Two moves at one lane's slots, which are the `word`-th 16 of the panel.
template <class Coding>
class MovePair;

template <>
class MovePair<Calls> {
 public:
  __device__ void load(const Codes& codes, const Move (&moves)[2], Index word) {
    // Each lane holds the change for one of the 16 pairs of codes.
    const auto change = [](Move move, unsigned code) {
      return code == Calls::kMissing ? 0.0F : (static_cast<float>(code) - move.centre) * move.step;
    };
    change_ = change(moves[0], threadIdx.x % 4) + change(moves[1], threadIdx.x / 4 % 4);
    for (int k = 0; k < 2; ++k) word_[k] = codes.column(moves[k].marker)[word];
  }

  __device__ void add_to(float (&total)[kLaneSlots]) const {
    constexpr unsigned kLow = 0x33333333U;
    const unsigned pairs[2] = {(word_[0] & kLow) | (word_[1] << 2 & ~kLow),
                               (word_[0] >> 2 & kLow) | (word_[1] & ~kLow)};
#pragma unroll
    for (int slot = 0; slot < kLaneSlots; ++slot) {
      const int field = slot / 4;
      const unsigned lane = pairs[field % 2] >> (slot % 4 * 8 + field / 2 * 4);
      total[slot] += __shfl_sync(kAllLanes, change_, lane, kHalfWarp);
    }
  }

 private:
  unsigned word_[2];
  float change_;
};

template <>
class MovePair<Dosages> {
 public:
  __device__ void load(const Codes& codes, const Move (&moves)[2], Index word) {
#pragma unroll
    for (int quad = 0; quad < 4; ++quad) {
      const auto at = [&](Move move) {
        return codes.centred<Dosages>(move.marker, 4 * word + quad, move.centre);
      };
      const float4 x = at(moves[0]);
      const float4 y = at(moves[1]);
      change_[4 * quad] = x.x * moves[0].step + y.x * moves[1].step;
      change_[4 * quad + 1] = x.y * moves[0].step + y.y * moves[1].step;
      change_[4 * quad + 2] = x.z * moves[0].step + y.z * moves[1].step;
      change_[4 * quad + 3] = x.w * moves[0].step + y.w * moves[1].step;
    }
  }

  __device__ void add_to(float (&total)[kLaneSlots]) const {
#pragma unroll
    for (int slot = 0; slot < kLaneSlots; ++slot) total[slot] += change_[slot];
  }

 private:
  float change_[kLaneSlots];
};

/// Sums each slot's parts over the half warps, and gives each thread one slot's.
__device__ inline float sum_half_warps(const float (&part)[kLaneSlots]) {
  constexpr int kPadded = kLaneSlots + 4;  // So that lanes store to different banks.
  __shared__ __align__(16) float parts[kHalfWarps][kHalfWarp][kPadded];
  auto* own = reinterpret_cast<float4*>(parts[threadIdx.x / kHalfWarp][threadIdx.x % kHalfWarp]);
#pragma unroll
  for (int k = 0; k < kLaneSlots; k += 4) {
    own[k / 4] = {part[k], part[k + 1], part[k + 2], part[k + 3]};
  }
  __syncthreads();
  float total = 0;
#pragma unroll
  for (const auto& half : parts) total += half[threadIdx.x / kLaneSlots][threadIdx.x % kLaneSlots];
  __syncthreads();
  return total;
}

/// The change to this thread's slot of the tile, for the chain that is the grid's second side.
template <class Coding>
__device__ float tile_change(const Codes& codes, const MoveLists& lists, int block, Index tile) {
  constexpr int kAtOnce = 4;  // Pairs, so that their loads are in flight together.
  constexpr int kRound = 2 * kHalfWarps;
  static_assert(kBlock % (kAtOnce * kRound) == 0);
  const Move* list = lists.moves[blockIdx.y] + Index{block} * kBlock;
  const int count = lists.count[blockIdx.y][block];
  float part[kLaneSlots] = {};
  int first = 0;
  do {
    MovePair<Coding> pairs[kAtOnce];
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k) {
      // The loads do not wait for the count. A place past it holds an earlier move, or zeros.
      const int at = first + k * kRound + threadIdx.x / kHalfWarp * 2;
      Move moves[2] = {list[at], list[at + 1]};
      if (at >= count) moves[0].step = 0;
      if (at + 1 >= count) moves[1].step = 0;
      pairs[k].load(codes, moves, tile * kHalfWarp + threadIdx.x % kHalfWarp);
    }
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k) pairs[k].add_to(part);
    first += kAtOnce * kRound;
  } while (first < count);
  return sum_half_warps(part);
}

}  // namespace cubreed::cuda
