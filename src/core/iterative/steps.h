#pragma once

#include <algorithm>
#include <variant>

#include "core/base/random.h"
#include "core/base/steps.h"
#include "core/linalg/matrix.h"

// The light arithmetic of the iterative solver, written once for both back ends. Each step writes
// cell k of one row, and device.h runs it for all rows and cells.
namespace cubreed::iterative {

/// Several vectors in a back end's memory. A row has one cell of each, side by side, so that a
/// sparse product reads them all in one visit. It does not own the cells.
struct Vectors {
  double* data = nullptr;
  Index rows = 0;
  Index width = 0;

  CUBREED_SHARED double& operator()(Index row, Index k) const { return data[row * width + k]; }

  Vectors part(Range range) const { return {data + range.first * width, range.size(), width}; }
  /// Joins each run of `columns` rows, such as the traits of one animal, into one row.
  Vectors joined(Index columns) const { return {data, rows / columns, width * columns}; }
  /// The same cells, with a column for each row.
  Matrix matrix() const { return {data, width, rows, width}; }
};

/// A number for each of the `columns` that a row joins. With no data, they are all 1.
struct Factors {
  const double* data = nullptr;
  int columns = 1;

  CUBREED_SHARED double operator()(Index row, Index k, Index width) const {
    if (data == nullptr) return 1;
    if (columns == 1) return data[row];
    if (columns == width) return data[row * columns + k];
    return data[row * columns + static_cast<int>(k) * columns / static_cast<int>(width)];
  }
};

/// to = weight * factors * from + keep * to. A side with a multiplier of zero is not read.
struct AddScaled {
  Vectors from;
  double weight;
  Factors factors;
  Vectors to;
  double keep;

  CUBREED_SHARED void operator()(Index row, Index k) const {
    const double added = weight == 0 ? 0 : weight * factors(row, k, to.width) * from(row, k);
    to(row, k) = keep == 0 ? added : added + keep * to(row, k);
  }
};

/// Moves each solution along its direction by its own `length`, and updates its residual.
struct Move {
  const double* length;
  Vectors direction;
  Vectors product;
  Vectors solution;
  Vectors residual;

  CUBREED_SHARED void operator()(Index row, Index k) const {
    solution(row, k) += length[k] * direction(row, k);
    residual(row, k) -= length[k] * product(row, k);
  }
};

/// Turns each direction towards its preconditioned residual, and keeps a `share` of it.
struct Turn {
  const double* share;
  Vectors preconditioned;
  Vectors direction;

  CUBREED_SHARED void operator()(Index row, Index k) const {
    direction(row, k) = preconditioned(row, k) + share[k] * direction(row, k);
  }
};

/// Adds up each tile of kRun * kRun rows to kRun rows, after multiplying by any `right`.
struct AddTiles {
  static constexpr Index kRun = 32;
  Vectors left;
  Vectors right;
  Vectors to;

  static Index rows_after(Index rows) { return ceil_div(rows, kRun * kRun) * kRun; }

  CUBREED_SHARED void operator()(Index row, Index k) const {
    const Index first = row / kRun * kRun * kRun + row % kRun;
    const Index last = first + kRun * kRun < left.rows ? first + kRun * kRun : left.rows;
    double total = 0;
    if (right.data == nullptr) {
      for (Index i = first; i < last; i += kRun) total += left(i, k);
    } else {
      for (Index i = first; i < last; i += kRun) total += left(i, k) * right(i, k);
    }
    to(row, k) = total;
  }
};

/// One sum of a sparse product: of `count` cells from the `first`, or with a negative count, of so
/// many rows of partial sums.
struct RowSum {
  Index first;
  int count;
  int row;
};

/// to = base + weight * factors * (a sparse matrix times `from`). The factors may scale the base
/// too, and there may be no base.
struct Gather {
  const RowSum* sums;
  const int* index;
  const double* value;
  Vectors partial;
  Vectors from;
  double weight;
  Factors factors;
  Vectors base;
  bool scales_base;
  Vectors to;

  CUBREED_SHARED void operator()(Index item, Index k) const { write<1>(item, k); }

  /// Writes so many `Cells` from cell k.
  template <int Cells>
  CUBREED_SHARED void write(Index item, Index k) const {
    const RowSum sum = sums[item];
    double total[Cells] = {};
    for (Index i = sum.first; i < sum.first + sum.count; ++i) {
      const double* cells = &from(index[i], k);
      for (int j = 0; j < Cells; ++j) total[j] += value[i] * cells[j];
    }
    for (Index i = sum.first; i < sum.first - sum.count; ++i) {
      for (int j = 0; j < Cells; ++j) total[j] += partial(i, k + j);
    }
    for (int j = 0; j < Cells; ++j) {
      const double factor = factors(sum.row, k + j, to.width);
      const double old = base.data == nullptr ? 0 : base(sum.row, k + j);
      to(sum.row, k + j) = weight * factor * total[j] + (scales_base ? factor * old : old);
    }
  }
};

/// Copies between the rows of `chosen` and their `places` among `all`.
struct CopyRows {
  const int* places;
  Vectors chosen;
  Vectors all;
  bool is_to_all;

