#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/base/random.h"
#include "core/genotypes/panel.h"
#include "core/model/model.h"

namespace cubreed {

/// One trait, or one fold of one. Its model has one residual, one fixed and one marker term, and
/// its records are sorted by individual. Or else it is a mixed model (mixed/observations.h), which
/// may have several traits, and is the only task of its batch.
struct BayesTask {
  Model model;
  RandomKey key;
  std::vector<int> base;  // The individuals that the markers are centred on.
};

/// Tasks whose chains share each pass over one panel of genotypes. They have one population, whose
/// individual i is in slot i of the panel. A mixed model's population is the values that it traces,
/// and without markers its panel is empty.
struct BayesBatch {
  PanelSource panel;
  Index swept = 0;          // Only this many first individuals have records, in any task.
  std::vector<int> traced;  // The individuals whose draws are kept for diagnostics.
  int chains = 1;           // Of each task.
  std::vector<BayesTask> tasks;
  int first_chain = 0;  // Its number. The tasks' earlier chains run elsewhere.
  int burn_in = 0;      // Iterations in which the moves may adapt.

  int all_chains() const { return chains * static_cast<int>(tasks.size()); }
};

/// All that a task's chains need to go on, and their running sums. Each array runs through one
/// chain, then the next. Users store these, so the names and the order are part of a fit's format.
using SavedChains = std::map<std::string, std::vector<double>>;

}  // namespace cubreed
