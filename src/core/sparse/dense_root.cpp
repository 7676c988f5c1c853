#include "core/sparse/dense_root.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace cubreed::sparse {
namespace {

constexpr Blend kAdd{1, 1};

Matrix row_block(Matrix whole, Range rows) { return whole.block(rows, {0, whole.columns}); }

}  // namespace

DenseRoot::DenseRoot(Matrix cells, std::vector<Dependence> dependences, Algebra& algebra)
    : algebra_(algebra),
      cells_(cells),
      free_(cells.rows),
      dependences_(std::move(dependences)),
      factor_(algebra.adopt(cells)) {
  for (const Dependence& own : dependences_) free_ -= own.dependent.size();
  // An unknown that depends on none is zero.
  const auto is_empty = [](const Dependence& own) { return own.map.rows * own.map.columns == 0; };
  dependences_.erase(std::remove_if(dependences_.begin(), dependences_.end(), is_empty),
                     dependences_.end());
  for (Dependence& own : dependences_) own.map = algebra.adopt(own.map);
  if (is_remote()) batch_ = algebra.allocate(cells.rows, kBatch);
}

/// With E' = (I, F') and H = A12 + F'A22 / 2, E'A E = A11 + H F + F'H'.
void DenseRoot::remove_dependents() {
  const Range free{0, free_};
  const Range rest{free_, factor_.rows};
  algebra_.run(Mirror{factor_.block(rest, rest)});
  for (const Dependence& own : dependences_) {
    algebra_.multiply(transposed(own.map), {factor_.block(own.dependent, rest)}, {0.5, 1},
                      factor_.block(own.basis, rest));
  }
  for (const Dependence& own : dependences_) {
    const Matrix half = factor_.block(free, own.dependent);
    algebra_.multiply({half}, {own.map}, kAdd, factor_.block(free, own.basis));
    algebra_.multiply(transposed(own.map), transposed(half), kAdd, factor_.block(own.basis, free));
  }
}

std::optional<double> DenseRoot::factorise() {
  if (free_ == 0) return 0;
  if (is_remote()) algebra_.copy(cells_.data, cells_.stride, factor_);
  if (!dependences_.empty()) remove_dependents();
  if (!algebra_.factorise(triangle())) return std::nullopt;
  double total = 0;
  for (const double pivot : algebra_.download({factor_.data, 1, free_, factor_.stride + 1}))
    total += 2 * std::log(pivot);
  return total;
}

void DenseRoot::download(Matrix from, Matrix to) {
  for (Index k = 0; k * kBatch < to.columns; ++k) {
    const Range columns = Range{0, to.columns}.piece(k, kBatch);
    const std::vector<double> cells = algebra_.download(from.column_block(columns));
    for (Index j = 0; j < columns.size(); ++j)
      std::copy_n(&cells[j * to.rows], to.rows, &to(0, columns.first + j));
  }
}

template <class Work>
void DenseRoot::in_place(Matrix b, const Work& work) {
  for (Index k = 0; free_ > 0 && k * kBatch < b.columns; ++k) {
    const Matrix part = b.column_block(Range{0, b.columns}.piece(k, kBatch));
    const Matrix own = is_remote() ? batch_.corner(part.rows, part.columns) : part;
    if (is_remote()) algebra_.copy(part.data, part.stride, own);
    work(own);
    if (is_remote()) download(own, part);
  }
}

void DenseRoot::forward(Matrix b) {
  in_place(b, [&](Matrix part) {
    for (const Dependence& own : dependences_) {
      algebra_.multiply(transposed(own.map), {row_block(part, own.dependent)}, kAdd,
                        row_block(part, own.basis));
    }
    algebra_.solve_left(transposed(triangle()), row_block(part, {0, free_}));
  });
  for (Index k = 0; k < b.columns; ++k)
    std::fill_n(b.data + k * b.stride + free_, b.rows - free_, 0);
}

void DenseRoot::backward(Matrix b) {
  in_place(b, [&](Matrix part) {
    algebra_.solve_left({triangle()}, row_block(part, {0, free_}));
    for (const Dependence& own : dependences_) {
      algebra_.multiply({own.map}, {row_block(part, own.basis)}, {},
                        row_block(part, own.dependent));
    }
  });
}

void DenseRoot::invert(Matrix to) {
  const Range free{0, free_};
  const Range rest{free_, factor_.rows};
  if (is_remote() && inverse_.data == nullptr) inverse_ = algebra_.allocate(to.rows, to.rows);
  const Matrix inverse = is_remote() ? inverse_ : to;
  if (rest.size() > 0) {
    algebra_.fill(inverse,
                  [](Index, Range rows, double* out) { std::fill_n(out, rows.size(), 0.0); });
  }
  if (free_ > 0) {
    const Matrix corner = inverse.block(free, free);
    if (is_remote()) {
      algebra_.run(AddCells{triangle(), corner, false});
    } else {
      algebra_.copy(factor_.data, factor_.stride, corner);
    }
    algebra_.invert(corner);
    if (!dependences_.empty()) algebra_.run(Mirror{corner});
  }
  for (const Dependence& own : dependences_) {
    algebra_.multiply({inverse.block(free, own.basis)}, transposed(own.map), {},
                      inverse.block(free, own.dependent));
  }
  for (const Dependence& own : dependences_) {
    algebra_.multiply({own.map}, {inverse.block(own.basis, rest)}, {},
                      inverse.block(own.dependent, rest));
  }
  if (is_remote()) download(inverse, to);
}

}  // namespace cubreed::sparse
