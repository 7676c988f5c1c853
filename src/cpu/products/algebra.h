#pragma once

#include "core/linalg/algebra.h"
#include "cpu/runtime/executor.h"

namespace cubreed::cpu {

/// Dense algebra on the BLAS and LAPACK that R uses. While this object exists, OpenBLAS uses as
/// many threads as the team has.
class Algebra final : public ExecutorAlgebra<Executor> {
 public:
  Algebra(const InstructionSet& instruction_set, Team& team);
  ~Algebra() override;

  Matrix adopt(Matrix host) override { return host; }
  void fill(Matrix to, const ColumnReader& read) override;
  std::vector<double> download(Matrix from) override;

  void multiply(Operand left, Operand right, Blend blend, Matrix to) override;
  void multiply_symmetric(Matrix symmetric, Matrix vectors, Matrix to) override;
  void multiply_self(Operand left, Blend blend, Matrix to) override;
  bool factorise(Matrix symmetric) override;
  void invert(Matrix factor) override;
  void solve_left(Operand triangle, Matrix b) override;
  void solve_right(Matrix triangle, Matrix b) override;
  std::vector<double> largest_eigenvalues(Matrix symmetric, Index count) override;
  std::vector<double> decompose(Matrix symmetric) override;
  void side_by_side(Index count, const std::function<void(Index)>& job) override;

  std::unique_ptr<GenotypeProduct> genotype_product(const GenotypeView& genotypes,
                                                    const std::vector<double>& mean) override;
  std::unique_ptr<iterative::StepRunner> step_runner() override;

 private:
  int earlier_threads_;
};

}  // namespace cubreed::cpu
