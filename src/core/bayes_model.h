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

struct ChainPlan {
  int chains = 1;
  int iterations = 0;  // Burn-in included.
  int burn_in = 0;
  int thin = 1;

  int kept() const { return (iterations - burn_in) / thin; }

  /// A store with room for `capacity` draws of a chain takes every stride-th kept draw. Strides are
  /// powers of two, so what a longer run stores of these iterations is among what this one does.
  int stride(int capacity) const {
    int stride = 1;
    while (kept() / stride > capacity) stride *= 2;
    return stride;
  }

  int stored_stride() const { return stride(chains > 1000 ? 1 : 1000 / chains); }
  int traced_stride() const { return stride(1000); }
  int traced() const { return kept() / traced_stride(); }
};

}  // namespace cubreed
