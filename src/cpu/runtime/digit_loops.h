#pragma once

#include <cstring>
#include <type_traits>

#include "cpu/runtime/kernels.h"

/// Inlines all that a function calls, which is then compiled for that function's instruction set.
#define CUBREED_FLATTEN __attribute__((flatten))

// The DigitKernels of cpu/runtime/kernels.h, for any instruction set. That supplies a type `Sum`:
//
// - Sum::Words is its vector of 32-bit integers.
// - add(calls, digits) multiplies their bytes, and adds up the four products in each word. `digits`
//   is a vector, or one word to repeat. A Sum must hold kStepsAtOnce of these without overflow.
// - load(from, words) reads a vector that will be used twice.
// - add_to(total) adds its sum for each word to `total`.
//
// Vectors are passed by reference, since the way to pass them by value varies with the set.
namespace cubreed::cpu::plain {

constexpr int kStepsAtOnce = 32;
constexpr int kRowsAtOnce = 5;  // Of digits. Two sums for each fill most of AVX2's registers.
constexpr int kTileQuads = kTileMarkers / 4;
constexpr int kLowFields = 0x03030303;
static_assert(kTileQuads <= kStepsAtOnce && kStepsAtOnce * 2 * 3 * 128 <= INT16_MAX);

/// Calls `job(first, rows)` for even groups of at most kRowsAtOnce among `count` rows. The type of
/// `rows` gives their number.
template <class Job>
void for_each_group(int count, const Job& job) {
  const int groups = static_cast<int>(ceil_div(count, kRowsAtOnce));
  for (int group = 0, first = 0; group < groups; ++group) {
    const int rows = (count + group) / groups;
    if (rows == 2) job(first, std::integral_constant<int, 2>());
    if (rows == 3) job(first, std::integral_constant<int, 3>());
    if (rows == 4) job(first, std::integral_constant<int, 4>());
    if (rows == 5) job(first, std::integral_constant<int, 5>());
    first += rows;
  }
}

/// Prefetches a tile a few lines at a time, in the order of their addresses.
class Lookahead {
 public:
  explicit Lookahead(const CallTile& tile) : tile_(tile) {}

  void prefetch(int lines) {
    for (; lines > 0 && marker_ < kTileMarkers; --lines) {
      __builtin_prefetch(tile_.columns[marker_] + line_ * kLineBytes, 0, 2);
      if (++line_ < tile_.lines) continue;
      line_ = 0;
      ++marker_;
    }
  }

