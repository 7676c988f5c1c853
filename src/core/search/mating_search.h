#pragma once

#include <memory>
#include <vector>

#include "core/search/evolution.h"
#include "core/search/quadratic_problem.h"
#include "core/search/selection.h"

namespace cubreed {

/// A search over the matings themselves, for when a pair's value is not the sum of its parents'
/// values. A solution lists each mating's two parents in turn, numbered from zero. Its merit is the
/// sum of its pairs' values, and the goal's floor must be below any such sum.
struct MatingProblem {
  /// Its `q`, `goal`, `groups`, bounds and caps apply to the parents' uses. With two groups,
  /// each mating has one parent of each.
  QuadraticProblem uses;
  Matrix value;  // The value of each pair: symmetric, and NaN where two may not mate.
  bool repeats = false;
  std::vector<int> start;
};

/// A solution that breaks a rule has a fitness below the goal's floor. `problem` and `team` must
/// outlive the population.
std::unique_ptr<SearchPopulation> mating_population(const MatingProblem& problem,
                                                    const BreedingPlan& plan, Team& team);

}  // namespace cubreed
