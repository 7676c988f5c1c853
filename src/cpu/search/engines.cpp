#include "core/search/quadratic_population.h"
#include "cpu/products/algebra.h"
#include "cpu/runtime/backend.h"
#include "cpu/search/thread_group.h"

namespace cubreed::cpu {

std::unique_ptr<SearchPopulation> CpuBackend::quadratic_population(const QuadraticProblem& problem,
                                                                   const BreedingPlan& plan,
                                                                   Team& team) const {
  return std::make_unique<QuadraticPopulation<Algebra, ThreadGroup>>(instruction_set_, problem,
                                                                     plan, team);
}

}  // namespace cubreed::cpu
