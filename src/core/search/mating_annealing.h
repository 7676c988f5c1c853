#pragma once

#include <vector>

#include "core/search/mating_search.h"

namespace cubreed {

/// A limit on the sires that each herd's dams may mate. It is empty if there is none.
struct HerdLimits {
  std::vector<int> herd;        // By parent. A sire's is not used.
  std::vector<int> most_sires;  // By herd.
};

struct AnnealingPlan {
  RandomKey key;
  double moves;
  double seconds;
};

struct Annealed {
  std::vector<int> parents;  // As in MatingProblem::start.
  bool keeps_rules;
};

/// Returns the best list that keeps every rule or, if it met none, its last. Each keeps the limits
/// of the herds, though the problem's start need not.
Annealed anneal_matings(const MatingProblem& problem, const HerdLimits& herds,
                        const AnnealingPlan& plan, Team& team);

}  // namespace cubreed
