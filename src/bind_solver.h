#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "bindings.h"
#include "core/reml/solver.h"

namespace cubreed {

/// What the handle from cpp_plan_solvers() points to. Members are destroyed from the last, so each
/// outlives those that refer to it.
struct SolverSession {
  Rcpp::RObject genotypes;  // Protects those that the model views.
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

inline SolverSession& evaluated(SEXP handle) {
  const Input given(handle, "solver");
  SolverSession& session = solver_session(given);
  given.require(session.is_evaluated, "has not been evaluated");
  return session;
}

/// The cells of a lower triangle with a positive diagonal.
reml::SparseCells to_root(const Input& from, Index levels);

inline Eigen::MatrixXd to_cells(const Input& from, Index rows) {
  const Matrix cells = from.matrix(rows);
  return Eigen::MatrixXd::Map(cells.data, cells.rows, cells.columns);
}

/// From a list for each term, with its `covariance` and any new `root`.
inline std::vector<reml::TermValues> to_term_values(const Input& from, const reml::Model& model) {
  std::vector<reml::TermValues> all;
  for (const Input& own : from.sized(model.residual() + 1).elements()) {
    const reml::RandomEffects& term = model.terms[all.size()];
    own["covariance"].sized(term.design.columns * term.design.columns).finite();
    all.push_back(
        {to_cells(own["covariance"], term.design.columns),
         own["root"].is_null() ? Doubles{} : own["root"].sized(term.root.size()).finite()});
  }
  return all;
}

inline Rcpp::RObject from_cells(const Eigen::MatrixXd& cells) {
  Rcpp::RObject result = new_matrix(cells.rows(), cells.cols());
  std::copy_n(cells.data(), cells.size(), matrix_view(result).data);
  return result;
}

}  // namespace cubreed
