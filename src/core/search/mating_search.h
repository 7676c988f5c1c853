#pragma once

#include <memory>
#include <vector>

#include "core/search/evolution.h"
#include "core/search/quadratic_problem.h"
#include "core/search/selection.h"

namespace cubreed {

/// A search over the matings themselves, for when a pair is more than its two parents. A solution
/// lists each mating's two parents in turn, counted from zero. Its merit is the sum of its pairs'
/// values, which the goal's floor is below.
struct MatingProblem {
  /// Its `q`, `goal`, `groups`, `least` and `most` apply to the parents' uses. With two groups,
  /// each mating has one parent of each.
  QuadraticProblem uses;
  Matrix value;  // Symmetric, by pair; NaN where two may not mate.
  bool repeats = false;
  std::vector<int> start;
};

/// A solution that breaks a rule has a fitness below the floor. `problem` and `team` must outlive
/// it.
std::unique_ptr<SearchPopulation> mating_population(const MatingProblem& problem,
                                                    const BreedingPlan& plan, Team& team);

}  // namespace cubreed
