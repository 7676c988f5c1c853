#pragma once

#include <cstdint>

#include "core/bayes/locus_rule.h"
#include "cpu/sweep/inputs.h"
#include "cpu/sweep/schedule.h"
#include "cpu/sweep/update.h"

namespace cubreed::cpu {

/// Decides a block's loci in order, by the rule of core/bayes/locus_rule.h. When the effect of
/// locus k changes by d, each later locus j has d x_j'Wx_k taken from its rhs.
///
/// Every member of a group makes the same scan, which costs less than sending its moves to the
/// others. They read the old effects throughout a sweep, so the new ones are held until its end.
class Scan {
 public:
  Scan(Executor& executor, const SweepInputs& inputs);

  /// The memory that one chain takes for each block.
  static Index bytes_per_block() { return sizeof(BlockRules) + kBlock * sizeof(float); }

  /// Draws what the rule needs for all chains and loci, on the whole team.
  void start_sweep();

  /// Asks the cache for what the scan of `visit` will read, and for the rules of the visit after.
  void prefetch(int chain, Visit visit) const;

  /// Takes the product's kBlock values in `rhs`, which it overwrites, and lists the changes.
  void decide(const Assignment& own, int chain, Visit visit, float* rhs, BlockMoves& moved);

  /// Makes the new effects the chains' own.
  void finish_sweep();

 private:
  /// A draw costs much more than a test, so only the loci that are likely to move get one before
  /// the sweep: those that are in the model, and those whose test is within reach.
  struct alignas(64) BlockRules {
    InclusionTest test[kBlock];
    EffectDraw draw[kBlock];
    std::uint8_t likely[kBlock];
    int likely_count;
  };

  void draw_rules(int chain, Index block);

  Executor& executor_;
  const SweepInputs& inputs_;
  PerChain<BlockRules> rules_;   // By block.
  PerChain<float> new_effects_;  // By marker.
};

}  // namespace cubreed::cpu
