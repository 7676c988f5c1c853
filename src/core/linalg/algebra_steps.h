#pragma once

#include "core/base/steps.h"
#include "core/linalg/matrix.h"

// The dense operations that BLAS and LAPACK lack, written as steps for an Executor
// (core/base/steps.h). They ignore the argument that numbers the chain.
namespace cubreed {

/// The typical length that sums over columns report. It is short enough that an Executor does not
/// split them: there are already enough columns to keep every thread busy.
constexpr Index kColumnLength = 128;

/// Copies the upper triangle to the lower.
struct Mirror {
  Matrix square;

  Index cells() const { return square.rows * square.rows; }

  CUBREED_SHARED void operator()(int, Index cell) const {
    const Index row = cell % square.rows;
    const Index column = cell / square.rows;
    if (row > column) square(row, column) = square(column, row);
  }
};

/// Adds one matrix to another if `keeps_old`, and otherwise copies it there.
struct AddCells {
  Matrix from;
  Matrix to;
  bool keeps_old;

  Index cells() const { return to.rows * to.columns; }

  CUBREED_SHARED void operator()(int, Index cell) const {
    const Index row = cell % to.rows;
    const Index column = cell / to.rows;
    to(row, column) = from(row, column) + (keeps_old ? to(row, column) : 0);
  }
};

/// Writes ones on the diagonal, and zeros elsewhere.
struct FillIdentity {
  Matrix to;

  Index cells() const { return to.rows * to.columns; }

  CUBREED_SHARED void operator()(int, Index cell) const {
    const Index row = cell % to.rows;
    const Index column = cell / to.rows;
    to(row, column) = row == column ? 1 : 0;
  }
};

/// Multiplies each cell by its own factor. With a step of zero, rows or columns share factors.
struct ScaleCells {
  Matrix from;
  const double* factors;
  Index row_step;
  Index column_step;
  Matrix to;

  Index cells() const { return to.rows * to.columns; }

  CUBREED_SHARED void operator()(int, Index cell) const {
    const Index row = cell % to.rows;
    const Index column = cell / to.rows;
    to(row, column) = from(row, column) * factors[row * row_step + column * column_step];
  }
};

/// Multiplies by a small matrix that differs from row to row. Each run of `inputs` columns of
/// `from` gives a run of `outputs` columns of `to`.
struct MultiplyBlocks {
  Matrix blocks;  // Each row holds a matrix of `outputs` by `inputs`, in column-major order.
  Index outputs;
  Index inputs;
  Matrix from;
  Matrix to;

  Index cells() const { return to.rows * to.columns; }

  CUBREED_SHARED void operator()(int, Index cell) const {
    const Index row = cell % to.rows;
    const Index column = cell / to.rows;
    const Index output = column % outputs;
    const Index first = column / outputs * inputs;
    double total = 0;
    for (Index k = 0; k < inputs; ++k)
      total += blocks(row, output + k * outputs) * from(row, first + k);
    to(row, column) = total;
  }
};

/// The layout of a stack of matrices: the cells from one matrix, column or row to the next.
struct StackSteps {
  Index matrix;
  Index column;
  Index row;
};

/// For each matrix of two stacks, writes the products of some pairs of a left and a right column.
struct PairProducts {
  const double* left;
  const double* right;
  StackSteps steps;
  Index rows;
  const int* pairs;  // The left and the right column of each.
  Matrix to;         // A row for each pair and a column for each matrix.

  CUBREED_SHARED SumShape shape(int) const { return {to.rows * to.columns, kColumnLength}; }
  CUBREED_SHARED Index length(int, Index) const { return rows; }
  CUBREED_SHARED void finish(int, Index segment, double total) const {
    to(segment % to.rows, segment / to.rows) = total;
  }
};

CUBREED_SHARED inline double add_up(const PairProducts& step, int, Index segment, Range range,
                                    Index stride) {
  const int* pair = step.pairs + 2 * (segment % step.to.rows);
  const Index matrix = segment / step.to.rows * step.steps.matrix;
  const double* left = step.left + matrix + pair[0] * step.steps.column;
  const double* right = step.right + matrix + pair[1] * step.steps.column;
  double total = 0;
  for (Index i = range.first; i < range.last; i += stride)
    total += left[i * step.steps.row] * right[i * step.steps.row];
  return total;
}

/// Writes each column's sum of squares.
struct SquareColumns {
  Matrix from;
  double* to;

  CUBREED_SHARED SumShape shape(int) const { return {from.columns, kColumnLength}; }
  CUBREED_SHARED Index length(int, Index) const { return from.rows; }
  CUBREED_SHARED double addend(int, Index column, Index i) const {
    return from(i, column) * from(i, column);
  }
  CUBREED_SHARED void finish(int, Index column, double total) const { to[column] = total; }
};

}  // namespace cubreed
