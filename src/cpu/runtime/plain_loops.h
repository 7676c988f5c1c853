#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>

#include "cpu/runtime/kernels.h"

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

/// Adds the rounded residuals at a strip's single missing calls to their markers' sums. This uses
/// no vector unit, so a kernel may interleave it with its own vector loop at little cost.
class SingleSums {
 public:
  CUBREED_INLINE SingleSums(const Strip& strip, const std::int32_t* whole, ProductSums& sums)
      : call_(strip.singles), end_(call_ + strip.single_count), whole_(whole), sums_(sums.missing) {
    if (call_ != end_) std::memcpy(&next_, call_, sizeof next_);
  }

  /// Adds the next kMissingAtOnce calls, if there are that many. Their places were read in the call
  /// before, so that the addresses of the stores are known early: some processors hold back every
  /// load until then.
  CUBREED_INLINE void add_some() {
    static_assert(kMissingAtOnce * sizeof(MissingCall) == sizeof next_);
    if (!has_some()) return;
    const std::uint64_t bytes = next_;
    call_ += kMissingAtOnce;
    std::memcpy(&next_, call_, sizeof next_);
    std::int64_t terms[kMissingAtOnce];
#pragma GCC unroll 4
    for (int k = 0; k < kMissingAtOnce; ++k) terms[k] = whole_[bytes >> 16 * k & 0xFFU];
#pragma GCC unroll 4
    for (int k = 0; k < kMissingAtOnce; ++k) sums_[bytes >> (16 * k + 8) & 0xFFU] += terms[k];
  }

  CUBREED_INLINE void add_rest() {
    while (has_some()) add_some();
    for (; call_ != end_; ++call_) sums_[call_->marker] += whole_[call_->slot];
  }

 private:
  CUBREED_INLINE bool has_some() const { return end_ - call_ >= kMissingAtOnce; }

  const MissingCall* call_;
  const MissingCall* end_;
  const std::int32_t* whole_;
  std::int64_t* sums_;
  std::uint64_t next_ = 0;
};

/// Rounds one strip's scaled residuals into `whole`, and adds them to `all`.
CUBREED_INLINE void round_residuals(const float* __restrict residual, float scale,
                                    std::int32_t* __restrict whole, ProductSums& sums) {
  static_assert(kStrip * double{kLargestResidual + 2} <= INT32_MAX);
  std::int32_t all = 0;
  for (int i = 0; i < kStrip; ++i) {
    const float scaled = residual[i] * scale;
    whole[i] = static_cast<std::int32_t>(scaled + std::copysign(0.5F, scaled));
    all += whole[i];
  }
  sums.all += all;
}

CUBREED_INLINE void round_strip(const StripRun& run, int strip, const float* residual, float scale,
                                std::int32_t* whole, ProductSums& sums) {
  run.after(strip).prefetch_missing();
  round_residuals(residual + Index{strip} * kStrip, scale, whole, sums);
}

constexpr int kDigits = 3;

/// A strip's rounded residuals as signed bytes, with whole = d0 + 256 d1 + 65536 d2. Byte i of
/// `of[shift][d]` belongs to the slot whose call is 2 * shift bits up byte i of a marker's line.
struct alignas(64) Digits {
  std::uint32_t of[4][kDigits][kWords];
};

CUBREED_INLINE void cut_digits(const std::int32_t* __restrict whole, Digits& __restrict digits) {
  constexpr std::uint32_t kBias = 0x808080;  // It makes every digit positive.
  constexpr std::uint32_t kEven = 0x00FF00FF;
  constexpr std::uint32_t kSigns = 0x80808080;
  for (int shift = 0; shift < 4; ++shift) {
    for (int w = 0; w < kWords; ++w) {
      const std::int32_t* first = whole + shift * kWords + w;
      const std::uint32_t a = first[0] + kBias;
      const std::uint32_t b = first[4 * kWords] + kBias;
      const std::uint32_t c = first[8 * kWords] + kBias;
      const std::uint32_t d = first[12 * kWords] + kBias;
      const std::uint32_t even = (a & 0xFFFFU) | c << 16;
      const std::uint32_t odd = (b & 0xFFFFU) | d << 16;
      digits.of[shift][0][w] = ((even & kEven) | (odd << 8 & ~kEven)) ^ kSigns;
      digits.of[shift][1][w] = ((even >> 8 & kEven) | (odd & ~kEven)) ^ kSigns;
      digits.of[shift][2][w] =
          (a >> 16 | (b >> 8 & 0xFF00U) | (c & 0xFF0000U) | d >> 16 << 24) ^ kSigns;
    }
  }
}

/// Rounds a strip's residuals, sums them at its single missing calls, and cuts them into digits.
CUBREED_INLINE void start_strip(const StripRun& run, int strip, const float* residual, float scale,
                                ProductSums& sums, Digits& digits) {
  alignas(64) std::int32_t whole[kStrip];
  round_strip(run, strip, residual, scale, whole, sums);
  SingleSums(run.strips[strip], whole, sums).add_rest();
  cut_digits(whole, digits);
}

