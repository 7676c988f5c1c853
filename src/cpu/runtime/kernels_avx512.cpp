#include "cpu/runtime/kernels.h"

#ifdef CUBREED_X86

#include <immintrin.h>

#include "cpu/runtime/digit_loops.h"
#include "cpu/runtime/listed_loops.h"
#include "cpu/runtime/pattern_loops.h"
#include "cpu/runtime/plain_loops.h"

#define CUBREED_AVX512 \
  __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,avx512vbmi,gfni")))

// The kernels of cpu/runtime/kernels.h for x86 processors with AVX-512, VNNI, VBMI and GFNI.
namespace cubreed::cpu {
namespace {

using plain::kDigits;

/// Sums are kept in their own type: as __m512i, the compiler holds two copies of each.
using Ints = std::int32_t __attribute__((vector_size(64)));

CUBREED_AVX512 CUBREED_INLINE __m512i raw(Ints ints) { return reinterpret_cast<__m512i>(ints); }

/// Adds four products of unsigned and signed bytes to each lane.
CUBREED_AVX512 CUBREED_INLINE void add_products(__m512i calls, __m512i bytes, Ints& sum) {
  sum = reinterpret_cast<Ints>(_mm512_dpbusd_epi32(raw(sum), calls, bytes));
}

CUBREED_AVX512 CUBREED_INLINE void add_doubles(__m512d low, __m512d high, double* to) {
  _mm512_storeu_pd(to, _mm512_loadu_pd(to) + low);
  _mm512_storeu_pd(to + 8, _mm512_loadu_pd(to + 8) + high);
}

/// Takes the low two bits of every four from `low`, and the high two from `high`.
CUBREED_AVX512 CUBREED_INLINE __m512i merge_fields(__m512i low, __m512i high) {
  return _mm512_ternarylogic_epi32(_mm512_set1_epi8(0x33), low, high, 0xCA);
}

/// Two moves at a time: their two codes make four bits, which pick from a table of 16 sums.
CUBREED_AVX512 void apply_call_moves(const std::uint8_t* strip, const Move* moves, int count,
                                     double* value) {
  const __m512 first_code = _mm512_setr_ps(0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3);
  const __m512 second_code = _mm512_setr_ps(0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3);
  __m512 change[kFields] = {};
  for (int k = 0; k < count; k += 2) {
    const Move first = moves[k];
    const Move second = k + 1 < count ? moves[k + 1] : Move{first.marker, 0, 0};
    const __m512 table =
        _mm512_maskz_mul_ps(0x7777, first_code - first.centre, _mm512_set1_ps(first.change)) +
        _mm512_maskz_mul_ps(0x0FFF, second_code - second.centre, _mm512_set1_ps(second.change));
    const __m512i a = _mm512_load_si512(strip + first.marker * kLineBytes);
    const __m512i b = _mm512_load_si512(strip + second.marker * kLineBytes);
    const __m512i pairs[2] = {merge_fields(a, _mm512_slli_epi32(b, 2)),
                              merge_fields(_mm512_srli_epi32(a, 2), b)};
#pragma GCC unroll 16
    for (int field = 0; field < kFields; ++field) {
      const __m512i index = _mm512_srli_epi32(pairs[field % 2], field / 2 * 4);
      change[field] += _mm512_permutexvar_ps(index, table);
    }
  }
#pragma GCC unroll 16
  for (int field = 0; field < kFields; ++field) {
    add_doubles(_mm512_cvtps_pd(_mm512_castps512_ps256(change[field])),
                _mm512_cvtps_pd(_mm512_extractf32x8_ps(change[field], 1)), value + field * kWords);
  }
}

/// One marker's sums for each digit.
struct WideSums {
  Ints of[kDigits];
};

/// The calls that are 2 * shift bits up each byte. One GFNI instruction both shifts and masks.
CUBREED_AVX512 CUBREED_INLINE __m512i calls_at(__m512i bytes, int shift) {
  if (shift == 0) return bytes & _mm512_set1_epi8(3);
  const std::uint64_t matrix = std::uint64_t{0x0102} << (48 + 2 * shift);
  return _mm512_gf2p8affine_epi64_epi8(bytes, _mm512_set1_epi64(matrix), 0);
}

/// Taking two strips at once halves the loads and stores of the sums, and the digits of two just
/// fit the registers.
template <int kStrips, bool kIsFirst>
CUBREED_AVX512 CUBREED_INLINE void multiply_strips(const StripRun& run, int strip,
                                                   Index first_marker, const plain::Digits* cut,
                                                   WideSums* wide) {
  const std::uint8_t* codes[kStrips];
  const std::uint8_t* ahead[kStrips];
  __m512i digits[kStrips][4 * kDigits];
#pragma GCC unroll 2
  for (int k = 0; k < kStrips; ++k) {
    codes[k] = run.strips[strip + k].codes;
    const int beyond = strip + k + 2 - run.count;  // Codes are prefetched two strips ahead.
    ahead[k] = beyond < 0 ? run.strips[strip + k + 2].codes
                          : run.next->codes + Index{beyond % run.count} * kBlock * kLineBytes;
#pragma GCC unroll 12
    for (int at = 0; at < 4 * kDigits; ++at) {
      digits[k][at] = _mm512_load_si512(cut[k].of[at / kDigits][at % kDigits]);
    }
  }
  for (Index marker = first_marker; marker < kBlock; ++marker) {
    WideSums sums = kIsFirst ? WideSums{} : wide[marker];
#pragma GCC unroll 2
    for (int k = 0; k < kStrips; ++k) {
      __builtin_prefetch(ahead[k] + marker * kLineBytes);
      const __m512i words = _mm512_load_si512(codes[k] + marker * kLineBytes);
#pragma GCC unroll 12
      for (int at = 0; at < 4 * kDigits; ++at) {
        add_products(calls_at(words, at / kDigits), digits[k][at], sums.of[at % kDigits]);
      }
    }
#pragma GCC unroll 3
    for (int d = 0; d < kDigits; ++d) wide[marker].of[d] = sums.of[d];
  }
}

/// Sums the residuals at the missing calls of a strip's rows, with a lane for each marker.
CUBREED_AVX512 CUBREED_INLINE void sum_rows(const Strip& strip, const plain::Digits& digits,
                                            WideSums* by_group) {
  const __m512i ones = _mm512_set1_epi8(1);
  const MissingRow* const end = strip.rows + strip.row_count;
  for (const MissingRow* row = strip.rows; row < end; ++row) {
    const __m512i places = _mm512_loadu_si512(row->places);
    const __mmask64 used = _mm512_movepi8_mask(places);
    const auto* tables = digits.of + 2 * row->half;
    WideSums& sums = by_group[row->group];
#pragma GCC unroll 3
    for (int d = 0; d < kDigits; ++d) {
      const __m512i found = _mm512_maskz_permutex2var_epi8(used, _mm512_load_si512(tables[0][d]),
                                                           places, _mm512_load_si512(tables[1][d]));
      add_products(ones, found, sums.of[d]);
    }
  }
}

CUBREED_AVX512 CUBREED_INLINE void add_lanes(const WideSums& sums, std::int64_t* total) {
  const Ints low = sums.of[0] + sums.of[1] * 256;
  for (int k = 0; k < MissingRow::kMarkers; ++k)
    total[k] += low[k] + std::int64_t{sums.of[2][k]} * 65536;
}

/// The sums of the neighbouring lanes of `a`, and then those of `b`.
CUBREED_AVX512 CUBREED_INLINE __m512i fold(__m512i a, __m512i b) {
  const __m512i even = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
  const __m512i odd = _mm512_setr_epi32(1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31);
  return _mm512_add_epi32(_mm512_permutex2var_epi32(a, even, b),
                          _mm512_permutex2var_epi32(a, odd, b));
}

/// Adds up the lanes of eight markers together, which takes far fewer shuffles than one by one.
CUBREED_AVX512 CUBREED_INLINE void add_totals(const WideSums* wide, std::int64_t* total) {
  static_assert(Index{kLongestRun} * kStrip * 3 * 128 * 257 <= INT32_MAX);
  __m512i folded[8];
#pragma GCC unroll 8
  for (int k = 0; k < 8; ++k) {
    folded[k] = fold(raw(wide[k].of[0] + wide[k].of[1] * 256), raw(wide[k].of[2]));
  }
  // Each marker ends as a 64-bit lane: the first two digits' sum below, and the third's above.
  const __m512i both = fold(fold(fold(folded[0], folded[1]), fold(folded[2], folded[3])),
                            fold(fold(folded[4], folded[5]), fold(folded[6], folded[7])));
  const __m512i low = _mm512_srai_epi64(_mm512_slli_epi64(both, 32), 32);
  const __m512i high = _mm512_slli_epi64(_mm512_srai_epi64(both, 32), 16);
  _mm512_store_si512(total, _mm512_load_si512(total) + low + high);
}

CUBREED_AVX512 void multiply_calls(const StripRun& run, const float* residual, float scale,
                                   ProductSums& sums) {
  const int first = run.first_marker / 8 * 8;
  WideSums wide[kBlock];
  WideSums missing[kBlock / MissingRow::kMarkers] = {};
  for (int strip = 0; strip < run.count;) {
    const int count = 2 - (run.count - strip) % 2;  // An odd strip goes first.
    plain::Digits digits[2];
    for (int k = 0; k < count; ++k) {
      plain::start_strip(run, strip + k, residual, scale, sums, digits[k]);
      sum_rows(run.strips[strip + k], digits[k], missing);
    }
    if (count == 1) {
      multiply_strips<1, true>(run, strip, first, digits, wide);
    } else if (strip == 0) {
      multiply_strips<2, true>(run, strip, first, digits, wide);
    } else {
      multiply_strips<2, false>(run, strip, first, digits, wide);
    }
    strip += count;
  }
  for (int k = 0; k < kBlock; k += MissingRow::kMarkers) {
    add_lanes(missing[k / MissingRow::kMarkers], sums.missing + k);
  }
  for (int k = first; k < kBlock; k += 8) add_totals(wide + k, sums.by_code + k);
}

CUBREED_AVX512 float weigh(const double* __restrict target, const double* __restrict weight,
                           const double* __restrict value, float* __restrict residual) {
  return plain::weigh(target, weight, value, residual);
}

CUBREED_AVX512 void correct(float* __restrict rhs, const float* __restrict row, Range markers,
                            float change) {
  plain::correct(rhs, row, markers, change);
}

CUBREED_AVX512 void apply_dosage_moves(const std::uint8_t* strip, const Move* moves, int count,
                                       double* value) {
  plain::apply_dosage_moves(strip, moves, count, value);
}

CUBREED_AVX512 void multiply_dosages(const StripRun& run, const float* residual, float scale,
                                     ProductSums& sums) {
  plain::multiply_dosages(run, residual, scale, sums);
}

/// Three bands of rows fill the registers with sums.
template <int kBands>
CUBREED_AVX512 CUBREED_INLINE void multiply_patch(const std::uint32_t* rows,
                                                  const std::uint32_t* columns, Index quads,
                                                  double* to, Index stride) {
  Ints sums[kBands * kColumnBand] = {};
  for (Index quad = 0; quad < quads; ++quad) {
    __m512i calls[kBands];
#pragma GCC unroll 4
    for (int band = 0; band < kBands; ++band) {
      calls[band] = _mm512_load_si512(rows + (band * quads + quad) * kRowBand);
    }
#pragma GCC unroll 8
    for (int k = 0; k < kColumnBand; ++k) {
      const __m512i other = _mm512_set1_epi32(static_cast<int>(columns[quad * kColumnBand + k]));
#pragma GCC unroll 4
      for (int band = 0; band < kBands; ++band) {
        add_products(calls[band], other, sums[k * kBands + band]);
      }
    }
  }
#pragma GCC unroll 32
  for (int at = 0; at < kBands * kColumnBand; ++at) {
    add_doubles(_mm512_cvtepi32_pd(_mm512_castsi512_si256(raw(sums[at]))),
                _mm512_cvtepi32_pd(_mm512_extracti32x8_epi32(raw(sums[at]), 1)),
                to + at / kBands * stride + at % kBands * kRowBand);
  }
}

CUBREED_AVX512 void multiply_bands(const std::uint32_t* rows, const std::uint32_t* columns,
                                   int quads, Matrix to) {
  Index i = 0;
  for (; i + 3 * kRowBand <= to.rows; i += 3 * kRowBand) {
    multiply_patch<3>(rows + i * quads, columns, quads, to.data + i, to.stride);
  }
  for (; i < to.rows; i += kRowBand) {
    multiply_patch<1>(rows + i * quads, columns, quads, to.data + i, to.stride);
  }
}

/// The permute reads three bits of each lane, so the table holds the terms twice.
CUBREED_AVX512 void sum_terms(const MissingTerms* terms, const std::uint16_t* markers, int count,
                              double* total) {
  const __m512i shifts = _mm512_setr_epi64(0, 2, 4, 6, 8, 10, 12, 14);
  __m512d sums[kTermBand / 8] = {};
  for (int k = 0; k < count; ++k) {
    const MissingTerms& own = terms[markers[k]];
    const __m512d table = _mm512_broadcast_f64x4(_mm256_load_pd(own.by_code));
#pragma GCC unroll 16
    for (int at = 0; at < kTermBand / 8; ++at) {
      std::int64_t word = 0;
      std::memcpy(&word, own.codes + at / 4 * sizeof word, sizeof word);
      const __m512i index = _mm512_srlv_epi64(_mm512_set1_epi64(word), shifts + at % 4 * 16);
      sums[at] += _mm512_permutexvar_pd(index, table);
    }
  }
#pragma GCC unroll 16
  for (int at = 0; at < kTermBand / 8; ++at) _mm512_storeu_pd(total + 8 * at, sums[at]);
}

CUBREED_AVX512 void multiply_mirrored(Matrix cells, const double* ahead, VectorRows down,
                                      VectorRows across) {
  plain::multiply_mirrored(cells, ahead, down, across);
}

CUBREED_AVX512 void add_patterns(const PatternGroup& group, const BandValues* band, Range others,
                                 BandValues* table, BandValues* sums) {
  using Doubles = double __attribute__((vector_size(64)));
  plain::PatternLoops<Doubles>::add(group, band, others, table, sums);
}

struct DigitSum {
  using Words = Ints;
  Ints quads{};

