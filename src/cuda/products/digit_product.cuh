#pragma once

#include <cstdint>
#include <vector>

#include "core/linalg/genotype_product.h"
#include "cuda/runtime/transfer.cuh"

namespace cubreed::cuda {

/// Multiplies hard calls by the digits of core/linalg/rounded_vectors.h, on the int8 tensor cores.
/// One copy of the calls serves both directions. Its memory belongs to the executor.
class DigitProduct final : public GenotypeProduct {
 public:
  DigitProduct(Executor& executor, Transfer& transfer, const GenotypeView& calls,
               const std::vector<double>& mean);
  static double bytes(GenotypeShape shape);

  void multiply(Matrix by_marker, Matrix by_individual, int bits) override;
  void multiply_transposed(Matrix by_individual, Matrix by_marker, int bits) override;

 private:
  void arrange(Transfer& transfer, const GenotypeView& calls);
  void run_passes(Matrix from, Matrix to, int bits, bool over_markers);
  void run_pass(Matrix from, Matrix to, int digits, bool over_markers);

  Executor& executor_;
  GenotypeShape padded_;
  uint4* tiles_;
  bool has_missing_ = false;
  const double* mean_;

  // Room for one pass.
  std::uint64_t* peak_;
  double* total_;
  std::uint64_t* digits_;
  int* sums_;
};

}  // namespace cubreed::cuda
