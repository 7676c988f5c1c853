#include "core/search/quadratic_population.h"
#include "cpu/products/algebra.h"
#include "cpu/runtime/backend.h"
#include "cpu/search/crew.h"

namespace cubreed::cpu {
namespace {

struct SearchParts {
  using Algebra = cpu::Algebra;
  using Crews = cpu::Crews;
};

}  // namespace

std::unique_ptr<SearchPopulation> CpuBackend::quadratic_population(const QuadraticProblem& problem,
                                                                   const BreedingPlan& plan,
                                                                   Team& team) const {
  return std::make_unique<QuadraticPopulation<SearchParts>>(instruction_set_, problem, plan, team);
}

}  // namespace cubreed::cpu
