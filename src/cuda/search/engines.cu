#include "core/search/quadratic_population.h"
#include "cuda/products/algebra.cuh"
#include "cuda/runtime/backend.cuh"
#include "cuda/search/crew.cuh"

namespace cubreed::cuda {
namespace {

struct SearchParts {
  using Algebra = cuda::Algebra;
  using Crews = cuda::Crews;
};

}  // namespace

std::unique_ptr<SearchPopulation> CudaBackend::quadratic_population(const QuadraticProblem& problem,
                                                                    const BreedingPlan& plan,
                                                                    Team& team) const {
  return std::make_unique<QuadraticPopulation<SearchParts>>(device_, problem, plan, team);
}

}  // namespace cubreed::cuda
