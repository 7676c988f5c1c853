#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/base/team.h"

namespace cubreed {

/// Islands of solutions, all scored by the time it is made.
class SearchPopulation {
 public:
  virtual ~SearchPopulation() = default;
  /// Each island has children, which replace its worst members. Generations count from zero.
  virtual void breed(int generation) = 0;
  /// A copy of each island's best member goes to the next island.
  virtual void migrate() = 0;
  virtual std::vector<double> fitness() = 0;
  /// A member after a member.
  virtual std::vector<double> solutions() = 0;
};

struct EvolutionPlan {
  double target;
  double generations;
  double seconds;
  double stall;   // Generations without a better best.
  int migration;  // Generations between migrations.
};

struct Evolution {
  std::string stopped;  // The name of the plan's limit that was reached.
  // The history, from the first population on.
  std::vector<double> best;
  std::vector<double> mean;
  std::vector<double> seconds;
};

/// The time includes `make()`. `progress` gets the share that is done, by the nearest limit.
Evolution evolve(const std::function<SearchPopulation&()>& make, const EvolutionPlan& plan,
                 Team& team, const std::function<void(double)>& progress);

}  // namespace cubreed
