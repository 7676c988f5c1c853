#include "cpu/kernels.h"

#ifdef CUBREED_HAS_AVX2

#include <immintrin.h>

#include "cpu/plain_loops.h"

#define CUBREED_AVX2 __attribute__((target("avx2")))

namespace cubreed::cpu {
namespace {

constexpr int kColumnBytes = Calls::bytes(kStrip);
constexpr int kDigits = 3;
constexpr int kGroups = kStrip / kTileBytes;  // Of 32 consecutive slots.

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

/// Half a tile at a time, in registers. The permute reads the low two bits of each lane.
CUBREED_AVX2 void apply_call_moves(const std::uint8_t* strip, const Move* moves, int count,
                                   double* value) {
  std::array<float, 4> tables[kBlock];
  for (int k = 0; k < count; ++k) tables[k] = plain::move_table(moves[k]);
  for (Index first = 0; first < kColumnBytes; first += 16) {
    __m256 change[8] = {};
    for (int k = 0; k < count; ++k) {
      const __m128 half = _mm_loadu_ps(tables[k].data());
      const __m256 table = _mm256_set_m128(half, half);
      const std::uint8_t* bytes = strip + Index{moves[k].marker} * kColumnBytes + first;
#pragma GCC unroll 8
      for (int at = 0; at < 8; ++at) {
        const auto* eight = reinterpret_cast<const __m128i*>(bytes + Index{at} / 4 * 8);
        const __m256i codes = _mm256_cvtepu8_epi32(_mm_loadl_epi64(eight));
        const __m256i field = _mm256_srli_epi32(codes, 2 * (at % 4));
        change[at] = _mm256_add_ps(change[at], _mm256_permutevar_ps(table, field));
      }
    }
    double* slots = value + first / kTileBytes * kTileSlots + first % kTileBytes;
#pragma GCC unroll 8
    for (Index at = 0; at < 8; ++at)
      add_floats(change[at], slots + at % 4 * kTileBytes + at / 4 * 8);
  }
}

struct Digits {
  __m256i of[kGroups][kDigits];
};

/// Cuts each number into signed bytes with whole = d0 + 256 d1 + 65536 d2.
CUBREED_AVX2 CUBREED_INLINE void cut_digits(const std::int32_t* whole, Digits& digits) {
  const __m256i bias = _mm256_set1_epi32(0x808080);
  const __m256i by_digit = _mm256_broadcastsi128_si256(
      _mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15));
  const __m256i in_order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
  for (Index group = 0; group < kGroups; ++group) {
    __m256i part[4];
#pragma GCC unroll 4
    for (Index k = 0; k < 4; ++k) {
      const __m256i biased = _mm256_add_epi32(load(whole + group * 32 + k * 8), bias);
      part[k] = _mm256_shuffle_epi8(_mm256_xor_si256(biased, bias), by_digit);
    }
    const __m256i low_first = _mm256_unpacklo_epi32(part[0], part[1]);
    const __m256i low_last = _mm256_unpacklo_epi32(part[2], part[3]);
    const __m256i high_first = _mm256_unpackhi_epi32(part[0], part[1]);
    const __m256i high_last = _mm256_unpackhi_epi32(part[2], part[3]);
    __m256i* out = digits.of[group];
    out[0] = _mm256_permutevar8x32_epi32(_mm256_unpacklo_epi64(low_first, low_last), in_order);
    out[1] = _mm256_permutevar8x32_epi32(_mm256_unpackhi_epi64(low_first, low_last), in_order);
    out[2] = _mm256_permutevar8x32_epi32(_mm256_unpacklo_epi64(high_first, high_last), in_order);
  }
}

/// One marker's 32-bit sums: the first two digits together, and the third.
struct WideSums {
  __m256i low;
  __m256i high;
};

/// Two markers share each load of the digits. A 16-bit lane gathers 32 products of at most 3 * 128.
CUBREED_AVX2 CUBREED_INLINE void multiply_pair(const std::uint8_t* columns, const Digits& digits,
                                               WideSums* wide) {
  constexpr Index kAhead = 2048;  // Bytes. The hardware does not prefetch across pages.
  const __m256i mask = _mm256_set1_epi8(3);
  Shorts narrow[2][kDigits] = {};
#pragma GCC unroll 4
  for (Index tile = 0; tile < kColumnBytes / kTileBytes; ++tile) {
    __builtin_prefetch(columns + kAhead + tile * 64);
    const __m256i codes[2] = {load(columns + tile * kTileBytes),
                              load(columns + kColumnBytes + tile * kTileBytes)};
#pragma GCC unroll 8
    for (int at = 0; at < 8; ++at) {
      const int field = at / 2;
      const __m256i x = _mm256_and_si256(_mm256_srli_epi16(codes[at % 2], 2 * field), mask);
#pragma GCC unroll 3
      for (int d = 0; d < kDigits; ++d) {
        add_products(x, digits.of[tile * 4 + field][d], narrow[at % 2][d]);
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
  for (int strip = 0; strip < run.strips; ++strip) {
    alignas(32) std::int32_t whole[kStrip];
    Digits digits;
    plain::round_strip(run, strip, residual, scale, whole, sums);
    cut_digits(whole, digits);
    for (Index marker = first; marker < kBlock; marker += 2) {
      multiply_pair(run.codes + (Index{strip} * kBlock + marker) * kColumnBytes, digits,
                    wide + marker);
    }
  }
  for (int marker = first; marker < kBlock; ++marker) sums.by_code[marker] += total(wide[marker]);
}

CUBREED_AVX2 float weigh(const double* __restrict target, const double* __restrict weight,
                         const double* __restrict value, float* __restrict residual) {
  return plain::weigh(target, weight, value, residual);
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

CUBREED_AVX2 void multiply_bands(const std::uint32_t* rows, const std::uint32_t* columns, int quads,
                                 Matrix to) {
  static_assert(kRowBand == 16 && kMostQuads * 8 <= INT16_MAX);
  Shorts sums[kColumnBand][2] = {};
#pragma GCC unroll 2
  for (int quad = 0; quad < quads; ++quad, rows += kRowBand, columns += kColumnBand) {
    const __m256i calls[2] = {load(rows), load(rows + 8)};
#pragma GCC unroll 8
    for (int at = 0; at < 2 * kColumnBand; ++at) {
      const __m256i other = _mm256_set1_epi32(static_cast<int>(columns[at / 2]));
      add_products(calls[at % 2], other, sums[at / 2][at % 2]);
    }
  }
#pragma GCC unroll 8
  for (int at = 0; at < 2 * kColumnBand; ++at)
    add_integers(sums[at / 2][at % 2], &to(at % 2 * 8, at / 2));
}

CUBREED_AVX2 MissingTerms sum_terms(const MissingTerms* terms, const std::uint16_t* markers,
                                    int count) {
  return plain::sum_terms(terms, markers, count);
}

}  // namespace

InstructionSet avx2_instruction_set() {
  return {"avx2",
          {apply_call_moves, weigh, multiply_calls},
          {apply_dosage_moves, weigh, multiply_dosages},
          {multiply_bands, sum_terms}};
}

}  // namespace cubreed::cpu

#endif
