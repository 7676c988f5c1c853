#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "core/base/steps.h"
#include "core/linalg/matrix.h"

// What both back ends share to multiply hard calls in integers. Each vector is scaled by its
// largest cell, rounded, and cut into signed 8-bit digits. The sums of calls times digits are
// exact, so their order does not matter. They use the raw codes C, and the means come in
// afterwards. With F flagging the missing calls, whose code is 3, and m holding the means,
//
//     M = C - 1 m' - F diag(3 - m).
namespace cubreed {

constexpr int kLeastDigits = 2;
constexpr int kMostDigits = 7;
/// No more calls than this are added up in 32 bits.
constexpr Index kLongestSum = 65536;

inline int digits_for(int bits) { return std::clamp((bits + 7) / 8, kLeastDigits, kMostDigits); }

/// Orders doubles by their size, and puts NaN above all others.
CUBREED_SHARED inline std::uint64_t size_bits(double value) {
  std::uint64_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return bits << 1 >> 1;
}

/// Each byte of the result is a signed digit of `whole` in base 256, from the lowest upwards.
CUBREED_SHARED inline std::uint64_t signed_digits(double whole) {
  constexpr std::uint64_t kHalves = 0x8080808080808080U;
  return (static_cast<std::uint64_t>(static_cast<std::int64_t>(whole)) + kHalves) ^ kHalves;
}

/// The vectors of one pass over the genotypes, as whole numbers. A vector that has a cell that is
/// not finite is rounded to zeros, and its product is NaN throughout.
struct RoundedVectors {
  Matrix cells;               // A row for each vector.
  const std::uint64_t* peak;  // By vector: the largest size_bits() of its cells.
  int digits;                 // For each vector.

  CUBREED_SHARED int vectors() const { return static_cast<int>(cells.rows); }
  CUBREED_SHARED int all_digits() const { return vectors() * digits; }

  CUBREED_SHARED double whole(int vector, Index at) const {
    const double size = largest(vector);
    return size > 0 && size < HUGE_VAL ? rint(cells(vector, at) / size * top()) : 0;
  }

  /// Converts a sum of whole numbers back into the vector's own units.
  CUBREED_SHARED double restore(int vector, double sum) const {
    return sum / top() * largest(vector);
  }

 private:
  CUBREED_SHARED double largest(int vector) const {
    double size = 0;
    memcpy(&size, peak + vector, sizeof size);
    return size;
  }

  /// The whole number that the largest cell becomes.
  CUBREED_SHARED double top() const {
    return static_cast<double>(std::int64_t{127} << 8 * (digits - 1));
  }
};

/// A step that adds up each vector's whole numbers, times `weight` unless that is null.
struct SumRounded {
  RoundedVectors rounded;
  const double* weight;
  double* total;

  CUBREED_SHARED SumShape shape(int /*vector*/) const { return {1, rounded.cells.columns}; }
  CUBREED_SHARED Index length(int /*vector*/, Index) const { return rounded.cells.columns; }
  CUBREED_SHARED double addend(int vector, Index, Index at) const {
    return rounded.whole(vector, at) * (weight == nullptr ? 1 : weight[at]);
  }
  CUBREED_SHARED void finish(int vector, Index, double sum) const { total[vector] = sum; }
};

/// Calls `job(from, to)` with the rows of each pass, which has at most `most` of them.
template <class Job>
void for_each_pass(Matrix from, Matrix to, Index most, const Job& job) {
  const Index passes = ceil_div(from.rows, most);
  for (Index pass = 0; pass < passes; ++pass) {
    const Range rows{from.rows * pass / passes, from.rows * (pass + 1) / passes};
    job(from.block(rows, {0, from.columns}), to.block(rows, {0, to.columns}));
  }
}

}  // namespace cubreed