  CUBREED_AVX512 void add(const Words& calls, const Words& digits) {
    add_products(raw(calls), raw(digits), quads);
  }
  CUBREED_AVX512 void add(const Words& calls, std::int32_t digits) { add(calls, Words{} + digits); }
  CUBREED_AVX512 static void load(const void* from, Words& to) {
    std::memcpy(&to, from, sizeof to);
  }
  CUBREED_AVX512 void add_to(Words& total) const { total += quads; }
};

CUBREED_AVX512 CUBREED_FLATTEN void multiply_listed_calls(const ListedRun& run,
                                                          const float* residual, float scale,
                                                          ProductSums& sums) {
  plain::multiply_listed_calls<DigitSum>(run, residual, scale, sums);
}

CUBREED_AVX512 void multiply_listed_dosages(const ListedRun& run, const float* residual,
                                            float scale, ProductSums& sums) {
  plain::multiply_listed_dosages(run, residual, scale, sums);
}

CUBREED_AVX512 CUBREED_FLATTEN void sum_markers(const CallTile& tile, const CallTile& next,
                                                DigitRows digits, std::int32_t* sums) {
  plain::sum_markers<DigitSum>(tile, next, digits, sums);
}

CUBREED_AVX512 CUBREED_FLATTEN void sum_individuals(const CallTile& tile, const CallTile& next,
                                                    DigitRows digits, std::int64_t* sums) {
  plain::sum_individuals<DigitSum>(tile, next, digits, sums);
}

}  // namespace

void add_avx512(std::vector<InstructionSet>& sets) {
  if (!__builtin_cpu_supports("avx512vnni") || !__builtin_cpu_supports("avx512bw") ||
      !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512vl") ||
      !__builtin_cpu_supports("avx512vbmi") || !__builtin_cpu_supports("gfni")) {
    return;
  }
  sets.push_back({"avx512",
                  {apply_call_moves, weigh, multiply_calls, multiply_listed_calls, correct, true},
                  {apply_dosage_moves, weigh, multiply_dosages, multiply_listed_dosages, correct},
                  {multiply_bands, sum_terms, multiply_mirrored, add_patterns, 0.08},
                  {sum_markers, sum_individuals}});
}

}  // namespace cubreed::cpu

#endif
