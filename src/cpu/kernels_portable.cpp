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

/// Two calls share each 16-bit lane. With the other pair reversed, the high byte of their product
/// is the sum of the two products that are wanted.
void multiply_bands(const std::uint32_t* rows, const std::uint32_t* columns, int quads, Matrix to) {
  std::uint16_t sums[kColumnBand][kRowBand][2] = {};
  for (int quad = 0; quad < quads; ++quad, rows += kRowBand, columns += kColumnBand) {
    std::uint16_t pairs[kRowBand][2];
    std::memcpy(pairs, rows, sizeof pairs);
    for (int k = 0; k < kColumnBand; ++k) {
      const std::uint32_t swapped =
          (columns[k] & 0x00FF00FFU) << 8 | (columns[k] >> 8 & 0x00FF00FFU);
      std::uint16_t reversed[2];
      std::memcpy(reversed, &swapped, sizeof reversed);
      for (int i = 0; i < kRowBand; ++i) {
        sums[k][i][0] += static_cast<std::uint16_t>(pairs[i][0] * reversed[0]) >> 8;
        sums[k][i][1] += static_cast<std::uint16_t>(pairs[i][1] * reversed[1]) >> 8;
      }
    }
  }
  for (int k = 0; k < kColumnBand; ++k) {
    for (int i = 0; i < kRowBand; ++i) to(i, k) += sums[k][i][0] + sums[k][i][1];
  }
}

}  // namespace

InstructionSet portable_instruction_set() {
  return {"portable",
          {apply_call_moves, plain::weigh, multiply_calls},
          {plain::apply_dosage_moves, plain::weigh, plain::multiply_dosages},
          {multiply_bands, plain::sum_terms}};
}

}  // namespace cubreed::cpu
