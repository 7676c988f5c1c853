#include <algorithm>

#include "core/sparse/cholesky.h"

// With Z = A^-1, U Z = U^-T. So for a supernode 1 and the equations 2 that it reaches,
//   Z12 = -U11^-1 U12 Z22   and   Z11 = U11^-1 (U11^-T - U12 Z12'),
// and all of Z22 lies in the panels of later supernodes. Only its upper triangle is stored, so each
// cell that is read serves twice.
namespace cubreed::sparse {
namespace {

constexpr Blend kSubtract{-1, 1};

template <int kWidth>
void multiply_directly(Matrix border, const Overlap& overlap, const double* inverse, Matrix to) {
  for (Index j = overlap.rows.first; j < border.columns; ++j) {
    const double* column = inverse + overlap.column_offset(j);
    double own[kWidth];
    double total[kWidth] = {};
    std::copy_n(border.data + j * kWidth, kWidth, own);
    const Index end = std::min(overlap.rows.last, j);
    for (Index i = overlap.rows.first; i < end; ++i) {
      const double cell = column[overlap.place[i]];
      double other[kWidth];
      std::copy_n(border.data + i * kWidth, kWidth, other);
      for (int k = 0; k < kWidth; ++k) total[k] += other[k] * cell;
      for (int k = 0; k < kWidth; ++k) to.data[i * kWidth + k] -= own[k] * cell;
    }
    const double diagonal = j < overlap.rows.last ? column[overlap.place[j]] : 0;
    for (int k = 0; k < kWidth; ++k) to.data[j * kWidth + k] -= total[k] + own[k] * diagonal;
  }
}

}  // namespace

void Cholesky::multiply_by_tiles(Matrix border, const Overlap& overlap, Matrix to) {
  for_each_tile(overlap, border.columns, [&](Range rows, Range columns, Matrix cells) {
    for (Index j = columns.first; j < columns.last; ++j) {
      const double* column = inverse_ + overlap.column_offset(j);
      double* out = &cells(0, j - columns.first);
      const Index end = overlap.rows_end(j);
      for (Index i = rows.first; i < end; ++i) *out++ = column[overlap.place[i]];
      if (j < rows.last) out[-1] /= 2;  // The diagonal is in both products below.
      std::fill_n(out, rows.last - end, 0.0);
    }
    panels_.multiply({border.column_block(rows)}, {cells}, kSubtract, to.column_block(columns));
    panels_.multiply({border.column_block(columns)}, transposed(cells), kSubtract,
                     to.column_block(rows));
  });
}

void Cholesky::invert_panel(int s) {
  const Matrix triangle = structure_.triangle(s, factor_);
  const Matrix border = structure_.border(s, factor_);
  const Matrix own = structure_.triangle(s, inverse_);
  const Matrix shared = structure_.border(s, inverse_);
  std::fill_n(own.data, own.rows * (own.columns + shared.columns), 0.0);
  structure_.for_each_overlap(s, places_.data(), [&](const Overlap& overlap) {
    if (border.rows > kWidestDirect) return multiply_by_tiles(border, overlap, shared);
    with_direct_width(border.rows, [&](auto width) {
      multiply_directly<width()>(border, overlap, inverse_, shared);
    });
  });
  panels_.solve_left({triangle}, shared);
  for (Index k = 0; k < own.rows; ++k) own(k, k) = 1;
  panels_.solve_left(transposed(triangle), own);
  panels_.multiply({border}, transposed(shared), kSubtract, own);
  panels_.solve_left({triangle}, own);
}

const double* Cholesky::inverse() {
  if (is_inverted_) return inverse_;
  if (inverse_ == nullptr) inverse_ = panels_.host.allocate(structure_.cells(), 1).data;
  root_.invert(structure_.triangle(structure_.branches(), inverse_));
  for (int s = structure_.branches() - 1; s >= 0; --s) {
    pace(s, structure_.reach(s).size());
    invert_panel(s);
  }
  is_inverted_ = true;
  return inverse_;
}

}  // namespace cubreed::sparse
