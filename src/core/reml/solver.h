#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/base/team.h"
#include "core/base/workload.h"
#include "core/linalg/algebra.h"
#include "core/linalg/eigen.h"
#include "core/reml/model.h"

// All that REML and BLUP need of a Model (model.h), in terms of
//   P = V^-1 - V^-1 X (X'V^-1 X)^-1 X'V^-1.
// Z_a is the part of a term's Z for its column a. Every matrix here is on the host.
namespace cubreed::reml {

using Eigen::MatrixXd;

/// The values of one term's parameters.
struct TermValues {
  MatrixXd covariance;       // S. It may be singular, except that of the residual.
  std::vector<double> root;  // The values of B's cells, if they differ from the model's.
};

/// The two parts of a right-hand side or a solution of Solver::solve(), with a column for each.
struct Sides {
  MatrixXd observations;
  MatrixXd fixed;
};

/// Is told how many more vectors have been done, and may throw.
using Advance = std::function<void(Index)>;

class Solver {
 public:
  virtual ~Solver() = default;

  /// Sets the values at which the other methods work; they may then be called in any order, and
  /// again. Returns log det V + log det X'V^-1 X, or nothing if V is not positive definite.
  virtual std::optional<double> evaluate(const std::vector<TermValues>& values) = 0;
  /// Solves V a + X b = c and X'a = k. With c = y and k = 0, a is P y and b the fixed effects.
  virtual Sides solve(const Sides& right) = 0;
  /// K times each column.
  virtual MatrixXd relate(int term, const MatrixXd& by_level) = 0;
  /// For each term, tr(P Z_a K Z_b') for its columns a and b, also where S is singular. Cells
  /// between blocks are not to be used.
  virtual std::vector<MatrixXd> traces() = 0;
  /// The diagonal of (X'V^-1 X)^-1.
  virtual std::vector<double> fixed_variances() = 0;
  /// A column for each of the term's levels: the covariance matrix of the errors of its predicted
  /// effects. Cells between blocks are not to be used.
  virtual MatrixXd level_errors(int term, const Advance& advance) = 0;
  /// A column for each vector k over a dense term's levels: the matrix of k'Z_a' P Z_b k.
  virtual MatrixXd forms(int term, const Table& vectors, const Advance& advance) = 0;

  // These are for a term with a root, and a direction in which the values of its cells change.
  /// tr(P dV).
  virtual double root_trace(int term, const std::vector<double>& direction);
  /// dK times each column.
  virtual MatrixXd relate_slope(int term, const std::vector<double>& direction,
                                const MatrixXd& by_level);
};

/// What a solver runs on, all of which must outlive it.
struct Resources {
  const std::vector<Matrix>& matrices;  // The dense relations, with both triangles.
  Algebra& device;
  Algebra& host;  // The CPU's, which works on any memory of the host. It may be `device`.
  Team& team;
};

/// One way to solve a model, which knows its costs before any large matrix exists. As a Workload it
/// is a whole fit: the set-up, the rounds of REML and the errors of every level.
class SolverPlan : public Workload {
 public:
  virtual std::string name() const = 0;
  /// The least eigenvalue of the residual's S, beside a trait's variance of 1, at which the traces
  /// are still accurate.
  virtual double least_residual() const = 0;
  /// The multiplications that forms() takes for each vector.
  virtual double form_products(int term) const = 0;
  virtual std::unique_ptr<Solver> start(const Resources& resources) const = 0;
  Library library() const override { return Library::kSolver; }
};

/// The work that a plan is priced for.
struct Effort {
  double rounds = 0;      // Of evaluate() and traces(). With none, there is one evaluate().
  double parameters = 0;  // The vectors that each round solves for.
  double solves = 0;      // Further ones, for approximate errors.
};

// Each returns null if it cannot solve the model, which must outlive the plan.
/// Henderson's equations, as a sparse matrix.
std::unique_ptr<SolverPlan> plan_equations(const Model& model, Effort effort);
/// V, as a dense matrix.
std::unique_ptr<SolverPlan> plan_covariance(const Model& model, Effort effort);
/// V, in the eigenvectors of the one dense relation.
std::unique_ptr<SolverPlan> plan_spectral(const Model& model, Effort effort);
/// Henderson's equations, by conjugate gradients to this relative residual (core/iterative/). It
/// takes any model, and is the only one that takes Markers.
std::unique_ptr<SolverPlan> plan_iterative(const Model& model, Effort effort, double tolerance);

}  // namespace cubreed::reml
