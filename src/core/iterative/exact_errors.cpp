#include <algorithm>
#include <stdexcept>

#include "core/base/errors.h"
#include "core/iterative/solver.h"
#include "core/reml/design.h"

// What the exact solvers read from a factor, found instead by a solve for each result.
namespace cubreed::iterative {

Solution Solver::converged(const Values& right, Index vectors, bool with_effects) {
  Controls controls;
  controls.tolerance = tolerance_;
  controls.with_effects = with_effects;
  Solution solution = iterate(right, vectors, controls);
  // Rounding may keep the residual above a very small tolerance, which does no harm.
  if (solution.residual > std::max(tolerance_, 1e-9))
    throw NumericalError("The iterative solver did not converge.");
  return solution;
}

reml::Sides Solver::solve(const reml::Sides& right) {
  Solution solution =
      converged({right.observations, right.fixed, {}, {}}, right.fixed.cols(), false);
  return {std::move(solution.observations), std::move(solution.fixed)};
}

std::vector<double> Solver::fixed_variances() {
  std::vector<double> variances;
  in_batches(model_.fixed.levels, batch_, [&](Range effects) {
    Values right;
    right.fixed.setZero(model_.fixed.levels, effects.size());
    right.fixed.middleRows(effects.first, effects.size()).setIdentity();
    const Solution solution = converged(right, effects.size(), false);
    for (Index k = 0; k < effects.size(); ++k)
      variances.push_back(-solution.fixed(effects.first + k, k));
  });
  return variances;
}

MatrixXd Solver::level_errors(int term, const reml::Advance& advance) {
  const reml::Design& design = model_.terms[term].design;
  const Index columns = design.columns;
  MatrixXd errors(columns * columns, design.levels);
  in_batches(design.levels, ceil_div(batch_, columns), [&](Range levels) {
    const Index vectors = levels.size() * columns;
    Values right;
    right.effects.resize(equations_.terms());
    MatrixXd& picks = right.effects[term].setZero(design.levels, vectors * columns);
    for (Index k = 0; k < vectors; ++k)
      picks(levels.first + k / columns, k * columns + k % columns) = 1;
    const Solution solution = converged(right, vectors, true);
    for (Index k = 0; k < levels.size(); ++k) {
      errors.col(levels.first + k) =
          solution.effects[term].row(levels.first + k).segment(k * errors.rows(), errors.rows());
    }
    advance(levels.size());
  });
  return errors;
}

MatrixXd Solver::forms(int term, const Table& vectors, const reml::Advance& advance) {
  const reml::Design& design = model_.terms[term].design;
  const Index columns = design.columns;
  MatrixXd forms(columns * columns, vectors.columns);
  in_batches(vectors.columns, ceil_div(batch_, columns), [&](Range own) {
    MatrixXd effects = MatrixXd::Zero(design.effects(), own.size() * columns);
    for (Index k = 0; k < effects.cols(); ++k) {
      vectors.read(own.first + k / columns, {0, design.levels},
                   &effects(k % columns * design.levels, k));
    }
    Values right;
    right.observations.resize(model_.observations, effects.cols());
    reml::sum_by_observation(design, view(effects), view(right.observations));
    const Solution solution = converged(right, effects.cols(), false);
    for (Index k = 0; k < own.size(); ++k) {
      MatrixXd::Map(&forms(0, own.first + k), columns, columns) =
          right.observations.middleCols(k * columns, columns).transpose() *
          solution.observations.middleCols(k * columns, columns);
    }
    advance(own.size());
  });
  return forms;
}

std::vector<MatrixXd> Solver::traces() {
  throw std::logic_error("The iterative solver has no exact traces.");
}

}  // namespace cubreed::iterative
