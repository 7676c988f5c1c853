#pragma once

#include "cuda/sweep/panel.cuh"

// X d for a tile of slots, where d holds the changes of effect in one block's list of moves. Each
// half warp takes a few pairs of moves at a time, and each of its lanes a few slots. The class of
// the tile says how many slots, and where their codes are read from. The sums are the same to the
// bit for every class.
namespace cubreed::cuda {

constexpr int kHalfWarp = kWarp / 2;
constexpr int kMoveThreads = 256;
constexpr int kHalfWarps = kMoveThreads / kHalfWarp;
// A half warp takes this many pairs at once, so that their loads overlap.
constexpr int kPairs = 4;
constexpr int kRound = 2 * kHalfWarps;  // Moves in a round, in which each half warp has a pair.
constexpr int kWordSlots = 16;
constexpr int kWideTile = kHalfWarp * kWordSlots;
static_assert(kBlock % (kPairs * kRound) == 0 && kSlotMultiple % kWideTile == 0);

/// The pair of moves that a lane reads for its half warp. Four lanes read each.
struct alignas(8) MovePair {
  Move of[2];
};

/// Returns the `value` of lane 4 * `pair` + `code` of this half warp, which read that pair.
template <class T>
__device__ T from_reader(T value, int pair, int code = 0) {
  return __shfl_sync(kAllLanes, value, 4 * pair + code, kHalfWarp);
}

/// Adds a half warp's pairs to a lane's slots, whose calls are the low fields of `read(marker)`.
/// Only the first `moves` of the thread block's are real, so it skips the rounds after those.
template <class Read, int Slots>
__device__ void add_calls(const MovePair& own, int moves, const Read& read, float (&total)[Slots]) {
  unsigned words[kPairs][2] = {};
#pragma unroll
  for (int k = 0; k < 2 * kPairs; ++k) {
    const auto marker = from_reader<unsigned>(own.of[k % 2].marker, k / 2);
    if (k < 2 || k / 2 * kRound < moves) words[k / 2][k % 2] = read(marker);
  }
  const int code = threadIdx.x % 4;
  const auto change = [code](Move move) {
    return code == Calls::kMissing ? 0.0F : (static_cast<float>(code) - move.centre) * move.change;
  };
#pragma unroll
  for (int pair = 0; pair < kPairs; ++pair) {
    if (pair > 0 && pair * kRound >= moves) break;
    // Each lane holds the change for one of the 16 pairs of codes.
    const float table = from_reader(change(own.of[0]), pair, code) +
                        from_reader(change(own.of[1]), pair, threadIdx.x / 4 % 4);
    constexpr unsigned kLow = 0x33333333U;
    const unsigned(&word)[2] = words[pair];
    const unsigned both[2] = {(word[0] & kLow) | (word[1] << 2 & ~kLow),
                              (word[0] >> 2 & kLow) | (word[1] & ~kLow)};
#pragma unroll
    for (int slot = 0; slot < Slots; ++slot) {
      const int field = slot / 4;
      const unsigned lane = both[field % 2] >> (slot % 4 * 8 + field / 2 * 4);
      total[slot] += __shfl_sync(kAllLanes, table, lane, kHalfWarp);
    }
  }
}

/// A tile that reads codes straight from the panel, and only those of the markers that moved.
template <class Coding>
class WideTile {
 public:
  static constexpr int kLaneSlots = kWordSlots;

  __device__ WideTile(const Codes& codes, int /*block*/, Index tile)
      : codes_(codes), word_(tile * kHalfWarp + threadIdx.x % kHalfWarp) {}

  __device__ void add(const MovePair& own, int moves, float (&total)[kLaneSlots]) const {
    add(Coding{}, own, moves, total);
  }

 private:
  __device__ void add(Calls, const MovePair& own, int moves, float (&total)[kLaneSlots]) const {
    const auto read = [this](unsigned marker) { return __ldg(codes_.column(marker) + word_); };
    add_calls(own, moves, read, total);
  }

