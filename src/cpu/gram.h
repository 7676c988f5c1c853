#pragma once

#include "core/bayes_chain.h"
#include "cpu/directory.h"
#include "cpu/executor.h"
#include "cpu/panel.h"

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
