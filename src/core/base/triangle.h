#pragma once

#include <cmath>

#include "core/base/portable.h"

// Small matrices that are symmetric or lower triangular, such as the covariances among traits. They
// are packed by rows of the lower triangle, so a matrix begins with each of its leading blocks.
namespace cubreed {

/// Comes before a loop over a matrix whose size may be known. A GPU keeps it in registers only if
/// all such loops are unrolled.
#ifdef __CUDA_ARCH__
#define CUBREED_UNROLL _Pragma("unroll")
#else
#define CUBREED_UNROLL
#endif

/// The most columns that can covary in the sampler.
constexpr int kMostColumns = 16;

CUBREED_SHARED constexpr int triangle_cells(int size) { return size * (size + 1) / 2; }

CUBREED_SHARED constexpr int cell_of(int i, int j) {
  return i >= j ? triangle_cells(i) + j : triangle_cells(j) + i;
}

constexpr int kMostCells = triangle_cells(kMostColumns);

template <int Size>
struct KnownSize {
  CUBREED_SHARED constexpr operator int() const { return Size; }  // NOLINT(*-explicit-*)
};

/// Returns `job(size)`. From `Least` to `Most` the size has a type of its own, so that the compiler
/// can unroll the loops that it bounds and keep their matrices in registers.
template <int Least, int Most, class Job>
CUBREED_SHARED auto with_known_size(int size, const Job& job) {
  if constexpr (Least > Most) {
    return job(size);
  } else {
    return size == Least ? job(KnownSize<Least>{}) : with_known_size<Least + 1, Most>(size, job);
  }
}

/// The row and the column of a packed cell.
struct CellPlace {
  int row = 0;
  int column;

  CUBREED_SHARED explicit CellPlace(Index cell) : column(static_cast<int>(cell)) {
    while (column > row) column -= ++row;
  }
};

template <class Size>
CUBREED_SHARED void copy_triangle(const double* from, Size size, double* to) {
  CUBREED_UNROLL
  for (int cell = 0; cell < triangle_cells(size); ++cell) to[cell] = from[cell];
}

/// Replaces A by the L of A = LL', and says whether A is positive definite. A pivot of at most
/// `least` times its cell of A gives a column of zeros, which suits a semi-definite A.
CUBREED_SHARED inline bool factorise(double* a, int size, double least = 0) {
  bool is_definite = true;
  for (int i = 0; i < size; ++i) {
    double* row = a + triangle_cells(i);
    for (int j = 0; j <= i; ++j) {
      const double* other = a + triangle_cells(j);
      double left = row[j];
      for (int k = 0; k < j; ++k) left -= row[k] * other[k];
      if (j < i) {
        row[j] = other[j] > 0 ? left / other[j] : 0;
      } else {
        row[i] = left > 0 && left > least * row[i] ? sqrt(left) : 0;
        is_definite = is_definite && row[i] > 0;
      }
    }
  }
  return is_definite;
}

/// Replaces L by its inverse.
CUBREED_SHARED inline void invert_root(double* root, int size) {
  for (int i = 0; i < size; ++i) {
    double* row = root + triangle_cells(i);
    row[i] = 1 / row[i];
    for (int j = 0; j < i; ++j) {
      double total = 0;
      for (int k = j; k < i; ++k) total += row[k] * root[triangle_cells(k) + j];
      row[j] = -total * row[i];
    }
  }
}

/// Replaces A by its inverse, and returns A's log determinant. That is NaN unless A is positive
/// definite. Sweeping on each pivot in turn (Goodnight 1979) takes no root, and one division each.
template <class Size>
CUBREED_SHARED double invert(double* a, Size size) {
  double determinant = 1;
  CUBREED_UNROLL
  for (int k = 0; k < size; ++k) {
    const double pivot = a[cell_of(k, k)];
    determinant *= pivot > 0 ? pivot : NAN;
    const double reciprocal = 1 / pivot;
    CUBREED_UNROLL
    for (int i = 0; i < size; ++i) {
      CUBREED_UNROLL
      for (int j = 0; j < size; ++j) {
        if (j > i || i == k || j == k) continue;
        a[cell_of(i, j)] -= a[cell_of(i, k)] * a[cell_of(j, k)] * reciprocal;
      }
    }
    CUBREED_UNROLL
    for (int i = 0; i < size; ++i) a[cell_of(i, k)] *= reciprocal;
    a[cell_of(k, k)] = -reciprocal;
  }
  CUBREED_UNROLL
  for (int cell = 0; cell < triangle_cells(size); ++cell) a[cell] = -a[cell];
  return log(determinant);
}

/// Of two symmetric matrices.
template <class Size>
CUBREED_SHARED double trace_of_product(const double* a, const double* b, Size size) {
  double total = 0;
  double diagonal = 0;
  CUBREED_UNROLL
  for (int cell = 0; cell < triangle_cells(size); ++cell) total += a[cell] * b[cell];
  CUBREED_UNROLL
  for (int k = 0; k < size; ++k) diagonal += a[cell_of(k, k)] * b[cell_of(k, k)];
  return 2 * total - diagonal;
}

/// Element i of A x, for a symmetric A.
template <class Real, class Size>
CUBREED_SHARED Real symmetric_product(const Real* a, Size size, int i, const Real* x) {
  Real total = 0;
  CUBREED_UNROLL
  for (int j = 0; j < size; ++j) total += a[cell_of(i, j)] * x[j];
  return total;
}

/// Element i of L x.
template <class Real>
CUBREED_SHARED Real lower_product(const Real* root, int i, const Real* x) {
  Real total = 0;
  CUBREED_UNROLL
  for (int j = 0; j <= i; ++j) total += root[triangle_cells(i) + j] * x[j];
  return total;
}

/// Element i of L'x.
template <class Real, class Size>
CUBREED_SHARED Real upper_product(const Real* root, Size size, int i, const Real* x) {
  Real total = 0;
  CUBREED_UNROLL
  for (int j = i; j < size; ++j) total += root[triangle_cells(j) + i] * x[j];
  return total;
}

}  // namespace cubreed
