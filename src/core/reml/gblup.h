#pragma once

#include <functional>
#include <vector>

#include "core/backend.h"
#include "core/relationship/relationship.h"
#include "core/reml/mixed_model.h"

// Best linear unbiased prediction (Henderson 1975). For an effect u whose covariances with the
// records are c, the prediction is c'P y and its error variance is Var(u) - c'P c, with P as in
// mixed_model.h.
namespace cubreed {

struct GblupRequest {
  std::vector<double> variances;
  bool fitted = true;  // Whether to predict the model's own effects, or the others alone.
  // Only where the model's relationships came from these genotypes, by VanRaden's rule.
  GenotypeView genotypes{};
  RelationshipRule rule{};
  GenotypeView others{};  // Further individuals, with the same markers.
  Index tile = 0;
};

struct Predictions {
  std::vector<double> estimate;
  std::vector<double> error_variance;
};

struct GblupResult {
  Predictions individuals;  // All those in the model's relationships.
  Predictions others;
  Predictions markers;
  Predictions levels;  // Of each random term in turn.
  FixedEstimates fixed;
};

/// Best linear unbiased predictions. `progress` gets the fraction that is done. Throws
/// NumericalError if the variances give the records no proper covariance.
GblupResult predict_effects(const MixedModel& model, const GblupRequest& request,
                            const Backend& backend, Team& team,
                            const std::function<void(double)>& progress);

}  // namespace cubreed
