#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "core/search/evolution.h"
#include "core/search/selection.h"

namespace cubreed {

/// Solutions whose fitness only the caller can work out. Items are numbered from one.
struct CustomProblem {
  enum class Type { kBinary, kSubset, kPermutation, kReal };

  Type type;
  int items;
  int length;                 // Of a solution. A subset is a rising list of its items.
  std::vector<double> lower;  // For reals.
  std::vector<double> upper;
  /// Scores solutions that lie end to end. It runs on the calling thread, and may throw.
  std::function<std::vector<double>(const std::vector<double>&)> score;
};

/// In each generation, an island has half as many children as members. `problem` must outlive it.
std::unique_ptr<SearchPopulation> custom_population(const CustomProblem& problem,
                                                    const BreedingPlan& plan);

}  // namespace cubreed
