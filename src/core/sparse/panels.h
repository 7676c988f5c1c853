#pragma once

#include <cmath>
#include <type_traits>

#include "core/linalg/algebra.h"

// Dense algebra on a supernode's panel. A pedigree has a supernode for nearly every animal, most of
// them so small that a call of BLAS would cost more than the work, so those take plain loops.
namespace cubreed::sparse {

constexpr Index kWidestPlainTriangle = 12;
constexpr Index kMostPlainProducts = 512;
/// A panel no wider than this works on other panels' cells where they lie. A wider one multiplies
/// by BLAS, on a tile of kTileColumns columns at a time.
constexpr int kWidestDirect = 4;
constexpr Index kTileColumns = 96;

inline double dot(const double* left, const double* right, Index length) {
  double total = 0;
  for (Index k = 0; k < length; ++k) total += left[k] * right[k];
  return total;
}

/// Calls `work(width)` with the width as a constant, so that the loops over it can be unrolled.
template <int kWidth = 1, class Work>
void with_direct_width(int width, const Work& work) {
  if (width == kWidth) {
    work(std::integral_constant<int, kWidth>{});
  } else if constexpr (kWidth < kWidestDirect) {
    with_direct_width<kWidth + 1>(width, work);
  }
}

/// Each method does what Algebra's does.
struct PanelAlgebra {
  Algebra& host;

  bool factorise(Matrix a) const {
    if (a.rows > kWidestPlainTriangle) return host.factorise(a);
    for (Index j = 0; j < a.rows; ++j) {
      solve_left(transposed(a.corner(j, j)), a.block({0, j}, {j, j + 1}));
      const double pivot = a(j, j) - dot(&a(0, j), &a(0, j), j);
      if (!(pivot > 0)) return false;
      a(j, j) = std::sqrt(pivot);
    }
    return true;
  }

  void solve_left(Operand triangle, Matrix b) const {
    if (b.rows > kWidestPlainTriangle) return host.solve_left(triangle, b);
    const Matrix u = triangle.matrix;
    for (Index k = 0; k < b.columns; ++k) {
      double* x = &b(0, k);
      if (triangle.transposed) {
        for (Index i = 0; i < b.rows; ++i) x[i] = (x[i] - dot(&u(0, i), x, i)) / u(i, i);
        continue;
      }
      for (Index j = b.rows - 1; j >= 0; --j) {
        x[j] /= u(j, j);
        for (Index i = 0; i < j; ++i) x[i] -= u(i, j) * x[j];
      }
    }
  }

  void multiply(Operand left, Operand right, Blend blend, Matrix to) const {
    const Index length = left.columns();
    if (to.rows * to.columns * length > kMostPlainProducts)
      return host.multiply(left, right, blend, to);
    const Index left_step = left.transposed ? 1 : left.matrix.stride;
    const Index right_step = right.transposed ? right.matrix.stride : 1;
    for (Index j = 0; j < to.columns; ++j) {
      const double* b = right.matrix.data + (right.transposed ? j : j * right.matrix.stride);
      for (Index i = 0; i < to.rows; ++i) {
        const double* a = left.matrix.data + (left.transposed ? i * left.matrix.stride : i);
        double total = 0;
        for (Index k = 0; k < length; ++k) total += a[k * left_step] * b[k * right_step];
        to(i, j) = blend.product * total + (blend.old == 0 ? 0 : blend.old * to(i, j));
      }
    }
  }
};

}  // namespace cubreed::sparse
