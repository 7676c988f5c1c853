#pragma once

#include <vector>

#include "core/bayes/engines.h"
#include "cuda/runtime/executor.cuh"
#include "cuda/sweep/gram_reading.cuh"
#include "cuda/sweep/lists.cuh"
#include "cuda/sweep/panel.cuh"

namespace cubreed::cuda {

struct Locus;
struct MarkerSums;
struct MovesAt;
struct ProductJob;
struct ResidualSums;
struct ScanJob;

/// Makes a pass over the loci of every chain (docs/sweep.md). A full pass prepares the loci
/// (loci.cuh), and then queues three kernels for each block: the product (product.cuh), the scan
/// (scan.cuh) and the update (update.cuh). A listed pass makes its lists (listing.cuh), and queues
/// the like for each span of blocks (listed_product.cuh, listed_scan.cuh). So does every pass of
/// loci that have several columns (correlated.cuh, correlated_scan.cuh).
class Sweep {
 public:
  Sweep(Executor& executor, Panel& panel, const SweepState& state, const SweepPlan& plan);

  /// The memory that a sweep takes on this device beyond the panel's codes, for a padded shape.
  static double bytes(const SweepSize& size, int device);

  /// Finds which kernels the chains' sparse sweeps need, which waits for the queue.
  int choose_route();

  void run(Pass pass);

 private:
  void make_grams(const SweepPlan& plan);
  void compute_gram(int chain, int which);
  void pair_markers(const SweepPlan& plan);
  void make_lists();
  int spans() const;

  void run_full(Pass pass);
  template <class Rules>
  void run_listed(Pass pass);
  void run_correlated(Pass pass);
  ScanJob scan_job(Pass pass) const;
  ProductJob product_job(int block, int position, bool backward) const;
  void update(MovesAt moves, int next_position);

  Executor& executor_;
  Panel& panel_;
  SweepState state_;
  int chains_;
  int tiles_held_;
  int sparsity_;  // As in SweepSize.
  Grams grams_{};
  Lists lists_{};
  int* crowded_count_ = nullptr;
  int crowded_chains_ = 0;  // At the last choose_route().
  PerChain<Locus> loci_;
  PerChain<MarkerSums> sums_;
  PerChain<ResidualSums> of_residuals_;
  PerChain<float> residual_;
};

}  // namespace cubreed::cuda
