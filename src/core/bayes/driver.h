#pragma once

#include <cmath>
#include <functional>
#include <vector>

#include "core/backend.h"
#include "core/base/team.h"
#include "core/bayes/effect_draws.h"
#include "core/bayes/engines.h"

namespace cubreed {

/// A stretch of the chains. Stretches run one after another give the very chains of a long one.
struct ChainPlan {
  int done = 0;        // Iterations before it.
  int iterations = 0;  // At its end, burn-in included.
  int burn_in = 0;
  int thin = 1;
  int draw_stride = 1;        // Of the kept draws, every such one has its effects stored,
  int trace_stride = 1;       // and every such one its traced individuals.
  double seconds = HUGE_VAL;  // It ends early after this long.

  int kept_by(int iteration) const {
    return iteration > burn_in ? (iteration - burn_in) / thin : 0;
  }
};

/// What one task gave during a stretch.
struct TaskOutput {
  SavedChains chains;
  std::vector<double> parameters;  // Parameters by chains by kept draws.
  std::vector<double> values;      // Traced individuals by chains by their draws.
  std::vector<StoredDraw> draws;   // Columns by chains by stored draws.
};

/// Wall time, in seconds.
struct Timing {
  double setup = 0;
  double burn_in = 0;
  double sampling = 0;
};

struct BayesResult {
  int done = 0;
  std::vector<TaskOutput> tasks;
  Timing timing;
};

/// `saved` is by task, and unused at the chains' start. `progress` gets the iterations done, about
/// 20 times a second, and may throw. Throws NumericalError if a chain leaves the finite numbers.
BayesResult run_chains(const Backend& backend, const BayesBatch& batch,
                       std::vector<SavedChains> saved, const ChainPlan& plan, Team& team,
                       const std::function<void(int)>& progress);

}  // namespace cubreed
