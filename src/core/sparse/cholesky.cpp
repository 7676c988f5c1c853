#include "core/sparse/cholesky.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace cubreed::sparse {
namespace {

double* zeroed_cells(const Structure& structure, Algebra& host) {
  const Matrix cells = host.allocate(structure.cells(), 1);
  std::fill_n(cells.data, cells.rows, 0.0);
  return cells.data;
}

template <int kWidth>
void update_directly(Matrix border, const Overlap& overlap, double* cells) {
  for (Index j = overlap.rows.first; j < border.columns; ++j) {
    double* column = cells + overlap.column_offset(j);
    double right[kWidth];
    std::copy_n(border.data + j * kWidth, kWidth, right);
    const Index end = overlap.rows_end(j);
    for (Index i = overlap.rows.first; i < end; ++i)
      column[overlap.place[i]] -= dot(border.data + i * kWidth, right, kWidth);
  }
}

/// Factorises one panel after another, and leaves out the rows whose pivots are too small.
struct Dropping {
  PanelAlgebra panels;
  double threshold;
  std::vector<int> dropped;

  /// `first` is the position of the triangle's first row.
  void factorise(Matrix triangle, Matrix border, Index first) {
    const std::size_t earlier = dropped.size();
    if (triangle.rows == 1) {
      const bool is_kept = triangle(0, 0) > threshold;
      triangle(0, 0) = is_kept ? std::sqrt(triangle(0, 0)) : 1;
      if (!is_kept) dropped.push_back(static_cast<int>(first));
    } else if (triangle.rows > 1) {
      const Range top{0, triangle.rows / 2};
      const Range rest{top.last, triangle.rows};
      const Matrix shared = triangle.block(top, rest);
      factorise(triangle.block(top, top), shared, first);
      panels.multiply(transposed(shared), {shared}, {-1, 1}, triangle.block(rest, rest));
      factorise(triangle.block(rest, rest), {}, first + rest.first);
    }
    if (border.columns == 0) return;
    panels.solve_left(transposed(triangle), border);
    for (std::size_t k = earlier; k < dropped.size(); ++k) {
      for (Index j = 0; j < border.columns; ++j) border(dropped[k] - first, j) = 0;
    }
  }
};

}  // namespace

Cholesky::Cholesky(const Structure& structure, Algebra& host, Algebra& device, Team& team,
                   std::vector<Dependence> dependences)
    : structure_(structure),
      panels_{host},
      team_(team),
      factor_(zeroed_cells(structure, host)),
      root_(structure.triangle(structure.branches(), factor_), std::move(dependences),
            structure.root().width >= DenseRoot::kLeastForDevice ? device : host),
      places_(structure.longest_reach()) {}

void Cholesky::clear() { std::fill_n(factor_, structure_.cells(), 0.0); }

Matrix Cholesky::tile(Index rows, Index columns) {
  if (static_cast<Index>(tile_.size()) < rows * columns) tile_.resize(rows * columns);
  return {tile_.data(), rows, columns, std::max<Index>(rows, 1)};
}

/// Reading the clock for every small supernode would take as long as its work.
void Cholesky::pace(int s, Index columns) {
  constexpr Index kBetweenPolls = 100000;
  unpolled_ += structure_.supernode(s).width * (1 + structure_.reach(s).size() * columns);
  if (unpolled_ < kBetweenPolls) return;
  unpolled_ = 0;
  team_.poll();
}

std::optional<double> Cholesky::factorise() {
  is_inverted_ = false;
  double total = 0;
  for (int s = 0; s < structure_.branches(); ++s) {
    pace(s, structure_.reach(s).size());
    const Matrix triangle = structure_.triangle(s, factor_);
    if (!panels_.factorise(triangle)) return std::nullopt;
    for (Index k = 0; k < triangle.rows; ++k) total += 2 * std::log(triangle(k, k));
    panels_.solve_left(transposed(triangle), structure_.border(s, factor_));
    update_targets(s);
  }
  const std::optional<double> of_root = root_.factorise();
  if (!of_root || !std::isfinite(total + *of_root)) return std::nullopt;
  return total + *of_root;
}

std::vector<int> Cholesky::factorise_dropping(double threshold) {
  is_inverted_ = false;
  Dropping dropping{panels_, threshold, {}};
  for (int s = 0; s <= structure_.branches(); ++s) {
    pace(s, structure_.reach(s).size());
    dropping.factorise(structure_.triangle(s, factor_), structure_.border(s, factor_),
                       structure_.supernode(s).first);
    update_targets(s);
  }
  return dropping.dropped;
}

/// Takes the cross-products of a supernode's border from the later supernodes.
void Cholesky::update_targets(int s) {
  const Matrix border = structure_.border(s, factor_);
  structure_.for_each_overlap(s, places_.data(), [&](const Overlap& overlap) {
    if (border.rows > kWidestDirect) return update_by_tiles(border, overlap);
    with_direct_width(border.rows,
                      [&](auto width) { update_directly<width()>(border, overlap, factor_); });
  });
}

void Cholesky::update_by_tiles(Matrix border, const Overlap& overlap) {
  for_each_tile(overlap, border.columns, [&](Range rows, Range columns, Matrix products) {
    panels_.multiply(transposed(border.column_block(rows)), {border.column_block(columns)}, {},
                     products);
    for (Index j = columns.first; j < columns.last; ++j) {
      double* column = factor_ + overlap.column_offset(j);
      const double* from = &products(0, j - columns.first);
      const Index end = overlap.rows_end(j);
      for (Index i = rows.first; i < end; ++i) column[overlap.place[i]] -= *from++;
    }
  });
}

void Cholesky::forward(Matrix b) {
  for (int s = 0; s < structure_.branches(); ++s) {
    pace(s, b.columns);
    const Matrix own = b.block(structure_.supernode(s).own(), {0, b.columns});
    const Lists::List reach = structure_.reach(s);
    const Matrix products = tile(reach.size(), b.columns);
    panels_.solve_left(transposed(structure_.triangle(s, factor_)), own);
    panels_.multiply(transposed(structure_.border(s, factor_)), {own}, {}, products);
    for (Index k = 0; k < b.columns; ++k) {
      for (Index i = 0; i < reach.size(); ++i) b(reach[i], k) -= products(i, k);
    }
  }
  root_.forward(b.block(structure_.root().own(), {0, b.columns}));
}

void Cholesky::backward(Matrix b) {
  root_.backward(b.block(structure_.root().own(), {0, b.columns}));
  for (int s = structure_.branches() - 1; s >= 0; --s) {
    pace(s, b.columns);
    const Matrix own = b.block(structure_.supernode(s).own(), {0, b.columns});
    const Lists::List reach = structure_.reach(s);
    const Matrix later = tile(reach.size(), b.columns);
    for (Index k = 0; k < b.columns; ++k) {
      for (Index i = 0; i < reach.size(); ++i) later(i, k) = b(reach[i], k);
    }
    panels_.multiply({structure_.border(s, factor_)}, {later}, {-1, 1}, own);
    panels_.solve_left({structure_.triangle(s, factor_)}, own);
  }
}

void Cholesky::solve(Matrix b) {
  forward(b);
  backward(b);
}

}  // namespace cubreed::sparse
