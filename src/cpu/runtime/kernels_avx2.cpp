#include "cpu/runtime/kernels.h"

#ifdef CUBREED_X86

#include <immintrin.h>

#include "cpu/runtime/digit_loops.h"
#include "cpu/runtime/listed_loops.h"
#include "cpu/runtime/pattern_loops.h"
#include "cpu/runtime/plain_loops.h"

#define CUBREED_AVX2 __attribute__((target("avx2")))

// The kernels of cpu/runtime/kernels.h for x86 processors with AVX2.
namespace cubreed::cpu {
namespace {

using plain::kDigits;

/// Sums are kept in their own type: as __m256i, the compiler holds two copies of each, and spills.
using Shorts = std::int16_t __attribute__((vector_size(32)));

CUBREED_AVX2 CUBREED_INLINE void add_products(__m256i calls, __m256i bytes, Shorts& sum) {
  sum += reinterpret_cast<Shorts>(_mm256_maddubs_epi16(calls, bytes));
  asm("" : "+x"(sum));  // Stops the compiler from regrouping the sums, which spills them too.
}

/// Adds neighbouring lanes, each times `factor`, in 32 bits.
CUBREED_AVX2 CUBREED_INLINE __m256i widen(Shorts sums, std::int16_t factor) {
  return _mm256_madd_epi16(reinterpret_cast<__m256i>(sums), _mm256_set1_epi16(factor));
}

CUBREED_AVX2 CUBREED_INLINE __m256i load(const void* from) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(from));
}

CUBREED_AVX2 CUBREED_INLINE void add_floats(__m256 change, double* value) {
  const __m256d low = _mm256_cvtps_pd(_mm256_castps256_ps128(change));
  const __m256d high = _mm256_cvtps_pd(_mm256_extractf128_ps(change, 1));
  _mm256_storeu_pd(value, _mm256_add_pd(_mm256_loadu_pd(value), low));
  _mm256_storeu_pd(value + 4, _mm256_add_pd(_mm256_loadu_pd(value + 4), high));
}

/// It sums a quarter of a strip at a time, in registers. Each move has a table of its change for
/// each code, which the permute looks up by the low two bits of a lane.
CUBREED_AVX2 void apply_call_moves(const std::uint8_t* strip, const Move* moves, int count,
                                   double* value) {
  const __m256 codes = _mm256_setr_ps(0, 1, 2, 0, 0, 1, 2, 0);
  __m256 tables[kBlock];
  for (int k = 0; k < count; ++k) {
    const __m256 table = (codes - moves[k].centre) * moves[k].change;
    tables[k] = _mm256_blend_ps(table, _mm256_setzero_ps(), 0x88);
  }
#pragma GCC unroll 4
  for (int quarter = 0; quarter < 4; ++quarter) {
    const int first_word = quarter % 2 * 8;
    const int first_field = quarter / 2 * 8;
    __m256 change[8] = {};
    for (int k = 0; k < count; ++k) {
      const __m256i words = load(strip + moves[k].marker * kLineBytes + 4 * first_word);
#pragma GCC unroll 8
      for (int at = 0; at < 8; ++at) {
        const __m256i field = _mm256_srli_epi32(words, 2 * (first_field + at));
        change[at] += _mm256_permutevar_ps(tables[k], field);
      }
    }
#pragma GCC unroll 8
    for (int at = 0; at < 8; ++at) {
      add_floats(change[at], value + (first_field + at) * kWords + first_word);
    }
  }
}

/// One marker's 32-bit sums: the first two digits together, and the third.
struct WideSums {
  __m256i low;
  __m256i high;
};

/// Multiplies two markers at once, so that each load of the digits serves both. A 16-bit lane
/// gathers 16 products of at most 3 * 128, so it cannot overflow.
CUBREED_AVX2 CUBREED_INLINE void multiply_pair(const std::uint8_t* columns,
                                               const plain::Digits& digits, WideSums* wide) {
  const __m256i mask = _mm256_set1_epi8(3);
  Shorts narrow[2][kDigits] = {};
#pragma GCC unroll 2
  for (int half = 0; half < 2; ++half) {
    const __m256i codes[2] = {load(columns + half * 32), load(columns + kLineBytes + half * 32)};
#pragma GCC unroll 8
    for (int at = 0; at < 8; ++at) {
      const int shift = at / 2;
      const __m256i x = _mm256_and_si256(_mm256_srli_epi16(codes[at % 2], 2 * shift), mask);
#pragma GCC unroll 3
      for (int d = 0; d < kDigits; ++d) {
        add_products(x, load(&digits.of[shift][d][half * 8]), narrow[at % 2][d]);
      }
    }
  }
#pragma GCC unroll 2
  for (int k = 0; k < 2; ++k) {
    const __m256i low = _mm256_add_epi32(widen(narrow[k][0], 1), widen(narrow[k][1], 256));
    wide[k].low = _mm256_add_epi32(wide[k].low, low);
    wide[k].high = _mm256_add_epi32(wide[k].high, widen(narrow[k][2], 1));
  }
}

