#include "core/reml/solver.h"

namespace cubreed::reml {

std::unique_ptr<SolverPlan> plan_covariance(const Model&, Effort) { return nullptr; }

}  // namespace cubreed::reml