 private:
  const CallTile& tile_;
  int marker_ = 0;
  int line_ = 0;
};

/// One line of a tile, in which each word has a byte from each of four consecutive markers. Word w
/// of `of[quad][b]` comes from byte b of their words w.
struct alignas(64) MixedLine {
  std::int32_t of[kTileQuads][4][kWords];
};

/// Swaps the upper `Bits` of every 2 * Bits in `a` with the lower in `b`.
template <int Bits, class Words>
void swap_parts(Words& a, Words& b) {
  const Words difference = ((a >> Bits) ^ b) & (Bits == 16 ? 0xFFFF : 0x00FF00FF);
  a ^= difference << Bits;
  b ^= difference;
}

template <class Words>
void mix_line(const CallTile& tile, int line, MixedLine& mixed) {
  for (int quad = 0; quad < kTileQuads; ++quad) {
    for (int word = 0; word < kWords; word += sizeof(Words) / 4) {
      Words of[4];
#pragma GCC unroll 4
      for (int k = 0; k < 4; ++k) {
        Words own;
        std::memcpy(&own, tile.columns[4 * quad + k] + line * kLineBytes + 4 * word, sizeof own);
        of[k] = own;
      }
      swap_parts<16>(of[0], of[2]);
      swap_parts<16>(of[1], of[3]);
      swap_parts<8>(of[0], of[1]);
      swap_parts<8>(of[2], of[3]);
#pragma GCC unroll 4
      for (int k = 0; k < 4; ++k) {
        const Words own = of[k];
        std::memcpy(&mixed.of[quad][k][word], &own, sizeof own);
      }
    }
  }
}

/// Multiplies fields `Field` and `Field` + 1 of one vector in each quad of a MixedLine.
template <class Sum, int Rows, int Field>
void sum_fields(const std::int32_t* mixed, DigitRows digits, std::int32_t* sums) {
  using Words = typename Sum::Words;
  Sum sum[Rows][2];
  for (int quad = 0; quad < kTileQuads; ++quad) {
    Words codes;
    std::memcpy(&codes, mixed + quad * 4 * kWords, sizeof codes);
    const Words calls[2] = {codes >> 2 * Field & kLowFields, codes >> (2 * Field + 2) & kLowFields};
#pragma GCC unroll 8
    for (int row = 0; row < Rows; ++row) {
      std::int32_t four = 0;
      std::memcpy(&four, digits.first + row * digits.stride + 4 * quad, sizeof four);
      sum[row][0].add(calls[0], four);
      sum[row][1].add(calls[1], four);
    }
  }
#pragma GCC unroll 16
  for (int k = 0; k < 2 * Rows; ++k) {
    std::int32_t* place = sums + k / 2 * kLineCalls + (Field + k % 2) * kWords;
    Words total;
    std::memcpy(&total, place, sizeof total);
    sum[k / 2][k % 2].add_to(total);
    std::memcpy(place, &total, sizeof total);
  }
}

template <class Sum>
void sum_markers(const CallTile& tile, const CallTile& next, DigitRows digits, std::int32_t* sums) {
  constexpr int kLanes = sizeof(typename Sum::Words) / 4;
  constexpr int kPrefetches = kTileMarkers * kLanes / (2 * 4 * kWords);
  Lookahead lookahead(next);
  MixedLine mixed;
  for (int line = 0; line < tile.lines; ++line) {
    mix_line<typename Sum::Words>(tile, line, mixed);
    for_each_group(digits.count, [&](int first, auto rows) {
      constexpr int kRows = decltype(rows)::value;
      const DigitRows own{digits.first + first * digits.stride, digits.stride, kRows};
      for (int at = 0; at < 4 * kWords; at += kLanes) {
        const std::int32_t* words = &mixed.of[0][at / kWords][at % kWords];
        std::int32_t* to = sums + (line * digits.count + first) * kLineCalls +
                           at / kWords * 4 * kWords + at % kWords;
        lookahead.prefetch(kPrefetches);
        sum_fields<Sum, kRows, 0>(words, own, to);
        lookahead.prefetch(kPrefetches);
        sum_fields<Sum, kRows, 2>(words, own, to);
      }
    });
  }
}

/// Multiplies some `bytes` of two markers' columns, so that each load of digits serves both.
template <class Sum, int Rows>
void sum_bytes(const std::uint8_t* const* columns, Range bytes, DigitRows digits,
               typename Sum::Words (&totals)[Rows][2]) {
  using Words = typename Sum::Words;
  Sum sum[Rows][2];
  for (Index byte = bytes.first; byte < bytes.last; byte += sizeof(Words)) {
    const std::int8_t* first = digits.first + byte + 3 * (byte & -kLineBytes);
#pragma GCC unroll 4
    for (int field = 0; field < 4; ++field) {
      Words calls[2];
#pragma GCC unroll 2
      for (int k = 0; k < 2; ++k) {
        Words codes;
        std::memcpy(&codes, columns[k] + byte, sizeof codes);
        calls[k] = codes >> 2 * field & kLowFields;
      }
#pragma GCC unroll 8
      for (int row = 0; row < Rows; ++row) {
        Words own;
        Sum::load(first + row * digits.stride + field * kLineBytes, own);
        sum[row][0].add(calls[0], own);
        sum[row][1].add(calls[1], own);
      }
    }
  }
#pragma GCC unroll 16
  for (int k = 0; k < 2 * Rows; ++k) sum[k / 2][k % 2].add_to(totals[k / 2][k % 2]);
}

template <class Sum>
void sum_individuals(const CallTile& tile, const CallTile& next, DigitRows digits,
                     std::int64_t* sums) {
  using Words = typename Sum::Words;
  constexpr int kBytesAtOnce = kStepsAtOnce / 4 * sizeof(Words);
  const Range bytes{0, Index{tile.lines} * kLineBytes};
  Lookahead lookahead(next);
  for_each_group(digits.count, [&](int first, auto rows) {
    constexpr int kRows = decltype(rows)::value;
    const DigitRows own{digits.first + first * digits.stride, digits.stride, kRows};
    for (int marker = 0; marker < kTileMarkers; marker += 2) {
      Words totals[kRows][2] = {};
      for (Index piece = 0; piece * kBytesAtOnce < bytes.last; ++piece) {
        lookahead.prefetch(2 * kBytesAtOnce / kLineBytes);
        sum_bytes<Sum>(tile.columns + marker, bytes.piece(piece, kBytesAtOnce), own, totals);
      }
#pragma GCC unroll 16
      for (int k = 0; k < 2 * kRows; ++k) {
        std::int32_t lanes[sizeof(Words) / 4];
        std::memcpy(lanes, &totals[k / 2][k % 2], sizeof lanes);
        std::int32_t total = 0;
        for (const std::int32_t lane : lanes) total += lane;
        sums[(first + k / 2) * kTileMarkers + marker + k % 2] += total;
      }
    }
  });
}

}  // namespace cubreed::cpu::plain
