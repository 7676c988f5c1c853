#include "core/linalg/genotype_steps.h"
#include "cuda/products/algebra.cuh"
#include "cuda/runtime/backend.cuh"

namespace cubreed::cuda {

std::unique_ptr<GenotypeProduct> Algebra::genotype_product(const GenotypeView& genotypes,
                                                           const std::vector<double>& mean) {
  const Index bytes = genotypes.column_bytes() * genotypes.markers;
  auto* codes = static_cast<std::uint8_t*>(executor().reserve(bytes));
  executor().copy(codes, genotypes.data, bytes, cudaMemcpyHostToDevice);
  return std::make_unique<PlainGenotypeProduct<Executor>>(
      executor(),
      CentredCodes{codes, genotypes.column_bytes(), genotypes, executor().upload(mean)});
}

double CudaBackend::genotype_product_bytes(GenotypeShape shape, Index /*vectors*/) const {
  return static_cast<double>(shape.markers) * static_cast<double>(shape.column_bytes() + 8);
}

}  // namespace cubreed::cuda
