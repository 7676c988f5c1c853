#pragma once

#include <memory>
#include <vector>

#include "bindings.h"
#include "core/reml/solver.h"

namespace cubreed {

/// What the handle from cpp_plan_solvers() points to. Members are destroyed from the last, so each
/// outlives those that refer to it.
struct SolverSession {
  std::shared_ptr<const reml::Model> model;
  std::unique_ptr<reml::SolverPlan> plan;
  // From cpp_start_solver().
  Rcpp::RObject kept;  // Protects the matrices.
  std::vector<Matrix> matrices;
  std::unique_ptr<Backend> device_backend;
  std::unique_ptr<Backend> host_backend;
  std::unique_ptr<Team> team;
  std::unique_ptr<Algebra> host;
  std::unique_ptr<Algebra> device;
  std::unique_ptr<reml::Solver> solver;
  bool is_evaluated = false;
};

inline SolverSession& solver_session(const Input& handle) {
  return *static_cast<SolverSession*>(handle.address("cubreed_solver"));
}

}  // namespace cubreed
