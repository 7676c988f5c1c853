#include "cuda/products/algebra.cuh"
#include "cuda/products/digit_product.cuh"
#include "cuda/products/dosage_product.cuh"
#include "cuda/runtime/backend.cuh"

// Chooses the GPU's GenotypeProduct for a coding of the genotypes.
namespace cubreed::cuda {

std::unique_ptr<GenotypeProduct> Algebra::genotype_product(const GenotypeView& genotypes,
                                                           const std::vector<double>& mean) {
  if (genotypes.has_dosages()) {
    return std::make_unique<DosageProduct>(executor(), transfer_, genotypes, mean);
  }
  return std::make_unique<DigitProduct>(executor(), transfer_, genotypes, mean);
}

double CudaBackend::genotype_product_bytes(GenotypeShape shape, Index /*vectors*/) const {
  return shape.has_dosages() ? DosageProduct::bytes(shape) : DigitProduct::bytes(shape);
}

}  // namespace cubreed::cuda
