#pragma once

#include <vector>

#include "core/bayes_priors.h"
#include "core/panel.h"
#include "core/random.h"

namespace cubreed {

/// A term with one level for each record.
struct FactorTerm {
  std::vector<int> level;  // By record, from zero. Every level has a record.
  int levels = 0;
  VariancePrior prior;  // Unused for the flat term.
};

/// One trait's model, on the host:
///   response = basis * coefficients + the terms' levels + X a + e.
/// The columns of `basis` are orthonormal under the weights and orthogonal to the flat term, so
/// that drawing the two in turn draws all fixed effects jointly.
struct BayesModel {
  PanelSource panel;   // Individuals with records fill the first slots.
  Index recorded = 0;  // How many those are.
  std::vector<double> marker_mean;
  std::vector<int> marker_varies;  // A marker that does not vary stays at zero.

  std::vector<double> response;
  std::vector<double> weight;
  std::vector<int> record_slot;

  int coefficients = 0;
  std::vector<double> basis;  // Records by coefficients, column-major.
  /// If true, the first term has a flat prior: the intercept, or a fixed factor in its place.
  bool has_flat_term = false;
  std::vector<FactorTerm> terms;
  /// Turns coefficients into the user's fixed effects: a row for each column of the model matrix,
  /// then one for each flat level, which is added to that level. Row-major.
  std::vector<double> to_fixed_effects;

  VariancePrior residual_prior;
  MarkerPrior marker_prior;
  std::vector<int> traced_slots;  // Individuals whose draws are kept for diagnostics.
  RandomKey key;
};

}  // namespace cubreed