CUBREED_AVX2 CUBREED_INLINE std::int64_t total(const WideSums& wide) {
  const __m256i pairs = _mm256_hadd_epi32(wide.low, wide.high);
  const __m128i fours =
      _mm_add_epi32(_mm256_castsi256_si128(pairs), _mm256_extracti128_si256(pairs, 1));
  const __m128i both = _mm_hadd_epi32(fours, fours);
  return _mm_cvtsi128_si32(both) + std::int64_t{_mm_extract_epi32(both, 1)} * 65536;
}

CUBREED_AVX2 void multiply_calls(const StripRun& run, const float* residual, float scale,
                                 ProductSums& sums) {
  static_assert(Index{kLongestRun} * kStrip * 3 * 128 * 257 <= INT32_MAX);
  const int first = run.first_marker / 2 * 2;
  WideSums wide[kBlock] = {};
  for (int strip = 0; strip < run.count; ++strip) {
    const std::uint8_t* codes = run.strips[strip].codes;
    const std::uint8_t* ahead = run.after(strip).codes;
    alignas(64) std::int32_t whole[kStrip];
    plain::Digits digits;
    plain::round_strip(run, strip, residual, scale, whole, sums);
    plain::cut_digits(whole, digits);
    plain::SingleSums singles(run.strips[strip], whole, sums);
    for (Index marker = first; marker < kBlock; marker += 2) {
      __builtin_prefetch(ahead + marker * kLineBytes);
      __builtin_prefetch(ahead + (marker + 1) * kLineBytes);
      multiply_pair(codes + marker * kLineBytes, digits, wide + marker);
      singles.add_some();
    }
    singles.add_rest();
  }
  for (int marker = first; marker < kBlock; ++marker) sums.by_code[marker] += total(wide[marker]);
}

CUBREED_AVX2 float weigh(const double* __restrict target, const double* __restrict weight,
                         const double* __restrict value, float* __restrict residual) {
  return plain::weigh(target, weight, value, residual);
}

CUBREED_AVX2 void correct(float* __restrict rhs, const float* __restrict row, Range markers,
                          float change) {
  plain::correct(rhs, row, markers, change);
}

CUBREED_AVX2 void apply_dosage_moves(const std::uint8_t* strip, const Move* moves, int count,
                                     double* value) {
  plain::apply_dosage_moves(strip, moves, count, value);
}

CUBREED_AVX2 void multiply_dosages(const StripRun& run, const float* residual, float scale,
                                   ProductSums& sums) {
  plain::multiply_dosages(run, residual, scale, sums);
}

CUBREED_AVX2 CUBREED_INLINE void add_integers(Shorts pairs, double* to) {
  const __m256i sums = widen(pairs, 1);
  const __m256d low = _mm256_cvtepi32_pd(_mm256_castsi256_si128(sums));
  const __m256d high = _mm256_cvtepi32_pd(_mm256_extracti128_si256(sums, 1));
  _mm256_storeu_pd(to, _mm256_add_pd(_mm256_loadu_pd(to), low));
  _mm256_storeu_pd(to + 4, _mm256_add_pd(_mm256_loadu_pd(to + 4), high));
}

/// One band of rows against four columns.
CUBREED_AVX2 void multiply_patch(const std::uint32_t* rows, const std::uint32_t* columns, int quads,
                                 Matrix to) {
  static_assert(kRowBand == 16 && kMostQuads * 8 <= INT16_MAX);
  Shorts sums[4][2] = {};
#pragma GCC unroll 2
  for (int quad = 0; quad < quads; ++quad, rows += kRowBand, columns += kColumnBand) {
    const __m256i calls[2] = {load(rows), load(rows + 8)};
#pragma GCC unroll 8
    for (int at = 0; at < 8; ++at) {
      const __m256i other = _mm256_set1_epi32(static_cast<int>(columns[at / 2]));
      add_products(calls[at % 2], other, sums[at / 2][at % 2]);
    }
  }
#pragma GCC unroll 8
  for (int at = 0; at < 8; ++at) add_integers(sums[at / 2][at % 2], &to(at % 2 * 8, at / 2));
}

