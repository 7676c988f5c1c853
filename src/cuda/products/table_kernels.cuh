#pragma once

#include "core/linalg/product_engine.h"
#include "cuda/products/products.cuh"

// The kernels that sum a table's columns, and that stage tables and genotypes as doubles.
namespace cubreed::cuda {

/// One warp sums each segment of each column. The first row of `from` must start a segment.
__global__ void __launch_bounds__(kStepThreads)
    sum_segments_kernel(Matrix from, const double* pivot, PerChain<SegmentSums> by_column) {
  const Index segments = ceil_div(from.rows, SegmentSums::kRows);
  const Index column = warp_in_grid() / segments;
  const Index segment = warp_in_grid() % segments;
  if (column >= from.columns) return;
  const Index first = segment * SegmentSums::kRows + threadIdx.x % kWarp;
  const Index last = min(from.rows, (segment + 1) * SegmentSums::kRows);
  ColumnCentre centre{pivot[column], 0};
  SegmentSums sums{};
#pragma unroll 4
  for (Index i = first; i < last; i += kWarp) {
    sums.count += in_form(Form::kPresent, from(i, column), centre);
    sums.sum += in_form(Form::kCentred, from(i, column), centre);
  }
  sums = {warp_sum(sums.count), warp_sum(sums.sum), 0};
  centre.shift = sums.sum / sums.count;
#pragma unroll 4
  for (Index i = first; i < last; i += kWarp)
    sums.squares += in_form(Form::kSquared, from(i, column), centre);
  sums.squares = warp_sum(sums.squares);
  if (threadIdx.x % kWarp == 0) by_column[column][segment] = sums;
}

/// A step that stages a table's columns in the given form. `from` and `to` may be the same matrix.
struct CentreColumns {
  Matrix from;
  const ColumnCentre* centre;
  Form form;
  Matrix to;

  __device__ void operator()(int, Index cell) const {
    const Index row = cell % to.rows;
    const Index column = cell / to.rows;
    to(row, column) = in_form(form, from(row, column), centre[column]);
  }
};

/// A step that stages genotypes, by applying each marker's coding to its allele counts.
template <class Coding>
struct CodeGenotypes {
  PackedPatch from;
  const MarkerCoding* coding;
  double unit;
  Matrix to;

  __device__ void operator()(int, Index cell) const {
    const Index individual = cell % to.rows;
    const Index marker = cell / to.rows;
    const unsigned code = Coding::get(from.data + marker * from.pitch, individual);
    to(individual, marker) = code == Coding::kMissing ? 0 : coding[marker].of(code * unit);
  }
};

}  // namespace cubreed::cuda
