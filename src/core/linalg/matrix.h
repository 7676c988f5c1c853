#pragma once

#include <functional>

#include "core/base/portable.h"

namespace cubreed {

/// A view of a column-major matrix of doubles, on the host or in a back end's memory. It does not
/// own the cells. `stride` is the number of cells from the start of one column to the next.
struct Matrix {
  double* data = nullptr;
  Index rows = 0;
  Index columns = 0;
  Index stride = 0;

  CUBREED_SHARED double& operator()(Index row, Index column) const {
    return data[column * stride + row];
  }

  Matrix block(Range row_range, Range column_range) const {
    return {data + column_range.first * stride + row_range.first, row_range.size(),
            column_range.size(), stride};
  }

  Matrix corner(Index height, Index width) const { return {data, height, width, stride}; }
  Matrix column_block(Range range) const { return block({0, rows}, range); }
};

/// Writes some rows of one column to `out`. Any thread may call it.
using ColumnReader = std::function<void(Index column, Range rows, double* out)>;

/// A matrix on the host that is read through a function, so that it may be stored as doubles,
/// integers or packed genotypes. A missing value is read as NaN.
struct Table {
  Index rows = 0;
  Index columns = 0;
  ColumnReader read;
};

}  // namespace cubreed
