#pragma once

#include <vector>

#include "core/bayes/engines.h"
#include "cpu/runtime/executor.h"
#include "cpu/sweep/inputs.h"
#include "cpu/sweep/product.h"
#include "cpu/sweep/scan.h"
#include "cpu/sweep/schedule.h"
#include "cpu/sweep/update.h"

namespace cubreed::cpu {

/// Draws every marker effect of every chain once, a block at a time (docs/sweep.md). For each block
/// it runs the product (product.h), the scan (scan.h) and the update (update.h).
///
/// The chains are divided among groups of threads, which do not wait for each other between blocks.
/// The results are the same to the bit however the work is divided.
class Sweep {
 public:
  /// `gram_owners` has, for each chain, the first chain with the same X'WX.
  Sweep(Executor& executor, const Panel& panel, const SweepState& state,
        const std::vector<int>& gram_owners);

  /// The memory that a sweep takes beyond the panel's codes, for a padded shape.
  static double bytes(const SweepSize& size);

  void run(Pass pass);

 private:
  void visit_block(const Assignment& own, Visit visit);
  void update(const Assignment& own, int chain, Visit next);

  Team& team_;
  Directory directory_;
  SweepInputs inputs_;
  std::vector<Assignment> assignments_;  // By thread.
  std::vector<Barrier> barriers_;        // By group.
  PerChain<float> residual_;             // By slot, times the slot's weight.
  PerMember<BlockMoves> moves_;
  Product product_;
  Scan scan_;
  Index sweeps_done_ = 0;
};

}  // namespace cubreed::cpu