/// The permute moves each double as two floats.
CUBREED_AVX2 void sum_terms(const MissingTerms* terms, const std::uint16_t* markers, int count,
                            double* total) {
  static constexpr plain::TermPlaces<std::int32_t, 4> kPlaces;
  for (int byte = 0; byte < Calls::bytes(kTermBand); byte += 8) {
    __m256d sums[8] = {};
    for (int k = 0; k < count; ++k) {
      const MissingTerms& own = terms[markers[k]];
      const __m256 table = _mm256_castpd_ps(_mm256_load_pd(own.by_code));
#pragma GCC unroll 8
      for (int at = 0; at < 8; ++at) {
        const __m256i places = load(kPlaces.of[own.codes[byte + at]]);
        sums[at] += _mm256_castps_pd(_mm256_permutevar8x32_ps(table, places));
      }
    }
#pragma GCC unroll 8
    for (int at = 0; at < 8; ++at) _mm256_storeu_pd(total + 4 * (byte + at), sums[at]);
  }
}

CUBREED_AVX2 void multiply_mirrored(Matrix cells, const double* ahead, VectorRows down,
                                    VectorRows across) {
  plain::multiply_mirrored(cells, ahead, down, across);
}

CUBREED_AVX2 void add_patterns(const PatternGroup& group, const BandValues* band, Range others,
                               BandValues* table, BandValues* sums) {
  using Doubles = double __attribute__((vector_size(32)));
  plain::PatternLoops<Doubles>::add(group, band, others, table, sums);
}

struct DigitSum {
  using Words = std::int32_t __attribute__((vector_size(32)));
  Shorts pairs{};

  CUBREED_AVX2 void add(const Words& calls, const Words& digits) {
    Shorts sum = pairs;  // As a member, it would stay in memory.
    add_products(reinterpret_cast<__m256i>(calls), reinterpret_cast<__m256i>(digits), sum);
    pairs = sum;
  }
  CUBREED_AVX2 void add(const Words& calls, std::int32_t digits) { add(calls, Words{} + digits); }
  CUBREED_AVX2 static void load(const void* from, Words& to) {
    to = reinterpret_cast<Words>(cpu::load(from));
    asm("" : "+x"(to));  // The compiler would load it again for each use.
  }
  CUBREED_AVX2 void add_to(Words& total) const {
    total += reinterpret_cast<Words>(widen(pairs, 1));
  }
};

CUBREED_AVX2 CUBREED_FLATTEN void multiply_listed_calls(const ListedRun& run, const float* residual,
                                                        float scale, ProductSums& sums) {
  plain::multiply_listed_calls<DigitSum>(run, residual, scale, sums);
}

CUBREED_AVX2 void multiply_listed_dosages(const ListedRun& run, const float* residual, float scale,
                                          ProductSums& sums) {
  plain::multiply_listed_dosages(run, residual, scale, sums);
}

CUBREED_AVX2 CUBREED_FLATTEN void sum_markers(const CallTile& tile, const CallTile& next,
                                              DigitRows digits, std::int32_t* sums) {
  plain::sum_markers<DigitSum>(tile, next, digits, sums);
}

CUBREED_AVX2 CUBREED_FLATTEN void sum_individuals(const CallTile& tile, const CallTile& next,
                                                  DigitRows digits, std::int64_t* sums) {
  plain::sum_individuals<DigitSum>(tile, next, digits, sums);
}

}  // namespace

void add_avx2(std::vector<InstructionSet>& sets) {
  if (!__builtin_cpu_supports("avx2")) return;
  sets.push_back({"avx2",
                  {apply_call_moves, weigh, multiply_calls, multiply_listed_calls, correct},
                  {apply_dosage_moves, weigh, multiply_dosages, multiply_listed_dosages, correct},
                  {plain::by_patches<multiply_patch>, sum_terms, multiply_mirrored, add_patterns},
                  {sum_markers, sum_individuals}});
}

}  // namespace cubreed::cpu

#endif
