#include "cpu/products/algebra.h"
#include "cpu/products/products.h"
#include "cpu/runtime/backend.h"

namespace cubreed::cpu {

std::unique_ptr<ProductEngine> CpuBackend::product_engine(Index tile, Team& team) const {
  return std::make_unique<Products>(instruction_set_, tile, team);
}

std::unique_ptr<cubreed::Algebra> CpuBackend::algebra(Team& team) const {
  return std::make_unique<Algebra>(instruction_set_, team);
}

}  // namespace cubreed::cpu
