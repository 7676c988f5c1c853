#include "core/linalg/genotype_steps.h"
#include "cpu/products/algebra.h"
#include "cpu/runtime/backend.h"

namespace cubreed::cpu {

std::unique_ptr<GenotypeProduct> Algebra::genotype_product(const GenotypeView& genotypes,
                                                           const std::vector<double>& mean) {
  return std::make_unique<PlainGenotypeProduct<Executor>>(
      executor(),
      CentredCodes{genotypes.data, genotypes.column_bytes(), genotypes, executor().upload(mean)});
}

double CpuBackend::genotype_product_bytes(GenotypeShape shape, Index /*vectors*/) const {
  return 8.0 * static_cast<double>(shape.markers);
}

}  // namespace cubreed::cpu
