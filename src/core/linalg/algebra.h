#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "core/linalg/algebra_steps.h"
#include "core/linalg/design_steps.h"
#include "core/linalg/matrix.h"

namespace cubreed {

class GenotypeProduct;
struct GenotypeView;
namespace iterative {
class StepRunner;
}

/// One side of a matrix product, which may be used transposed.
struct Operand {
  Matrix matrix;
  bool transposed = false;

  Index rows() const { return transposed ? matrix.columns : matrix.rows; }
  Index columns() const { return transposed ? matrix.rows : matrix.columns; }
};

inline Operand transposed(Matrix matrix) { return {matrix, true}; }

/// How a product is stored: the result is `product` times the new product plus `old` times what the
/// destination held. These are BLAS's alpha and beta.
struct Blend {
  double product = 1;
  double old = 0;
};

/// Dense linear algebra on matrices in a back end's memory, which stay allocated until this object
/// is destroyed. Only the upper triangle of a symmetric matrix is read or written. A back end may
/// queue the work, and waits for it only when it returns data to the host.
class Algebra {
 public:
  virtual ~Algebra() = default;

  /// The new matrix's cells are not initialised.
  virtual Matrix allocate(Index rows, Index columns) = 0;
  virtual const int* upload(const std::vector<int>& values) = 0;
  /// Makes a matrix on the host readable by the back end. The CPU does not copy it, so `host` must
  /// outlive the result.
  virtual Matrix adopt(Matrix host) = 0;
  virtual void fill(Matrix to, const ColumnReader& read) = 0;
  virtual std::vector<double> download(Matrix from) = 0;

  virtual void multiply(Operand left, Operand right, Blend blend, Matrix to) = 0;
  /// Multiplies a symmetric matrix by a few vectors. Both of its triangles must be filled in, since
  /// a back end may read either.
  virtual void multiply_symmetric(Matrix symmetric, Matrix vectors, Matrix to) {
    multiply({symmetric}, {vectors}, {}, to);
  }
  /// Multiplies `left` by its own transpose, and writes the upper triangle.
  virtual void multiply_self(Operand left, Blend blend, Matrix to) = 0;
  /// Replaces a symmetric A by its Cholesky factor U, where U'U = A. Returns false if A is not
  /// positive definite.
  virtual bool factorise(Matrix symmetric) = 0;
  /// Replaces U by the inverse of U'U.
  virtual void invert(Matrix factor) = 0;
  /// Replaces B by T^-1 B, where T is an upper triangle or its transpose.
  virtual void solve_left(Operand triangle, Matrix b) = 0;
  /// Replaces B by B U^-1.
  virtual void solve_right(Matrix triangle, Matrix b) = 0;
  /// Returns the `count` largest eigenvalues in increasing order, and overwrites the first `count`
  /// columns with their eigenvectors.
  virtual std::vector<double> largest_eigenvalues(Matrix symmetric, Index count) = 0;
  /// Does the same for all the eigenvalues, and may take room for two more such matrices to be
  /// faster.
  virtual std::vector<double> decompose(Matrix symmetric) {
    return largest_eigenvalues(symmetric, symmetric.rows);
  }

  /// Runs `job(k)` for each k below `count`, perhaps on several threads at once. The jobs must be
  /// independent, and may call only multiply(), multiply_self() and decompose() of small matrices.
  virtual void side_by_side(Index count, const std::function<void(Index)>& job) {
    for (Index k = 0; k < count; ++k) job(k);
  }

  /// Its products join this object's queue. `mean` is each marker's mean allele count, from 0 to
  /// the ploidy. This object and the genotypes must outlive the result.
  virtual std::unique_ptr<GenotypeProduct> genotype_product(const GenotypeView& genotypes,
                                                            const std::vector<double>& mean) = 0;
  virtual std::unique_ptr<iterative::StepRunner> step_runner() = 0;

  virtual void run(const Mirror& step) = 0;
  virtual void run(const AddCells& step) = 0;
  virtual void run(const SquareColumns& step) = 0;
  virtual void run(const FillIdentity& step) = 0;
  virtual void run(const ScaleCells& step) = 0;
  virtual void run(const MultiplyBlocks& step) = 0;
  virtual void run(const MultiplySparse& step) = 0;
  virtual void run(const AddTermCovariance& step) = 0;
  virtual void run(const PairProducts& step) = 0;
  virtual void run(const TraceCells& step) = 0;

  void copy(const double* host, Index stride, Matrix to) {
    fill(to, [=](Index column, Range rows, double* out) {
      for (Index i = rows.first; i < rows.last; ++i) *out++ = host[column * stride + i];
    });
  }
};

/// Implements the methods of Algebra that need only a back end's Executor.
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
  void run(const SquareColumns& step) override { executor_.sum(1, step.shape(0), step); }
  void run(const FillIdentity& step) override { executor_.each(1, step.cells(), step); }
  void run(const ScaleCells& step) override { executor_.each(1, step.cells(), step); }
  void run(const MultiplyBlocks& step) override { executor_.each(1, step.cells(), step); }
  void run(const MultiplySparse& step) override { executor_.each(1, step.cells(), step); }
  void run(const AddTermCovariance& step) override { executor_.each(1, step.cells(), step); }
  void run(const PairProducts& step) override { executor_.sum(1, step.shape(0), step); }
  void run(const TraceCells& step) override { executor_.sum(1, step.shape(0), step); }

 private:
  Executor executor_;
};

}  // namespace cubreed
