#pragma once

#include <vector>

#include "core/bayes/engines.h"
#include "cuda/runtime/executor.cuh"
#include "cuda/sweep/gram_reading.cuh"
#include "cuda/sweep/panel.cuh"

namespace cubreed::cuda {

struct Locus;
struct MarkerSums;
struct ResidualSums;

/// Draws every marker effect of every chain once, a block at a time (docs/sweep.md). It prepares
/// the loci (loci.cuh), and then queues three kernels for each block: the product (product.cuh),
/// the scan (scan.cuh) and the update (update.cuh).
class Sweep {
 public:
  /// `gram_owners` has, for each chain, the first chain with the same X'WX.
  Sweep(Executor& executor, Panel& panel, const SweepState& state,
        const std::vector<int>& gram_owners);

  /// The memory that a sweep takes beyond the panel's codes, for a padded shape.
  static double bytes(const SweepSize& size);

  void run(Pass pass);

 private:
  void make_grams(const std::vector<int>& gram_owners);
  void compute_gram(int chain, float* gram);

  Executor& executor_;
  Panel& panel_;
  SweepState state_;
  int chains_;
  int tiles_held_;
  Grams grams_{};
  PerChain<Locus> loci_;
  PerChain<MarkerSums> sums_;
  PerChain<ResidualSums> of_residuals_;
  PerChain<float> residual_;
};

}  // namespace cubreed::cuda
