#include "cpu/runtime/digit_loops.h"
#include "cpu/runtime/kernels.h"
#include "cpu/runtime/listed_loops.h"
#include "cpu/runtime/pattern_loops.h"
#include "cpu/runtime/plain_loops.h"

// The kernels of cpu/runtime/kernels.h in plain C++, for any processor.
namespace cubreed::cpu {
namespace {

void apply_call_moves(const std::uint8_t* strip, const Move* moves, int count, double* value) {
  float change[kStrip] = {};
  for (int k = 0; k < count; ++k) {
    const Move move = moves[k];
    std::int32_t words[kWords];
    std::memcpy(words, strip + moves[k].marker * kLineBytes, sizeof words);
    for (int field = 0; field < kFields; ++field) {
      for (int w = 0; w < kWords; ++w) {
        const std::int32_t code = words[w] >> 2 * field & 3;
        const auto called = static_cast<float>(code != Calls::kMissing);
        change[field * kWords + w] +=
            (static_cast<float>(code) - move.centre) * move.change * called;
      }
    }
  }
  for (int i = 0; i < kStrip; ++i) value[i] += change[i];
}

/// Where unpack_column() puts a slot's call. It takes each word as two halves of eight fields.
constexpr int unpacked_place(int slot) {
  const int field = slot / kWords;
  return field % 8 * 2 * kWords + slot % kWords * 2 + field / 8;
}

void unpack_column(const std::uint8_t* __restrict column, std::int16_t* __restrict code) {
  std::uint16_t halves[2 * kWords];
  std::memcpy(halves, column, sizeof halves);
#pragma GCC unroll 8
  for (int field = 0; field < 8; ++field) {
    for (int i = 0; i < 2 * kWords; ++i) {
      code[field * 2 * kWords + i] = static_cast<std::int16_t>(halves[i] >> 2 * field & 3);
    }
  }
}

/// Residuals are cut into two 16-bit digits, since every vector unit can multiply and add those.
void multiply_calls(const StripRun& run, const float* residual, float scale, ProductSums& sums) {
  constexpr int kBase = 4096;
  for (int strip = 0; strip < run.count; ++strip) {
    std::int32_t whole[kStrip];
    std::int16_t low[kStrip];
    std::int16_t high[kStrip];
    plain::round_strip(run, strip, residual, scale, whole, sums);
    plain::SingleSums(run.strips[strip], whole, sums).add_rest();
    for (int i = 0; i < kStrip; ++i) {
      low[unpacked_place(i)] = static_cast<std::int16_t>(whole[i] % kBase);
      high[unpacked_place(i)] = static_cast<std::int16_t>(whole[i] / kBase);
    }
    for (int marker = run.first_marker; marker < kBlock; ++marker) {
      std::int16_t code[kStrip];
      unpack_column(run.strips[strip].codes + marker * kLineBytes, code);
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

/// Each 16-bit lane holds two calls. If the other individual's two are swapped, the high byte of
/// the lanes' product is the sum of the two products of calls.
void multiply_patch(const std::uint32_t* rows, const std::uint32_t* columns, int quads, Matrix to) {
  std::uint16_t sums[4][kRowBand][2] = {};
  for (int quad = 0; quad < quads; ++quad, rows += kRowBand, columns += kColumnBand) {
    std::uint16_t pairs[kRowBand][2];
    std::memcpy(pairs, rows, sizeof pairs);
    for (int k = 0; k < 4; ++k) {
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
  for (int k = 0; k < 4; ++k) {
    for (int i = 0; i < kRowBand; ++i) to(i, k) += sums[k][i][0] + sums[k][i][1];
  }
}

void sum_terms(const MissingTerms* terms, const std::uint16_t* markers, int count, double* total) {
  for (int byte = 0; byte < Calls::bytes(kTermBand); byte += 2) {
    double sums[8] = {};
    for (int k = 0; k < count; ++k) {
      const MissingTerms& own = terms[markers[k]];
#pragma GCC unroll 8
      for (int i = 0; i < 8; ++i) sums[i] += own.by_code[Calls::get(own.codes + byte, i)];
    }
    std::copy_n(sums, 8, total + 4 * byte);
  }
}

void add_patterns(const PatternGroup& group, const BandValues* band, Range others,
                  BandValues* table, BandValues* sums) {
  using Doubles = double __attribute__((vector_size(16)));
  plain::PatternLoops<Doubles>::add(group, band, others, table, sums);
}

/// Multiplies the low and the high bytes of 16-bit lanes apart.
struct DigitSum {
  using Words = std::int32_t __attribute__((vector_size(16)));
  using Shorts = std::int16_t __attribute__((vector_size(16)));
  Shorts pairs{};

  void add(const Words& calls, const Words& digits) {
    const auto x = reinterpret_cast<Shorts>(calls);
    const auto y = reinterpret_cast<Shorts>(digits);
    pairs += (x & 3) * (y << 8 >> 8) + (x >> 8) * (y >> 8);
  }
  void add(const Words& calls, std::int32_t digits) { add(calls, Words{} + digits); }
  static void load(const void* from, Words& to) { std::memcpy(&to, from, sizeof to); }
  void add_to(Words& total) const {
    const auto both = reinterpret_cast<Words>(pairs);
    total += (both << 16 >> 16) + (both >> 16);
  }
};

}  // namespace

void add_portable(std::vector<InstructionSet>& sets) {
  sets.push_back(
      {"portable",
       {apply_call_moves, plain::weigh, multiply_calls, plain::multiply_listed_calls<DigitSum>,
        plain::correct},
       {plain::apply_dosage_moves, plain::weigh, plain::multiply_dosages,
        plain::multiply_listed_dosages, plain::correct},
       {plain::by_patches<multiply_patch>, sum_terms, plain::multiply_mirrored, add_patterns},
       {plain::sum_markers<DigitSum>, plain::sum_individuals<DigitSum>}});
}

std::vector<InstructionSet> usable_instruction_sets() {
  std::vector<InstructionSet> sets;
  add_portable(sets);
#if defined(CUBREED_X86)
  add_avx2(sets);
  add_avx512(sets);
#elif defined(__aarch64__)
  add_neon(sets);
#endif
#ifdef CUBREED_AMX
  add_amx(sets);
#endif
  return sets;
}

}  // namespace cubreed::cpu