/// It goes a cache line at a time, since a loop of fixed length vectorises.
CUBREED_INLINE void correct(float* __restrict rhs, const float* __restrict row, Range markers,
                            float change) {
  for (Index from = markers.first; from < markers.last; from += kLineFloats) {
    for (int k = 0; k < kLineFloats; ++k) rhs[from + k] -= row[from + k] * change;
  }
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
      change[i] += centred_dosage(column, i, move.centre) * move.change;
  }
  for (int i = 0; i < kStrip; ++i) value[i] += change[i];
}

/// One marker's centred dosages in a strip, times the scaled residuals.
CUBREED_INLINE std::int64_t multiply_column(const std::uint8_t* column, double mean,
                                            const float* residual, float scale) {
  constexpr int kLanes = 32;
  const auto centre = static_cast<float>(mean);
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
  return static_cast<std::int64_t>(((lanes[0] + lanes[2]) + (lanes[1] + lanes[3])) * scale);
}

CUBREED_INLINE void multiply_dosages(const StripRun& run, const float* residual, float scale,
                                     ProductSums& sums) {
  constexpr int kAhead = 4096;  // Bytes.
  for (Index strip = 0; strip < run.count; ++strip, residual += kStrip) {
    for (int marker = run.first_marker; marker < kBlock; ++marker) {
      const std::uint8_t* column = run.strips[strip].codes + marker * Dosages::bytes(kStrip);
      prefetch_bytes(column + kAhead, Dosages::bytes(kStrip));
      sums.by_code[marker] += multiply_column(column, run.centre[marker], residual, scale);
    }
  }
}

CUBREED_INLINE void multiply_listed_dosages(const ListedRun& run, const float* residual,
                                            float scale, ProductSums& sums) {
  constexpr Index kColumn = Dosages::bytes(kStrip);
  for (Index strip = 0; strip < run.strips; ++strip, residual += kStrip) {
    for (int k = 0; k < run.list.count; ++k) {
      const int marker = run.list.markers[k];
      const std::uint8_t* column = run.codes + (strip * kBlock + marker) * kColumn;
      if (strip + 1 < run.strips) prefetch_bytes(column + kBlock * kColumn, kColumn);
      sums.by_code[k] += multiply_column(column, run.centre[marker], residual, scale);
    }
  }
}

/// Indices for a vector permute that looks up kCalls terms at once. For each combination of kCalls
/// codes, it lists the elements of MissingTerms::by_code, taken as an array of `Element`, that make
/// up their terms.
template <class Element, int kCalls>
struct alignas(64) TermPlaces {
  static constexpr int kPerTerm = sizeof(double) / sizeof(Element);
  Element of[1 << 2 * kCalls][kCalls * kPerTerm] = {};

  constexpr TermPlaces() {
    for (int codes = 0; codes < 1 << 2 * kCalls; ++codes) {
      for (int at = 0; at < kCalls * kPerTerm; ++at) {
        of[codes][at] = (codes >> at / kPerTerm * 2 & 3) * kPerTerm + at % kPerTerm;
      }
    }
  }
};

/// Makes multiply_bands() from a function that takes one band of rows and four columns.
template <auto kMultiplyPatch>
void by_patches(const std::uint32_t* rows, const std::uint32_t* columns, int quads, Matrix to) {
  for (Index i = 0; i < to.rows; i += kRowBand) {
    for (Index k = 0; k < kColumnBand; k += 4) {
      kMultiplyPatch(rows + i * quads, columns + k, quads, to.block({i, i + kRowBand}, {k, k + 4}));
    }
  }
}

CUBREED_INLINE void multiply_mirrored(Matrix cells, const double* ahead, VectorRows down,
                                      VectorRows across) {
  using Four = double __attribute__((vector_size(32), may_alias));
  const auto* vectors = reinterpret_cast<const Four*>(down.vectors);
  auto* products = reinterpret_cast<Four*>(down.products);
  Four own[4];
  Four sums[4] = {};
  std::memcpy(own, across.vectors, sizeof own);
  for (Index i = 0; i < cells.rows; ++i) {
    __builtin_prefetch(ahead + i % 4 * cells.stride + i, 0, 2);
    const Four vector = vectors[i];
    Four product = products[i];
#pragma GCC unroll 4
    for (int k = 0; k < 4; ++k) {
      product += cells(i, k) * own[k];
      sums[k] += cells(i, k) * vector;
    }
    products[i] = product;
  }
#pragma GCC unroll 4
  for (int k = 0; k < 4; ++k) reinterpret_cast<Four*>(across.products)[k] += sums[k];
}

}  // namespace cubreed::cpu::plain
