#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "core/search/evolution.h"
#include "core/search/selection.h"

namespace cubreed {

/// A problem whose fitness is a function that the caller supplies. Items are numbered from one.
struct CustomProblem {
  enum class Type { kBinary, kSubset, kPermutation, kReal };

  Type type;
  int items;
  int length;  // The genes in a solution. A subset lists its items in increasing order.
  std::vector<double> lower;  // The bounds of real genes.
  std::vector<double> upper;
  /// Scores solutions that are stored end to end. It runs on the calling thread, and may throw.
  std::function<std::vector<double>(const std::vector<double>&)> score;
};

/// In each generation, an island has half as many children as members. `problem` must outlive the
/// population.
std::unique_ptr<SearchPopulation> custom_population(const CustomProblem& problem,
                                                    const BreedingPlan& plan);

}  // namespace cubreed
