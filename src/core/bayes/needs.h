#pragma once

#include "core/bayes/task.h"

namespace cubreed {

/// What one task needs of memory, in bytes, beyond the panel and the sweep.
struct TaskBytes {
  double state;    // In the back end.
  double results;  // On the host.
};

/// How much a task's chains will keep.
struct KeptDraws {
  double traces;  // The draws of each chain's parameters.
  double traced;  // The draws of each chain's traced individuals.
  double stored;  // The draws of the effects, over all chains.
};

/// `batch` has the one task.
TaskBytes task_bytes(const BayesBatch& batch, KeptDraws kept);

}  // namespace cubreed
