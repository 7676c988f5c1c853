#include "core/search/quadratic_population.h"
#include "cuda/products/algebra.cuh"
#include "cuda/runtime/backend.cuh"
#include "cuda/search/thread_group.cuh"

namespace cubreed::cuda {

std::unique_ptr<SearchPopulation> CudaBackend::quadratic_population(const QuadraticProblem& problem,
                                                                    const BreedingPlan& plan,
                                                                    Team& team) const {
  return std::make_unique<QuadraticPopulation<Algebra, ThreadGroup>>(device_, problem, plan, team);
}

}  // namespace cubreed::cuda
