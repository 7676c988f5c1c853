#pragma once

#include <algorithm>

#include "core/linalg/matrix.h"
#include "core/reml/model.h"

// Products with a Design's matrix Z, on the host.
namespace cubreed::reml {

/// Writes Z' times `by_observation` to `by_effect`.
inline void sum_by_effect(const Design& design, Matrix by_observation, Matrix by_effect) {
  for (Index k = 0; k < by_effect.columns; ++k) {
    std::fill_n(&by_effect(0, k), design.effects(), 0.0);
    for (Index cell = 0; cell < design.cells(); ++cell) {
      by_effect(design.effect(cell), k) +=
          design.value[cell] * by_observation(design.observation[cell], k);
    }
  }
}

/// Writes Z times `by_effect` to `by_observation`.
inline void sum_by_observation(const Design& design, Matrix by_effect, Matrix by_observation) {
  for (Index k = 0; k < by_effect.columns; ++k) {
    std::fill_n(&by_observation(0, k), by_observation.rows, 0.0);
    for (Index cell = 0; cell < design.cells(); ++cell) {
      by_observation(design.observation[cell], k) +=
          design.value[cell] * by_effect(design.effect(cell), k);
    }
  }
}

}  // namespace cubreed::reml
