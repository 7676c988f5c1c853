#include "core/reml/solver.h"

namespace cubreed::reml {

std::unique_ptr<SolverPlan> plan_equations(const Model&, Effort) { return nullptr; }

}  // namespace cubreed::reml
