#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/base/team.h"

namespace cubreed {

/// The population of a genetic algorithm: solutions, called members, divided among islands that
/// breed separately. Every member has a fitness once the population is constructed.
class SearchPopulation {
 public:
  virtual ~SearchPopulation() = default;
  /// Each island has children, which replace its worst members. Generations count from zero.
  virtual void breed(int generation) = 0;
  /// A copy of each island's best member goes to the next island.
  virtual void migrate() = 0;
  virtual std::vector<double> fitness() = 0;
  /// Returns the members' genes, stored end to end.
  virtual std::vector<double> solutions() = 0;
};

struct EvolutionPlan {
  double target;
  double generations;
  double seconds;
  double stall;   // The search stops after this many generations without improvement.
  int migration;  // Generations between migrations.
};

struct Evolution {
  std::string stopped;  // The name of the plan's limit that was reached.
  // The history has an entry for the first population and for each generation after it.
  std::vector<double> best;
  std::vector<double> mean;
  std::vector<double> seconds;
};

/// Breeds the population that `make()` returns until one of the plan's limits is reached. The time
/// limit includes `make()`. `progress` receives the fraction done, as judged by the nearest limit.
Evolution evolve(const std::function<SearchPopulation&()>& make, const EvolutionPlan& plan,
                 Team& team, const std::function<void(double)>& progress);

}  // namespace cubreed
