#pragma once

#include <vector>

#include "core/bayes/engines.h"
#include "cuda/runtime/executor.cuh"
#include "cuda/sweep/gram_reading.cuh"
#include "cuda/sweep/panel.cuh"

namespace cubreed::cuda {

struct Locus;
struct MarkerSums;

/// The blocked single-site sweep (docs/methods.md): three kernels for each block of markers.
class Sweep {
 public:
  Sweep(Executor& executor, Panel& panel, const SweepState& state,
        const std::vector<int>& gram_owners);

  /// What a sweep takes beyond the panel's codes, for a padded shape.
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
