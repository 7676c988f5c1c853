#pragma once

#include "core/bayes_state.h"
#include "cuda/executor.cuh"
#include "cuda/panel.cuh"

namespace cubreed::cuda {

struct Locus;

/// The blocked single-site sweep (docs/methods.md): three kernels for each block of markers.
class Sweep {
 public:
  Sweep(Executor& executor, Panel& panel, const BayesState& state);

  /// What a sweep takes beyond the panel's codes, for a padded shape.
  static double bytes(const GenotypeShape& shape, double missing_calls, int chains);

  void run();

 private:
  void compute_gram(float* gram);

  Executor& executor_;
  Panel& panel_;
  BayesState state_;
  int chains_;
  int round_shift_;
  PerChain<const float> gram_;
  PerChain<Locus> loci_;
  PerChain<unsigned long long> sum_;
  PerChain<unsigned> peak_;
  PerChain<float> residual_;
};

}  // namespace cubreed::cuda
