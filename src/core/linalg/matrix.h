#pragma once

#include <functional>

#include "core/base/portable.h"

namespace cubreed {

/// Column-major doubles that someone else owns, on the host or in a back end's memory.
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

/// A matrix on the host, in whatever form. A missing value reads as NaN.
struct Table {
  Index rows = 0;
  Index columns = 0;
  ColumnReader read;
};

}  // namespace cubreed
