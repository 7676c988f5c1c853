#include "cpu/runtime/kernels.h"

#ifdef __aarch64__

#include <arm_neon.h>

#include "cpu/runtime/digit_loops.h"
#include "cpu/runtime/listed_loops.h"
#include "cpu/runtime/plain_loops.h"

// The dot-product extension is either in the build's target, as on macOS, or found at run time.
#if defined(__ARM_FEATURE_DOTPROD)
#define CUBREED_DOT
#elif defined(__linux__) && !defined(__clang__)  // Older clang hides the intrinsics.
#include <sys/auxv.h>
#define CUBREED_DOT __attribute__((target("arch=armv8.2-a+dotprod")))
#endif

// The kernels of cpu/runtime/kernels.h for arm64, with and without the dot-product extension.
namespace cubreed::cpu {
namespace {

using plain::kDigits;

constexpr int kQuarters = 4;  // Vectors in a cache line.

CUBREED_INLINE int8x16_t load(const void* from) {
  return vld1q_s8(static_cast<const std::int8_t*>(from));
}

/// The calls that are 2 * shift bits up each byte.
CUBREED_INLINE int8x16_t calls_at(int8x16_t bytes, int shift) { return bytes >> 2 * shift & 3; }

CUBREED_INLINE void add_doubles(float64x2_t low, float64x2_t high, double* to) {
  vst1q_f64(to, vld1q_f64(to) + low);
  vst1q_f64(to + 2, vld1q_f64(to + 2) + high);
}

CUBREED_INLINE void add_integers(int32x4_t sums, double* to) {
  add_doubles(vcvtq_f64_s64(vmovl_s32(vget_low_s32(sums))), vcvtq_f64_s64(vmovl_high_s32(sums)),
              to);
}

/// Four words at a time, in registers. A code picks the four bytes of its float from a table.
void apply_call_moves(const std::uint8_t* strip, const Move* moves, int count, double* value) {
  const float32x4_t codes = {0, 1, 2, 0};
  const uint32x4_t first_bytes = vdupq_n_u32(0x03020100);
  uint8x16_t tables[kBlock];
  for (int k = 0; k < count; ++k) {
    const float32x4_t table = (codes - moves[k].centre) * moves[k].change;
    tables[k] = vreinterpretq_u8_f32(vsetq_lane_f32(0, table, Calls::kMissing));
  }
  for (int quarter = 0; quarter < kQuarters; ++quarter) {
    float32x4_t change[kFields] = {};
    for (int k = 0; k < count; ++k) {
      const uint32x4_t words =
          vreinterpretq_u32_s8(load(strip + moves[k].marker * kLineBytes + quarter * 16));
#pragma GCC unroll 16
      for (int field = 0; field < kFields; ++field) {
        const uint32x4_t bytes = vmlaq_n_u32(first_bytes, words >> 2 * field & 3, 0x04040404);
        change[field] += vreinterpretq_f32_u8(vqtbl1q_u8(tables[k], vreinterpretq_u8_u32(bytes)));
      }
    }
#pragma GCC unroll 16
    for (int field = 0; field < kFields; ++field) {
      add_doubles(vcvt_f64_f32(vget_low_f32(change[field])), vcvt_high_f64_f32(change[field]),
                  value + field * kWords + quarter * 4);
    }
  }
}

/// Sums products of bytes in 16-bit lanes. One strip of digits, or kMostQuads of calls, cannot
/// overflow them.
struct WideningSum {
  int16x8_t low{};
  int16x8_t high{};