  CUBREED_SHARED void operator()(Index row, Index k) const {
    if (is_to_all) {
      all(places[row], k) = chosen(row, k);
    } else {
      chosen(row, k) = all(places[row], k);
    }
  }
};

/// Multiplies each run of `columns` rows by a square matrix, which is stored row by row.
struct MixColumns {
  const double* matrix;
  int columns;
  Vectors from;
  Vectors to;

  CUBREED_SHARED void operator()(Index row, Index k) const {
    const Index column = static_cast<int>(row) % columns;
    double total = 0;
    for (Index j = 0; j < columns; ++j)
      total += matrix[column * columns + j] * from(row - column + j, k);
    to(row, k) = total;
  }
};

/// An observation's row of a matrix among the observations of its record.
struct RecordRow {
  int first;     // Of its cells, in a table of all such rows.
  int count;     // The record's observations.
  int position;  // Its own place among them.
};

/// Multiplies by a matrix with a block for each record, between two diagonal matrices.
struct MixRecords {
  const int* kind;  // Each observation's place in `kinds`.
  const RecordRow* kinds;
  const double* table;
  Factors before;
  Factors after;
  Vectors from;
  Vectors to;

  CUBREED_SHARED void operator()(Index row, Index k) const {
    const RecordRow own = kinds[kind[row]];
    double total = 0;
    for (Index j = 0; j < own.count; ++j) {
      const Index other = row - own.position + j;
      total += table[own.first + j] * before(other, k, 1) * from(other, k);
    }
    to(row, k) = after(row, k, 1) * total;
  }
};

/// Writes 1 or -1 at random. They depend only on the `source`, the row and the sample's number.
struct DrawSigns {
  int source;
  int first_sample;
  Vectors to;

  CUBREED_SHARED void operator()(Index row, Index k) const {
    RandomStream stream({}, source, first_sample + static_cast<int>(k), Purpose::kSimulated, row);
    to(row, k) = stream.uniform() < 0.5 ? -1 : 1;
  }
};

/// Copies between Vectors and the host's layout. That has a column for each of the `columns` of
/// each vector in turn.
struct Transpose {
  double* as_on_host;
  int columns;
  Vectors vectors;
  bool is_to_host;

  CUBREED_SHARED void operator()(Index row, Index k) const {
    const Index levels = vectors.rows / columns;
    double& cell = as_on_host[(k * columns + row % columns) * levels + row / columns];
    if (is_to_host) {
      cell = vectors(row, k);
    } else {
      vectors(row, k) = cell;
    }
  }
};

using AnyStep = std::variant<AddScaled, Move, Turn, AddTiles, Gather, CopyRows, MixColumns,
                             MixRecords, DrawSigns, Transpose>;

/// One of those as a step for an Executor (core/base/steps.h), which counts the cells row by row.
template <class Step>
struct ByRow {
  Step step;
  Index first_row;
  Index width;
};

template <class Step>
void run_cells(const Step& step, Index row, Range cells) {
  for (Index k = cells.first; k < cells.last; ++k) step(row, k);
}

/// A processor mispredicts the length of each sum, so several cells share one pass over it.
inline void run_cells(const Gather& step, Index item, Range cells) {
  Index k = cells.first;
  for (; k + 8 <= cells.last; k += 8) step.write<8>(item, k);
  for (; k + 3 <= cells.last; k += 3) step.write<3>(item, k);
  if (k + 2 == cells.last) step.write<2>(item, k);
  if (k + 1 == cells.last) step.write<1>(item, k);
}

/// A thread of a GPU has one cell, and a thread of a CPU a long run of them.
template <class Step>
CUBREED_SHARED void run_range(const ByRow<Step>& by_row, int, Range cells) {
  const Index width = by_row.width;
  Index row = by_row.first_row + cells.first / width;
#ifdef __CUDA_ARCH__
  by_row.step(row, cells.first % width);
#else
  if (width == 1) {
    for (const Index last = row + cells.size(); row < last; ++row) by_row.step(row, 0);
    return;
  }
  for (Index k = cells.first % width, left = cells.size(); left > 0; left -= width - k, k = 0)
    run_cells(by_row.step, row++, {k, std::min(width, k + left)});
#endif
}

}  // namespace cubreed::iterative
