#pragma once

#include <algorithm>
#include <climits>
#include <numeric>
#include <vector>

#include "core/base/errors.h"
#include "core/base/portable.h"

namespace cubreed::fixed {

/// Of a sparse vector.
struct Cell {
  int row;
  double value;
};

/// A sparse matrix, column after column.
struct Compressed {
  Index rows = 0;
  std::vector<int> start{0};  // Each column's first cell, and then the number of cells.
  std::vector<int> row;
  std::vector<double> value;

  int columns() const { return static_cast<int>(start.size()) - 1; }
  int cells() const { return static_cast<int>(row.size()); }

  /// Adds a cell to the column that is being written.
  void add(Index at, double cell) {
    row.push_back(static_cast<int>(at));
    value.push_back(cell);
  }
  void end_column() { start.push_back(cells()); }

  /// Calls `visit(row, value)` for each cell of a column.
  template <class Visit>
  void for_each(Index column, const Visit& visit) const {
    for (int k = start[column]; k < start[column + 1]; ++k) visit(row[k], value[k]);
  }

  /// `list(add)` is called twice, and each time calls `add(row, column, value)` for every cell.
  /// Each column's cells keep that order.
  template <class List>
  static Compressed gather(Index rows, Index columns, const List& list) {
    Compressed result{rows, std::vector<int>(columns + 1), {}, {}};
    Index cells = 0;
    list([&](int, int column, double) {
      if (++cells > INT_MAX) throw MemoryError("A sparse matrix would have over 2^31 cells.");
      ++result.start[column + 1];
    });
    std::partial_sum(result.start.begin(), result.start.end(), result.start.begin());
    result.row.resize(result.start.back());
    result.value.resize(result.start.back());
    std::vector<int> next = result.start;
    list([&](int at, int column, double cell) {
      result.row[next[column]] = at;
      result.value[next[column]++] = cell;
    });
    return result;
  }

  /// The transpose of the columns from `first` on.
  Compressed transposed(int first = 0) const {
    return gather(columns() - first, rows, [&](const auto& put) {
      for (int j = first; j < columns(); ++j) {
        for_each(j, [&](int i, double cell) { put(j - first, i, cell); });
      }
    });
  }

  template <class Input>
  static Compressed read(const Input& from) {
    Compressed result{from["rows"].integer(0), {}, {}, from["value"].finite()};
    result.row = from["row"].sized(static_cast<Index>(result.value.size())).indices(result.rows);
    result.start = from["start"].filled().integers(0, result.cells());
    from["start"].require(std::is_sorted(result.start.begin(), result.start.end()) &&
                              result.start.front() == 0 && result.start.back() == result.cells(),
                          "does not divide the cells into columns");
    return result;
  }
};

}  // namespace cubreed::fixed
