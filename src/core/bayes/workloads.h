#pragma once

#include "core/base/workload.h"
#include "core/bayes/engines.h"

// The time and memory of this folder's engines.
namespace cubreed {

/// The chains of a BayesEngine.
struct SamplerWorkload final : Workload {
  double individuals = 0;  // Those with records, whose genotypes each iteration reads.
  double loci = 0;
  double iterations = 0;
  double all_chains = 1;  // Over all tasks.
  // A mixed model also draws this many other effects, in stages that follow one another.
  double effects = 0;
  double stages = 0;
  // Only the memory depends on the rest.
  GenotypeShape shape{};  // Of every individual's loci.
  double call_rate = 1;
  double sparsity = 0;      // As in SweepSize.
  double tasks = 1;         // In the batch.
  double columns = 1;       // Of each sweep, at most,
  double sweeps = 1;        // and the sweeps of each task.
  double grams = 1;         // Distinct X'WX of each sweep of a task, at most.
  double couplings = 0;     // Distinct coupled counts, over all sweeps.
  double state_bytes = 0;   // Of the largest task, from task_bytes().
  double result_bytes = 0;  // Of all tasks, in this batch or not.

  Work work() const override {
    Work work{1};
    // A stage is about three kernels, and an effect about as dear as four loci.
    work.iterations = iterations * (1 + stages / 3);
    work.markers = iterations * (loci + 4 * effects);
    work.genotypes = iterations * loci * individuals;
    return work;
  }

  double chains() const override { return all_chains; }

  /// The host holds two copies of the batch's state while the chains are saved or restored.
  MemoryNeeds memory(const Device& device) const override {
    const double missing = static_cast<double>(shape.individuals * shape.markers) * (1 - call_rate);
    const SweepSize sweep{shape,
                          missing,
                          static_cast<int>(all_chains * columns),
                          static_cast<int>(tasks * grams),
                          static_cast<int>(sparsity),
                          static_cast<int>(columns)};
    // The sweeps share one copy of the genotypes.
    const auto codes = static_cast<double>(shape.column_bytes() * shape.markers);
    const double swept =
        sweeps > 0 ? codes + sweeps * (device.backend.sweep_bytes(sweep) - codes) : 0;
    // A quarter as much again is needed while coupled counts are being made.
    const auto dense =
        static_cast<double>(round_up(shape.individuals, kSlotMultiple) *
                            round_up(shape.markers, kMarkerMultiple) * Index{sizeof(float)});
    const double coupled = couplings > 0 ? (couplings + 0.25) * dense : 0;
    return {swept + coupled + tasks * state_bytes, 2 * tasks * state_bytes + result_bytes};
  }
};

/// A ValueEngine that applies stored draws of the effects to some genotypes.
struct ScoringWorkload final : Workload {
  GenotypeShape shape{};
  double draws = 0;

  Work work() const override {
    Work work{1, static_cast<double>(shape.column_bytes() * shape.markers)};
    work.genotypes = draws * static_cast<double>(shape.individuals * shape.markers);
    return work;
  }

  MemoryNeeds memory(const Device& device) const override {
    constexpr int kDrawsAtOnce = 16;
    constexpr double kBuffers = 5e7;
    const auto individuals = static_cast<double>(shape.individuals);
    return {device.backend.sweep_bytes({shape, 0, kDrawsAtOnce, 0}) + 200 * individuals + kBuffers,
            kDrawsAtOnce * sizeof(float) * (individuals + static_cast<double>(shape.markers)) +
                kBuffers};
  }
};

}  // namespace cubreed
