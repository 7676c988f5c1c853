#pragma once

#include <vector>

#include "core/bayes_priors.h"
#include "core/panel.h"
#include "core/random.h"
#include "core/record_model.h"

namespace cubreed {

/// One trait's model, on the host. Its genetic values are X a.
struct BayesModel : RecordModel {
  PanelSource panel;   // Individuals with records fill the first slots.
  Index recorded = 0;  // How many those are.
  std::vector<double> marker_mean;
  std::vector<int> marker_varies;  // A marker that does not vary stays at zero.

  std::vector<int> record_slot;

  /// Turns coefficients into the user's fixed effects: a row for each column of the model matrix,
  /// then one for each flat level, which is added to that level. Row-major.
  std::vector<double> to_fixed_effects;

  std::vector<VariancePrior> term_priors;  // The flat term has one too, which is not used.
  VariancePrior residual_prior;
  MarkerPrior marker_prior;
  std::vector<int> traced_slots;  // Individuals whose draws are kept for diagnostics.
  RandomKey key;
};

}  // namespace cubreed
