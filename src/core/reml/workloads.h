#pragma once

#include <algorithm>

#include "core/base/workload.h"

namespace cubreed {

/// The time and memory of GBLUP on one trait: its relationships, REML, and the predictions.
struct GblupWorkload final : Workload {
  double records = 0;
  double individuals = 0;  // In the relationship matrix.
  double fixed_effects = 0;
  double markers = 0;  // Zero if the relationships are given.
  /// If there are any, the variances are known, and only these further individuals are predicted.
  double others = 0;

  Work work() const override {
    const double square = records * records;
    Work work{4};
    work.integer_products = markers * (square / 2 + records * others);
    work.double_products = square * (records / 6 + (others > 0 ? others : markers) / 2);
    work.cubes = others > 0 ? 0 : square * records;
    return work;
  }

  MemoryNeeds memory(const Device& device) const override {
    constexpr double kVectors = 4096;  // Allows for the vectors that are projected at once.
    const double covariance = records * records;
    const double relationships = individuals * individuals;
    // A device with its own memory also holds the relationships, and a second matrix to invert in.
    const double squares = device.profile.copies_inputs ? 2 * covariance + relationships
                                                        : std::max(covariance, relationships);
    const double design = (records + fixed_effects) * (fixed_effects + kVectors);
    return {sizeof(double) * (squares + design) + device.profile.most_tile_bytes,
            sizeof(double) * individuals * (individuals + kVectors)};
  }

  Library library() const override { return Library::kSolver; }
};

}  // namespace cubreed
