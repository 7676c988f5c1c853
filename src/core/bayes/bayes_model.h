#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/base/random.h"
#include "core/bayes/bayes_priors.h"
#include "core/genotypes/panel.h"
#include "core/model/record_model.h"

namespace cubreed {

/// A threshold model's records. A record's liability is its offset plus the response.
struct Categories {
  std::vector<int> of_record;  // From zero. Empty if the trait is continuous.
  std::vector<double> offset;
  // By threshold that is drawn, which is all but the first: that one is zero.
  std::vector<double> start;
  std::vector<double> step;  // The standard deviation of a proposal.
};

/// Each dominance effect is its own draw plus the `direction`, which is the same for all markers
/// and follows from the fixed effects.
struct DominanceTerms {
  std::vector<double> tilt;  // By marker: 1 - 2p, the part of d in a substitution effect.
  double direction_base = 0;
  std::vector<double> direction_slope;  // By coefficient.
  // By slot, for a direction of one.
  std::vector<double> direction_breeding_value;
  std::vector<double> direction_genetic_value;
};

/// The model of one trait, or of one fold of one.
struct BayesTask : RecordModel {
  RandomKey key;
  std::vector<int> record_slot;    // An individual's records are consecutive.
  std::vector<double> locus_mean;  // By column of the panel.
  std::vector<int> locus_varies;   // One that does not stays at zero.

  /// Turns coefficients into the user's fixed effects: a row for each column of the model matrix,
  /// then one for each flat level, which is added to that level. Row-major.
  std::vector<double> to_fixed_effects;

  std::vector<VariancePrior> random_priors;
  VariancePrior residual_prior;
  std::vector<MarkerPrior> marker_priors;  // Of the additive effects, then of any dominance.
  Categories categories;
  DominanceTerms dominance;
};

/// Tasks whose chains share each pass over one panel. With dominance, the panel has a second column
/// for each marker, after all the first: 1 for a heterozygote, and 0 for a homozygote.
struct BayesBatch {
  PanelSource panel;
  Index swept = 0;                // Every task's records are in this many first slots.
  std::vector<int> traced_slots;  // Individuals whose draws are kept for diagnostics.
  int chains = 1;                 // Of each task.
  std::vector<BayesTask> tasks;
  int first_chain = 0;  // Its number. The tasks' earlier chains run elsewhere.

  int all_chains() const { return chains * static_cast<int>(tasks.size()); }
  /// Either every task leaps, or none does (core/bayes/leap_steps.h).
  bool leaps() const {
    const std::vector<MarkerPrior>& priors = tasks.front().marker_priors;
    return priors.front().estimate_shares || priors.back().estimate_shares;
  }
  bool has_dominance() const { return tasks.front().marker_priors.size() > 1; }
};

/// All that a task's chains need to go on, and their running sums. Each array runs through one
/// chain, then the next. Users store these, so the names and layouts are part of a fit's format.
using SavedChains = std::map<std::string, std::vector<double>>;

}  // namespace cubreed
