#pragma once

#include <algorithm>

#include "core/base/steps.h"
#include "core/base/workload.h"

namespace cubreed::reliability {

/// approximate_errors(), and what R/reml_approximate_errors.R holds beside it. It leaves out the
/// solver's own work and memory.
struct ApproximationWorkload final : Workload {
  double observations = 0;
  double effects = 0;  // Of all the random terms,
  double cells = 0;    // and the cells of all their levels' covariance matrices.
  double cubes = 0;    // The sum over levels of the cube of their number of columns.
  double modes = 0;    // Of shared error.
  double genotyped = 0;
  double markers = 0;
  double columns = 0;  // Of the terms with markers.
  double components = 0;
  double groups = 0;        // At most: see record_groups.h.
  double copied_bytes = 0;  // Of genotypes whose markers are out of order.
  double dense_levels = 0;  // Of the largest dense relation,
  double dense_cubes = 0;   // and the cubes of all their levels, summed over their columns.

  Work work() const override {
    const double tiles = genotyped / 4096 + 1;
    Work work;
    work.calls = columns * tiles / 2;
    work.bytes = genotyped * markers / 4;
    work.double_products = columns * components * genotyped * (components + 2 * 512) +
                           columns * components * square(components) / 2 + dense_cubes;
    work.cubes = markers * square(512);
    work.genotypes = 40 * columns * genotyped * markers;
    work.host_steps = 200 * (effects + observations) + 20 * cubes;
    return work;
  }

  MemoryNeeds memory(const Device&) const override {
    constexpr double kCell = sizeof(double);
    const double side = std::max(components, dense_levels);
    const double clusters = 110 * cells + 100 * effects + 100 * observations;
    const double shared = kCell * (2.5 * modes * (effects + columns * markers) + 6 * cells);
    return {kCell * side * (side + 2 * 4096 + std::min(groups, 16384.0)),
            std::max(clusters, shared) + kCell * 512 * markers + copied_bytes};
  }

  Library library() const override { return Library::kSolver; }
};

}  // namespace cubreed::reliability
