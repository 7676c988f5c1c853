#include "cpu/products/dosage_product.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "core/linalg/rounded_vectors.h"
#include "cpu/runtime/kernels.h"

// The inner loops have a fixed length, so that compilers vectorise them.
namespace cubreed::cpu {

void DosageProduct::multiply(Matrix by_marker, Matrix by_individual, int /*bits*/) {
  for_each_pass(by_marker, by_individual, kPassVectors, [&](Matrix from, Matrix to) {
    team_.for_each(ceil_div(to.columns, kPiece), [&](Index piece) {
      sum_markers(Range{0, to.columns}.piece(piece, kPiece), from, to);
    });
  });
}

void DosageProduct::multiply_transposed(Matrix by_individual, Matrix by_marker, int /*bits*/) {
  for_each_pass(by_individual, by_marker, kPassVectors, [&](Matrix from, Matrix to) {
    team_.for_each(ceil_div(to.columns, kPiece), [&](Index piece) {
      sum_individuals(Range{0, to.columns}.piece(piece, kPiece), from, to);
    });
  });
}

/// Writes some of a marker's cells of M, and zeros after them. It prefetches for a later marker.
void DosageProduct::centre(Index marker, Range individuals, Piece& cells) const {
  const Index offset = Dosages::bytes(individuals.first);
  const Index bytes = Dosages::bytes(individuals.size());
  prefetch_bytes(dosages_.column(std::min(marker + 4, dosages_.markers - 1)) + offset, bytes);
  std::uint16_t codes[kPiece];
  std::fill(codes + individuals.size(), codes + kPiece, Dosages::kMissing);
  std::memcpy(codes, dosages_.column(marker) + offset, bytes);
  const double each_code = 1.0 / dosages_.codes_per_allele;
  const double mean = mean_[marker];
  for (Index i = 0; i < kPiece; ++i) {
    const int code = codes[i];
    const int is_called = static_cast<int>(code != Dosages::kMissing);
    cells[i] = (code * each_code - mean) * is_called;
  }
}

void DosageProduct::sum_markers(Range individuals, Matrix from, Matrix to) const {
  Piece sums[kPassVectors] = {};
  for (Index marker = 0; marker < from.columns; ++marker) {
    Piece cells;
    centre(marker, individuals, cells);
    for (Index v = 0; v < from.rows; ++v) {
      const double effect = from(v, marker);
#pragma GCC unroll 4
      for (Index i = 0; i < kPiece; ++i) sums[v][i] += cells[i] * effect;
    }
  }
  for (Index i = 0; i < individuals.size(); ++i) {
    for (Index v = 0; v < to.rows; ++v) to(v, individuals.first + i) = sums[v][i];
  }
}

void DosageProduct::sum_individuals(Range markers, Matrix from, Matrix to) const {
  constexpr int kLanes = 8;
  for (Index j = markers.first; j < markers.last; ++j) std::fill_n(&to(0, j), to.rows, 0.0);
  for (Index piece = 0; piece * kPiece < from.columns; ++piece) {
    const Range individuals = Range{0, from.columns}.piece(piece, kPiece);
    Piece vectors[kPassVectors] = {};
    for (Index i = 0; i < individuals.size(); ++i) {
      for (Index v = 0; v < from.rows; ++v) vectors[v][i] = from(v, individuals.first + i);
    }
    for (Index marker = markers.first; marker < markers.last; ++marker) {
      Piece cells;
      centre(marker, individuals, cells);
      for (Index v = 0; v < from.rows; ++v) {
        double lanes[kLanes] = {};
        for (Index i = 0; i < kPiece; i += kLanes) {
#pragma GCC unroll 8
          for (int k = 0; k < kLanes; ++k) lanes[k] += cells[i + k] * vectors[v][i + k];
        }
        to(v, marker) += std::accumulate(lanes, lanes + kLanes, 0.0);
      }
    }
  }
}

}  // namespace cubreed::cpu
