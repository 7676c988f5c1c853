#pragma once

#include "core/bayes/bayes_chain.h"
#include "cpu/runtime/executor.h"
#include "cpu/sweep/directory.h"
#include "cpu/sweep/panel.h"

namespace cubreed::cpu {

/// The diagonal blocks of one X'WX, by marker.
struct Gram {
  float* rows;  // kBlock each.
  float* diagonal;
};

/// With the weights and the means of `chain`. The executor owns the result.
Gram compute_gram(Executor& executor, const Panel& panel, const Directory& directory,
                  const SweepState& state, int chain);

}  // namespace cubreed::cpu
