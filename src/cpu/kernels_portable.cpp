#include "cpu/kernels.h"
#include "cpu/plain_loops.h"

namespace cubreed::cpu {
namespace {

constexpr int kTiles = kStrip / kTileSlots;

void apply_call_moves(const std::uint8_t* strip, const Move* moves, int count, double* value) {
  float change[kStrip] = {};
  for (int k = 0; k < count; ++k) {
    const std::array<float, 4> table = plain::move_table(moves[k]);
    const std::uint8_t* column = strip + moves[k].marker * Calls::bytes(kStrip);
    for (int tile = 0; tile < kTiles; ++tile) {
      for (int byte = 0; byte < kTileBytes; ++byte) {
        const unsigned codes = column[tile * kTileBytes + byte];
#pragma GCC unroll 4
        for (int field = 0; field < 4; ++field) {
          change[tile * kTileSlots + field * kTileBytes + byte] += table[codes >> 2 * field & 3U];
        }
      }
    }
  }
  for (int i = 0; i < kStrip; ++i) value[i] += change[i];
}

void unpack_column(const std::uint8_t* __restrict column, std::int16_t* __restrict code) {
  for (int tile = 0; tile < kTiles; ++tile) {
#pragma GCC unroll 4
    for (int field = 0; field < 4; ++field) {
      for (int byte = 0; byte < kTileBytes; ++byte) {
        code[tile * kTileSlots + field * kTileBytes + byte] =
            static_cast<std::int16_t>(column[tile * kTileBytes + byte] >> 2 * field & 3);
      }
    }
  }
}

/// Residuals are cut into two 16-bit digits, whose dot products every vector unit has.
void multiply_calls(const StripRun& run, const float* residual, float scale, ProductSums& sums) {
  constexpr int kBase = 4096;
  for (int strip = 0; strip < run.strips; ++strip) {
    std::int32_t whole[kStrip];
    std::int16_t low[kStrip];
    std::int16_t high[kStrip];
    plain::round_strip(run, strip, residual, scale, whole, sums);
    for (int i = 0; i < kStrip; ++i) {
      low[i] = static_cast<std::int16_t>(whole[i] % kBase);
      high[i] = static_cast<std::int16_t>(whole[i] / kBase);
    }
    for (int marker = run.first_marker; marker < kBlock; ++marker) {
      std::int16_t code[kStrip];
      unpack_column(run.codes + (strip * kBlock + marker) * Calls::bytes(kStrip), code);
      std::int32_t by_low = 0;
      std::int32_t by_high = 0;
      for (int i = 0; i < kStrip; ++i) {
        by_low += code[i] * low[i];
        by_high += code[i] * high[i];
      }
      sums.by_code[marker] += by_low + std::int64_t{by_high} * kBase;
    }
  }
}

}  // namespace

InstructionSet portable_instruction_set() {
  return {"portable",
          {apply_call_moves, plain::weigh, multiply_calls},
          {plain::apply_dosage_moves, plain::weigh, plain::multiply_dosages}};
}

}  // namespace cubreed::cpu
