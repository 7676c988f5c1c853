#include "cpu/products/algebra.h"
#include "cpu/products/digit_product.h"
#include "cpu/products/dosage_product.h"
#include "cpu/runtime/backend.h"

// Chooses the CPU's GenotypeProduct for a coding of the genotypes.
namespace cubreed::cpu {

std::unique_ptr<GenotypeProduct> Algebra::genotype_product(const GenotypeView& genotypes,
                                                           const std::vector<double>& mean) {
  if (genotypes.has_dosages()) {
    return std::make_unique<DosageProduct>(executor().team(), genotypes, mean);
  }
  return std::make_unique<DigitProduct>(executor(), genotypes, mean);
}

double CpuBackend::genotype_product_bytes(GenotypeShape shape, Index vectors) const {
  if (shape.has_dosages()) return 8.0 * static_cast<double>(shape.markers);
  return DigitProduct::most_bytes(shape, vectors);
}

}  // namespace cubreed::cpu