  __device__ void add(Dosages, const MovePair& own, int moves, float (&total)[kLaneSlots]) const {
#pragma unroll
    for (int pair = 0; pair < kPairs; ++pair) {
      if (pair * kRound >= moves) break;
      const auto broadcast = [pair](Move move) {
        return Move{from_reader(move.marker, pair), from_reader(move.change, pair),
                    from_reader(move.centre, pair)};
      };
      const Move a = broadcast(own.of[0]);
      const Move b = broadcast(own.of[1]);
      const auto change = [&](float x, float y) { return fmaf(x, a.change, y * b.change); };
#pragma unroll
      for (int slot = 0; slot < kLaneSlots; slot += 4) {
        const float4 x = codes_.centred<Dosages>(a.marker, 4 * word_ + slot / 4, a.centre);
        const float4 y = codes_.centred<Dosages>(b.marker, 4 * word_ + slot / 4, b.centre);
        total[slot] += change(x.x, y.x);
        total[slot + 1] += change(x.y, y.y);
        total[slot + 2] += change(x.z, y.z);
        total[slot + 3] += change(x.w, y.w);
      }
    }
  }

  const Codes& codes_;
  Index word_;
};

/// A tile for a job too small to fill the card. It is half as wide, and copies all the block's
/// calls to shared memory while the scan is still running.
class HeldTile {
 public:
  static constexpr int kLaneSlots = kWordSlots / 2;

  __device__ HeldTile(const Codes& codes, int block, Index tile) {
    __shared__ uint4 held[kBlock][2];
#pragma unroll
    for (int first = 0; first < kBlock; first += kMoveThreads / 2) {
      const int marker = first + threadIdx.x / 2;
      const auto* column = reinterpret_cast<const uint4*>(codes.column(block * kBlock + marker));
      held[marker][threadIdx.x % 2] = __ldg(column + 2 * tile + threadIdx.x % 2);
    }
    __syncthreads();
    words_ = reinterpret_cast<const unsigned*>(held) + threadIdx.x % kHalfWarp / 2;
  }

  __device__ void add(const MovePair& own, int moves, float (&total)[kLaneSlots]) const {
    const auto read = [this](unsigned marker) {
      return words_[marker % kBlock * (kHalfWarp / 2)] >> threadIdx.x % 2 * 4;
    };
    add_calls(own, moves, read, total);
  }

 private:
  const unsigned* words_;  // This lane's word of the block's first marker.
};

/// Adds up the half warps' subtotals. Thread i gets the total of slot i, if the tile has one.
template <int Slots>
__device__ float sum_half_warps(const float (&subtotal)[Slots]) {
  constexpr int kPadded = Slots + 4;  // So that lanes store to different banks.
  __shared__ __align__(16) float subtotals[kHalfWarps][kHalfWarp][kPadded];
  auto* own =
      reinterpret_cast<float4*>(subtotals[threadIdx.x / kHalfWarp][threadIdx.x % kHalfWarp]);
#pragma unroll
  for (int k = 0; k < Slots; k += 4)
    own[k / 4] = {subtotal[k], subtotal[k + 1], subtotal[k + 2], subtotal[k + 3]};
  __syncthreads();
  float total = 0;
  if (threadIdx.x >= kHalfWarp * Slots) return total;
#pragma unroll
  for (const auto& half : subtotals) total += half[threadIdx.x / Slots][threadIdx.x % Slots];
  return total;
}

/// One block's moves at one tile, for chain blockIdx.y. The constructor reads nothing but codes, so
/// it may run before the scan has finished.
template <class Tile>
class TileMoves {
 public:
  __device__ TileMoves(const Codes& codes, const MoveLists& lists, int block, Index tile)
      : tile_(codes, block, tile),
        first_(threadIdx.x / 4 % kPairs * kRound + threadIdx.x / kHalfWarp * 2),
        own_(address_early(lists.moves[blockIdx.y] + Index{block} * kBlock + first_)),
        count_(address_early(lists.count[blockIdx.y] + block)) {}

  /// The change to this thread's slot, if it has one. A barrier must come between two calls.
  __device__ float change() const {
    const int count = *count_;
    float subtotal[Tile::kLaneSlots] = {};
    int done = 0;
    do {
      // Loading before the count is known saves a wait. A place past the count holds an old move or
      // zeros, whose marker is safe to read.
      MovePair own = *reinterpret_cast<const MovePair*>(own_ + done);
      if (done + first_ >= count) own.of[0].change = 0;
      if (done + first_ + 1 >= count) own.of[1].change = 0;
      tile_.add(own, count - done, subtotal);
      done += kPairs * kRound;
    } while (done < count);
    return sum_half_warps(subtotal);
  }

 private:
  Tile tile_;
  int first_;
  const Move* own_;
  const int* count_;
};

/// A thread block for each tile of `slots` and each chain.
template <class Tile>
LaunchShape tile_grid(Index slots, int chains) {
  return {dim3(slots / (kHalfWarp * Tile::kLaneSlots), chains), dim3(kMoveThreads)};
}

}  // namespace cubreed::cuda
