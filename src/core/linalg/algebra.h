#pragma once

#include <vector>

#include "core/linalg/algebra_steps.h"
#include "core/linalg/matrix.h"

namespace cubreed {

/// A factor of a product.
struct Operand {
  Matrix matrix;
  bool transposed = false;

  Index rows() const { return transposed ? matrix.columns : matrix.rows; }
  Index columns() const { return transposed ? matrix.rows : matrix.columns; }
};

inline Operand transposed(Matrix matrix) { return {matrix, true}; }

/// A product is stored as `product` times itself, plus `old` times what was there.
struct Blend {
  double product = 1;
  double old = 0;
};

/// Dense linear algebra in a back end's memory, which lasts as long as this object. Of a symmetric
/// matrix, only the upper triangle is read or written. Work may be queued until data are returned.
class Algebra {
 public:
  virtual ~Algebra() = default;

  /// Its cells are not set.
  virtual Matrix allocate(Index rows, Index columns) = 0;
  virtual const int* upload(const std::vector<int>& values) = 0;
  /// A matrix on the host, for reading. It may be the same memory, so `host` must last.
  virtual Matrix adopt(Matrix host) = 0;
  virtual void fill(Matrix to, const ColumnReader& read) = 0;
  virtual std::vector<double> download(Matrix from) = 0;

  virtual void multiply(Operand left, Operand right, Blend blend, Matrix to) = 0;
  /// For a few vectors. `symmetric` must have both its triangles, and either may be read.
  virtual void multiply_symmetric(Matrix symmetric, Matrix vectors, Matrix to) {
    multiply({symmetric}, {vectors}, {}, to);
  }
  /// The symmetric product of `left` with its own transpose.
  virtual void multiply_self(Operand left, Blend blend, Matrix to) = 0;
  /// Replaces a symmetric A by U, where U'U = A. False if A is not positive definite.
  virtual bool factorise(Matrix symmetric) = 0;
  /// Replaces U by the inverse of U'U.
  virtual void invert(Matrix factor) = 0;
  /// Replaces B by T^-1 B, for an upper triangle or its transpose T.
  virtual void solve_left(Operand triangle, Matrix b) = 0;
  /// Replaces B by B U^-1.
  virtual void solve_right(Matrix triangle, Matrix b) = 0;
  /// Returns the `count` largest eigenvalues in rising order, and leaves their vectors in the first
  /// columns.
  virtual std::vector<double> largest_eigenvalues(Matrix symmetric, Index count) = 0;

  virtual void run(const Mirror& step) = 0;
  virtual void run(const AddCells& step) = 0;
  virtual void run(const FillCovariance& step) = 0;
  virtual void run(const TraceColumns& step) = 0;
  virtual void run(const SquareColumns& step) = 0;

  void copy(const double* host, Index stride, Matrix to) {
    fill(to, [=](Index column, Range rows, double* out) {
      for (Index i = rows.first; i < rows.last; ++i) *out++ = host[column * stride + i];
    });
  }
};

/// The part of an Algebra that any back end's executor can supply.
template <class Executor>
class ExecutorAlgebra : public Algebra {
 public:
  template <class Device, class Team>
  ExecutorAlgebra(const Device& device, Team& team) : executor_(device, team) {}

  Executor& executor() { return executor_; }

  Matrix allocate(Index rows, Index columns) override {
    void* memory = executor_.reserve(rows * columns * Index{sizeof(double)});
    return {static_cast<double*>(memory), rows, columns, rows};
  }

  const int* upload(const std::vector<int>& values) override { return executor_.upload(values); }

  void run(const Mirror& step) override { executor_.each(1, step.cells(), step); }
  void run(const AddCells& step) override { executor_.each(1, step.cells(), step); }
  void run(const FillCovariance& step) override { executor_.each(1, step.cells(), step); }
  void run(const TraceColumns& step) override { executor_.sum(1, step.shape(0), step); }
  void run(const SquareColumns& step) override { executor_.sum(1, step.shape(0), step); }

 private:
  Executor executor_;
};

}  // namespace cubreed
