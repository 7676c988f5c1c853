#pragma once

#include <memory>

#include "core/linalg/algebra.h"
#include "cuda/runtime/executor.cuh"
#include "cuda/runtime/libraries.cuh"
#include "cuda/runtime/transfer.cuh"

namespace cubreed::cuda {

/// Dense algebra on cuBLAS and cuSOLVER, each of which is started at its first use.
class Algebra final : public ExecutorAlgebra<Executor> {
 public:
  Algebra(int device, Team& team) : ExecutorAlgebra(device, team), transfer_(executor()) {}

  Transfer& transfer() { return transfer_; }
  cublasHandle_t blas();

  Matrix adopt(Matrix host) override;
  void fill(Matrix to, const ColumnReader& read) override;
  std::vector<double> download(Matrix from) override;

  void multiply(Operand left, Operand right, Blend blend, Matrix to) override;
  void multiply_self(Operand left, Blend blend, Matrix to) override;
  bool factorise(Matrix symmetric) override;
  void invert(Matrix factor) override;
  void solve_left(Operand triangle, Matrix b) override;
  void solve_right(Matrix triangle, Matrix b) override;
  std::vector<double> largest_eigenvalues(Matrix symmetric, Index count) override;

  std::unique_ptr<GenotypeProduct> genotype_product(const GenotypeView& genotypes,
                                                    const std::vector<double>& mean) override;
  std::unique_ptr<iterative::StepRunner> step_runner() override;

 private:
  cusolverDnHandle_t solver();
  /// Runs `routine(work, status)` with a workspace of `cells` doubles, and returns its status.
  template <class Routine>
  int with_work(Index cells, const Routine& routine);

  Transfer transfer_;
  std::shared_ptr<cublasContext> blas_;
  std::shared_ptr<cusolverDnContext> solver_;
  Matrix work_;
  int* status_ = nullptr;
};

}  // namespace cubreed::cuda