  void add(int8x16_t a, int8x16_t b) {
    low = vmlal_s8(low, vget_low_s8(a), vget_low_s8(b));
    high = vmlal_high_s8(high, a, b);
  }
  /// The sums in 32-bit lanes, one for each four bytes of the inputs.
  int32x4_t words() const { return vpaddq_s32(vpaddlq_s16(low), vpaddlq_s16(high)); }
};

// In the templates below, `Sum` is WideningSum or DotSum. Those that take DotSum are called from
// flattened functions, so that they are compiled for the dot-product extension.

template <class Sum>
void multiply_calls(const StripRun& run, const float* residual, float scale, ProductSums& sums) {
  for (int strip = 0; strip < run.count; ++strip) {
    const std::uint8_t* codes = run.strips[strip].codes;
    const std::uint8_t* ahead = run.after(strip).codes;
    plain::Digits digits;
    plain::start_strip(run, strip, residual, scale, sums, digits);
    for (Index marker = run.first_marker; marker < kBlock; ++marker) {
      __builtin_prefetch(ahead + marker * kLineBytes);
      Sum by_digit[kDigits];
#pragma GCC unroll 16
      for (int at = 0; at < 4 * kQuarters; ++at) {
        const int8x16_t x = calls_at(load(codes + marker * kLineBytes + at / 4 * 16), at % 4);
#pragma GCC unroll 3
        for (int d = 0; d < kDigits; ++d)
          by_digit[d].add(x, load(&digits.of[at % 4][d][at / 4 * 4]));
      }
      sums.by_code[marker] += vaddvq_s32(by_digit[0].words() + by_digit[1].words() * 256) +
                              std::int64_t{vaddvq_s32(by_digit[2].words())} * 65536;
    }
  }
}

/// One band of rows against four columns, kColumns at a time.
template <class Sum, int kColumns>
void multiply_patch(const std::uint32_t* rows, const std::uint32_t* columns, int quads, Matrix to) {
  for (int first = 0; first < 4; first += kColumns) {
    Sum sums[kColumns * kQuarters];
    for (Index quad = 0; quad < quads; ++quad) {
#pragma GCC unroll 16
      for (int at = 0; at < kColumns * kQuarters; ++at) {
        const uint32x4_t other = vdupq_n_u32(columns[quad * kColumnBand + first + at / kQuarters]);
        sums[at].add(load(rows + quad * kRowBand + at % kQuarters * 4),
                     vreinterpretq_s8_u32(other));
      }
    }
#pragma GCC unroll 16
    for (int at = 0; at < kColumns * kQuarters; ++at) {
      add_integers(sums[at].words(), &to(at % kQuarters * 4, first + at / kQuarters));
    }
  }
}

void sum_terms(const MissingTerms* terms, const std::uint16_t* markers, int count, double* total) {
  static constexpr plain::TermPlaces<std::uint8_t, 2> kPlaces;
  for (int byte = 0; byte < Calls::bytes(kTermBand); byte += 8) {
    float64x2_t sums[16] = {};
    for (int k = 0; k < count; ++k) {
      const MissingTerms& own = terms[markers[k]];
      const int8x16x2_t table = {{load(own.by_code), load(own.by_code + 2)}};
#pragma GCC unroll 16
      for (int at = 0; at < 16; ++at) {
        const uint8x16_t places = vld1q_u8(kPlaces.of[own.codes[byte + at / 2] >> at % 2 * 4 & 15]);
        sums[at] += vreinterpretq_f64_s8(vqtbl2q_s8(table, places));
      }
    }
#pragma GCC unroll 16
    for (int at = 0; at < 16; ++at) vst1q_f64(total + 4 * byte + 2 * at, sums[at]);
  }
}

template <class Sum>
struct DigitSum {
  using Words = std::int32_t __attribute__((vector_size(16)));
  Sum sum;

  void add(const Words& calls, const Words& digits) {
    sum.add(reinterpret_cast<int8x16_t>(calls), reinterpret_cast<int8x16_t>(digits));
  }
  void add(const Words& calls, std::int32_t digits) { add(calls, Words{} + digits); }
  static void load(const void* from, Words& to) { std::memcpy(&to, from, sizeof to); }
  void add_to(Words& total) const { total += reinterpret_cast<Words>(sum.words()); }
};

#ifdef CUBREED_DOT

struct DotSum {
  int32x4_t total{};

  CUBREED_DOT void add(int8x16_t a, int8x16_t b) { total = vdotq_s32(total, a, b); }
  int32x4_t words() const { return total; }
};

CUBREED_DOT CUBREED_FLATTEN void dot_calls(const StripRun& run, const float* residual, float scale,
                                           ProductSums& sums) {
  multiply_calls<DotSum>(run, residual, scale, sums);
}

CUBREED_DOT CUBREED_FLATTEN void dot_listed_calls(const ListedRun& run, const float* residual,
                                                  float scale, ProductSums& sums) {
  plain::multiply_listed_calls<DigitSum<DotSum>>(run, residual, scale, sums);
}

CUBREED_DOT CUBREED_FLATTEN void dot_patch(const std::uint32_t* rows, const std::uint32_t* columns,
                                           int quads, Matrix to) {
  multiply_patch<DotSum, 4>(rows, columns, quads, to);
}

CUBREED_DOT CUBREED_FLATTEN void dot_markers(const CallTile& tile, const CallTile& next,
                                             DigitRows digits, std::int32_t* sums) {
  plain::sum_markers<DigitSum<DotSum>>(tile, next, digits, sums);
}

CUBREED_DOT CUBREED_FLATTEN void dot_individuals(const CallTile& tile, const CallTile& next,
                                                 DigitRows digits, std::int64_t* sums) {
  plain::sum_individuals<DigitSum<DotSum>>(tile, next, digits, sums);
}

bool has_dot_products() {
#ifdef __ARM_FEATURE_DOTPROD
  return true;
#else
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#endif
}

#endif

}  // namespace

/// The plain loops are NEON already, since every arm64 processor has it.
void add_neon(std::vector<InstructionSet>& sets) {
  InstructionSet set = sets.front();
  set.name = "neon";
  set.calls.apply_moves = apply_call_moves;
  set.calls.multiply = multiply_calls<WideningSum>;
  set.calls.multiply_listed = plain::multiply_listed_calls<DigitSum<WideningSum>>;
  set.relationships.multiply_bands = plain::by_patches<multiply_patch<WideningSum, 2>>;
  set.relationships.sum_terms = sum_terms;
  set.digits = {plain::sum_markers<DigitSum<WideningSum>>,
                plain::sum_individuals<DigitSum<WideningSum>>};
  sets.push_back(set);
#ifdef CUBREED_DOT
  if (!has_dot_products()) return;
  set.name = "neon_dot";
  set.calls.multiply = dot_calls;
  set.calls.multiply_listed = dot_listed_calls;
  set.relationships.multiply_bands = plain::by_patches<dot_patch>;
  set.digits = {dot_markers, dot_individuals};
  sets.push_back(set);
#endif
}

}  // namespace cubreed::cpu

#endif
