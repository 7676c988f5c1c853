#include "core/reml/solver.h"

namespace cubreed::reml {

std::unique_ptr<SolverPlan> plan_spectral(const Model&, Effort) { return nullptr; }

}  // namespace cubreed::reml
