#pragma once

#include "core/linalg/algebra_steps.h"

// Steps (core/base/steps.h) on the sparse design Z of a random term, whose covariance among the
// observations is Z (S (x) K) Z'. core/reml/model.h explains the notation.
namespace cubreed {

/// A sparse matrix in a back end's memory. Row i has the cells from start[i] up to start[i + 1].
struct SparseRows {
  const int* start = nullptr;
  const int* column = nullptr;
  const double* value = nullptr;
};

/// Writes the product of a sparse and a dense matrix.
struct MultiplySparse {
  SparseRows left;
  Matrix right;
  Matrix to;

  Index cells() const { return to.rows * to.columns; }

  CUBREED_SHARED void operator()(int, Index cell) const {
    const Index row = cell % to.rows;
    const Index column = cell / to.rows;
    double total = 0;
    for (int k = left.start[row]; k < left.start[row + 1]; ++k)
      total += left.value[k] * right(left.column[k], column);
    to(row, column) = total;
  }
};

/// The cells of Z, sorted by observation, and K.
struct TermCells {
  SparseRows rows;  // Its columns are the term's, and not its effects.
  const int* observation = nullptr;
  const int* level = nullptr;
  Matrix relation;  // It has no data if K is the identity.

  CUBREED_SHARED double related(int cell, int other) const {
    if (relation.data != nullptr) return relation(level[cell], level[other]);
    return level[cell] == level[other] ? 1 : 0;
  }
};

/// Writes the term's covariance to the upper triangle of a matrix, or adds it if `keeps_old`.
struct AddTermCovariance {
  TermCells term;
  Matrix covariance;  // S.
  Index diagonals;    // How many are visited, from the main one up.
  bool keeps_old;
  Matrix to;

  Index cells() const { return diagonals * to.columns; }

  CUBREED_SHARED void add(Index i, Index k) const {
    const SparseRows& z = term.rows;
    double total = keeps_old ? to(i, k) : 0;
    for (int right = z.start[k]; right < z.start[k + 1]; ++right) {
      for (int left = z.start[i]; left < z.start[i + 1]; ++left) {
        total += z.value[left] * z.value[right] * covariance(z.column[left], z.column[right]) *
                 term.related(left, right);
      }
    }
    to(i, k) = total;
  }
};

/// Takes the columns from the two ends in turn, so that threads get equal parts of the triangle.
CUBREED_SHARED inline void run_range(const AddTermCovariance& step, int, Range range) {
  for (Index turn = range.first / step.diagonals; turn * step.diagonals < range.last; ++turn) {
    const Index k = turn % 2 == 0 ? turn / 2 : step.to.columns - 1 - turn / 2;
    const Index top = k + 1 - step.diagonals;
    const Index first = top + range.first - turn * step.diagonals;
    const Index last = top + range.last - turn * step.diagonals;
    const Index least = top > 0 ? top : 0;
    for (Index i = first > least ? first : least; i < last && i <= k; ++i) step.add(i, k);
  }
}

/// Takes some columns of the lower triangle of a symmetric matrix A, with the diagonal halved. For
/// each cell of Z in those observations, and each of the term's columns b, it writes the cell's
/// part of tr(A Z_b K Z_a'), where a is the cell's own column.
struct TraceCells {
  TermCells term;
  const int* column_start;  // The cells of each of the term's columns, as a range of `by_column`.
  const int* by_column;
  Matrix panel;  // Of A. Its first row and column are both those of `first_observation`.
  Index first_observation;
  Index first_cell;
  Matrix to;  // A row for each b, and a column for each cell from the first.

  CUBREED_SHARED SumShape shape(int) const { return {to.rows * to.columns, kColumnLength}; }

  CUBREED_SHARED Index length(int, Index segment) const {
    return column_start[segment % to.rows + 1] - column_start[segment % to.rows];
  }

  CUBREED_SHARED void finish(int, Index segment, double total) const {
    to(segment % to.rows, segment / to.rows) = total;
  }
};

CUBREED_SHARED inline double add_up(const TraceCells& step, int, Index segment, Range range,
                                    Index stride) {
  const TermCells& term = step.term;
  const auto own = static_cast<int>(step.first_cell + segment / step.to.rows);
  const int* others = step.by_column + step.column_start[segment % step.to.rows];
  const Index k = term.observation[own] - step.first_observation;
  double total = 0;
  for (Index place = range.first; place < range.last; place += stride) {
    const int other = others[place];
    const Index i = term.observation[other] - step.first_observation;
    if (i < k) continue;
    total +=
        (i == k ? 0.5 : 1) * step.panel(i, k) * term.rows.value[other] * term.related(other, own);
  }
  return total * term.rows.value[own];
}

}  // namespace cubreed
