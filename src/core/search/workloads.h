#pragma once

#include "core/base/workload.h"

namespace cubreed {

/// The time and memory of evolving a population of solutions to a quadratic problem.
struct SearchWorkload final : Workload {
  double items = 0;
  double generations = 0;
  /// Zero leaves the population's size to the device, with `island_members` on each island.
  double members = 0;
  double island_members = 0;

  /// A device's larger default population needs fewer generations, so all defaults count as 32.
  Work work() const override {
    Work work{1};
    work.pairs = items * items * generations * (members > 0 ? members / 32 : 1);
    return work;
  }

  MemoryNeeds memory(const Device& device) const override {
    const double cells = items * (members > 0 ? members : island_members * device.profile.islands);
    const double matrix = device.profile.copies_inputs ? sizeof(double) * items * items : 0;
    return {2 * sizeof(double) * cells + matrix, 4 * sizeof(double) * cells};
  }
};

}  // namespace cubreed
