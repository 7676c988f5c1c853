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

/// Makes a pass over the loci of every chain, a block at a time (docs/sweep.md). It draws the rules
/// (rules.h), and then for each block runs the product (product.h), the scan (scan.h) and the
/// update (update.h).
///
/// The chains are divided among groups of threads, which do not wait for each other between blocks.
/// The results are the same to the bit however the work is divided.
class Sweep {
 public:
  Sweep(Executor& executor, const Panel& panel, const SweepState& state, const SweepPlan& plan);

  /// The memory that a sweep takes beyond the panel's codes, for a padded shape.
  static double bytes(const SweepSize& size);

  /// Each block takes its kernel by the length of its own list, so there is nothing to choose.
  static int choose_route() { return 0; }

  void run(Pass pass);

 private:
  void draw_all_rules(Pass pass);
  void visit_block(const Assignment& own, Visit visit);
  void scan(const Assignment& own, int chain, Visit visit);
  void update(const Assignment& own, int chain, Visit next);

  Team& team_;
  Directory directory_;
  SweepInputs inputs_;
  std::vector<Assignment> assignments_;  // By thread.
  std::vector<Barrier> barriers_;        // By group.
  PerChain<float> residual_;             // By slot, times the slot's weight.
  PerMember<BlockMoves> moves_;
  Product product_;
  Index sweeps_done_ = 0;
};

}  // namespace cubreed::cpu
