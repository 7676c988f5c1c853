#include "cpu/products/symmetric_product.h"

#include <algorithm>
#include <vector>

namespace cubreed::cpu {
namespace {

constexpr Index kVectorsAtOnce = 12;
constexpr Index kBandColumns = 64;
/// The vectors and products of this many rows stay in the second-level cache.
constexpr Index kTileRows = 1024;

/// Stores vectors in groups of four. Each group has one VectorRow for every row.
class VectorGroups {
 public:
  VectorGroups(Index rows, Index vectors) : rows_(rows), cells_(rows * ceil_div(vectors, 4)) {}

  Index groups() const { return static_cast<Index>(cells_.size()) / rows_; }
  VectorRow* at(Index row, Index group) { return &cells_[group * rows_ + row]; }
  double& operator()(Index row, Index vector) { return at(row, vector / 4)->of[vector % 4]; }

 private:
  Index rows_;
  std::vector<VectorRow> cells_;
};

/// Accumulates what one thread's bands of columns add to the products.
struct PartialProduct {
  Matrix symmetric;
  VectorGroups& vectors;
  VectorGroups& products;
  const RelationshipKernels& kernels;

  void add_band(Range band) {
    const Index whole = band.first + band.size() / 4 * 4;
    for (Index top = 0; top < whole; top += kTileRows) {
      for (Index k = std::max(band.first, top); k < whole; k += 4) {
        add_mirrored({top, std::min(top + kTileRows, k)}, k);
      }
    }
    for (Index k = band.first; k < band.last; ++k) {
      for (Index i = k < whole ? k / 4 * 4 : 0; i <= k; ++i) add_cell(i, k);
    }
  }

  void add_mirrored(Range rows, Index column) {
    const Matrix cells = symmetric.block(rows, {column, column + 4});
    const double* ahead = &symmetric(rows.first, std::min(column + 4, symmetric.columns - 4));
    for (Index group = 0; group < vectors.groups(); ++group) {
      kernels.multiply_mirrored(cells, ahead,
                                {vectors.at(rows.first, group), products.at(rows.first, group)},
                                {vectors.at(column, group), products.at(column, group)});
    }
  }

  void add_cell(Index i, Index k) {
    for (Index vector = 0; vector < 4 * vectors.groups(); ++vector) {
      products(i, vector) += symmetric(i, k) * vectors(k, vector);
      if (i != k) products(k, vector) += symmetric(i, k) * vectors(i, vector);
    }
  }
};

/// Threads take the bands of columns in a fixed rotation, so that the same number of threads always
/// gives the same sums.
void multiply_few(Matrix symmetric, Matrix vectors, Matrix to, Executor& executor) {
  const Index size = symmetric.rows;
  const Index bands = ceil_div(size, kBandColumns);
  const auto threads =
      static_cast<int>(std::min<Index>(executor.team().size(), ceil_div(bands, 8)));
  VectorGroups grouped(size, vectors.columns);
  std::vector<VectorGroups> products(threads, grouped);
  for (Index i = 0; i < size; ++i) {
    for (Index k = 0; k < vectors.columns; ++k) grouped(i, k) = vectors(i, k);
  }
  executor.team().run(threads, [&](int thread) {
    PartialProduct own{symmetric, grouped, products[thread],
                       executor.instruction_set().relationships};
    for (Index band = thread; band < bands; band += threads) {
      own.add_band(Range{0, size}.piece(band, kBandColumns));
    }
  });
  executor.team().for_each(bands, [&](Index band) {
    const Range rows = Range{0, size}.piece(band, kBandColumns);
    for (Index k = 0; k < to.columns; ++k) {
      for (Index i = rows.first; i < rows.last; ++i) {
        to(i, k) = 0;
        for (VectorGroups& partial : products) to(i, k) += partial(i, k);
      }
    }
  });
}

}  // namespace

void multiply_symmetric(Matrix symmetric, Matrix vectors, Matrix to, Executor& executor) {
  for (Index piece = 0; piece < ceil_div(vectors.columns, kVectorsAtOnce); ++piece) {
    const Range some = Range{0, vectors.columns}.piece(piece, kVectorsAtOnce);
    multiply_few(symmetric, vectors.column_block(some), to.column_block(some), executor);
    executor.team().poll();
  }
}

}  // namespace cubreed::cpu
