#pragma once

#include <vector>

#include "core/backend.h"
#include "core/base/team.h"
#include "core/bayes/effect_draws.h"
#include "core/bayes/engines.h"

// What is worked out after a fit from its stored draws. A damaged draw throws DamagedError.
namespace cubreed {

/// Draws of the markers' substitution effects: a + tilt * (d + direction).
struct EffectDraws {
  std::vector<StoredDrawView> stored;  // Of a, followed by d if there is dominance.
  std::vector<double> marker_mean;
  std::vector<double> tilt;       // By marker; empty without dominance.
  std::vector<double> direction;  // By draw.
};

/// Each individual's variance of x'a over the draws, where x is its counts less the means.
std::vector<double> value_variances(const Backend& backend, const GenotypeView& genotypes,
                                    const EffectDraws& draws, Team& team);

struct Windows {
  int count = 0;
  std::vector<int> of_marker;  // From zero, or negative for a marker that is in none.
};

/// Means over the draws, by window.
struct WindowSummary {
  std::vector<double> variance;       // Of what the window adds to the breeding values.
  std::vector<double> share;          // That over the draw's `genetic` variance.
  std::vector<double> share_squared;  // Its square.
  std::vector<double> inclusion;      // Whether any of its markers has an effect of its own.
  std::vector<double> above_average;  // Whether its share is above one over the number of windows.
};

/// `individuals` are those that the means were taken over. `genetic` is by draw.
WindowSummary summarise_windows(const Backend& backend, const PanelSource& individuals,
                                const EffectDraws& draws, const Windows& windows,
                                const std::vector<double>& genetic, Team& team);

}  // namespace cubreed
