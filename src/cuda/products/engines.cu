#include "cuda/products/algebra.cuh"
#include "cuda/products/products.cuh"
#include "cuda/runtime/backend.cuh"

namespace cubreed::cuda {

std::unique_ptr<ProductEngine> CudaBackend::product_engine(Index tile, Team& team) const {
  return std::make_unique<Products>(device_, tile, team);
}

std::unique_ptr<cubreed::Algebra> CudaBackend::algebra(Team& team) const {
  return std::make_unique<Algebra>(device_, team);
}

}  // namespace cubreed::cuda
