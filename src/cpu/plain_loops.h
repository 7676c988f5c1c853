#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "cpu/kernels.h"

// Loops of fixed length that compilers vectorise well. They are always inlined, so each instruction
// set gets its own build of them.
#define CUBREED_INLINE inline __attribute__((always_inline))

namespace cubreed::cpu::plain {

CUBREED_INLINE float weigh(const double* __restrict target, const double* __restrict weight,
                           const double* __restrict value, float* __restrict residual) {
  // Floats without their sign sort as integers do, and an integer maximum vectorises.
  std::int32_t largest = 0;
  for (int i = 0; i < kStrip; ++i) {
    const auto rest = static_cast<float>(target[i] - weight[i] * value[i]);
    std::int32_t bits = 0;
    std::memcpy(&bits, &rest, sizeof bits);
    largest = std::max(largest, bits & 0x7FFFFFFF);
    residual[i] = rest;
  }
  float peak = 0;
  std::memcpy(&peak, &largest, sizeof peak);
  return peak;
}

/// Rounds one strip's scaled residuals into `whole`, and adds them to `missing` and `all`.
CUBREED_INLINE void round_strip(const StripRun& run, int strip, const float* __restrict residual,
                                float scale, std::int32_t* __restrict whole, ProductSums& sums) {
  for (int half = 0; half < kStrip; half += kStrip / 2) {  // A whole strip could overflow `all`.
    std::int32_t all = 0;
    for (int i = 0; i < kStrip / 2; ++i) {
      const float scaled = residual[strip * kStrip + half + i] * scale;
      whole[half + i] = static_cast<std::int32_t>(scaled + std::copysign(0.5F, scaled));
      all += whole[half + i];
    }
    sums.all += all;
  }
  const std::uint16_t* end = run.missing + run.missing_start[strip + 1];
#pragma GCC unroll 4
  for (const std::uint16_t* call = run.missing + run.missing_start[strip]; call < end; ++call) {
    sums.missing[*call % kBlock] += whole[*call / kBlock];
  }
}

/// What a move adds for each code.
CUBREED_INLINE std::array<float, 4> move_table(const Move& move) {
  return {(0 - move.centre) * move.step, (1 - move.centre) * move.step,
          (2 - move.centre) * move.step, 0};
}

CUBREED_INLINE float centred_dosage(const std::uint8_t* column, int slot, float centre) {
  std::uint16_t code = 0;
  std::memcpy(&code, column + 2 * Index{slot}, sizeof code);
  const auto called = static_cast<float>(code != Dosages::kMissing);
  return (static_cast<float>(code) - centre) * called;
}

CUBREED_INLINE void apply_dosage_moves(const std::uint8_t* strip, const Move* moves, int count,
                                       double* value) {
  float change[kStrip] = {};
  for (int k = 0; k < count; ++k) {
    const Move move = moves[k];
    const std::uint8_t* column = strip + move.marker * Dosages::bytes(kStrip);
    for (int i = 0; i < kStrip; ++i)
      change[i] += centred_dosage(column, i, move.centre) * move.step;
  }
  for (int i = 0; i < kStrip; ++i) value[i] += change[i];
}

CUBREED_INLINE void multiply_dosages(const StripRun& run, const float* residual, float scale,
                                     ProductSums& sums) {
  constexpr int kLanes = 32;
  for (Index strip = 0; strip < run.strips; ++strip, residual += kStrip) {
    for (int marker = run.first_marker; marker < kBlock; ++marker) {
      const std::uint8_t* column = run.codes + (strip * kBlock + marker) * Dosages::bytes(kStrip);
      const auto centre = static_cast<float>(run.centre[marker]);
      float lanes[kLanes] = {};
#pragma GCC unroll 16
      for (int i = 0; i < kStrip; i += kLanes) {
        for (int l = 0; l < kLanes; ++l) {
          lanes[l] += centred_dosage(column, i + l, centre) * residual[i + l];
        }
      }
      for (int l = 0; l < 16; ++l) lanes[l] += lanes[l + 16];
      for (int l = 0; l < 8; ++l) lanes[l] += lanes[l + 8];
      for (int l = 0; l < 4; ++l) lanes[l] += lanes[l + 4];
      const float total = (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]);
      sums.by_code[marker] += static_cast<std::int64_t>(total * scale);
    }
  }
}

CUBREED_INLINE MissingTerms sum_terms(const MissingTerms* terms, const std::uint16_t* markers,
                                      int count) {
  MissingTerms total{};
  for (int k = 0; k < count; ++k) {
#pragma GCC unroll 16
    for (int i = 0; i < kRowBand; ++i) total.with[i] += terms[markers[k]].with[i];
  }
  return total;
}

}  // namespace cubreed::cpu::plain
