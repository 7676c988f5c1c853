#pragma once

#include "cpu/sweep/inputs.h"
#include "cpu/sweep/schedule.h"
#include "cpu/sweep/update.h"

// Decides a block's listed loci in order, by their rules (rules.h). When the effect of locus k
// changes by d, each later locus j has d x_j'Wx_k taken from its rhs.
//
// Every member of a group makes the same scan, which costs less than sending its moves to the
// others. They take turns to write the new effects.
namespace cubreed::cpu {

/// The markers of a block that the pass may meet after `marker`, widened to whole cache lines.
inline Range markers_after(int marker, const BlockRules& rules, Pass pass) {
  const Index line = Index{marker / kLineFloats} * kLineFloats;
  return pass == Pass::kBackward ? Range{0, line + kLineFloats}
                                 : Range{line, round_up(rules.last_marker + 1, kLineFloats)};
}

/// Asks the cache for what the scan of `visit` will read, and for the rules of the visit after.
void prefetch_scan(const SweepInputs& inputs, int chain, Visit visit);

/// Takes the product's values in `rhs`, by marker, which it overwrites. It lists the changes.
void scan_block(const SweepInputs& inputs, const Assignment& own, int chain, Visit visit,
                float* rhs, BlockMoves& moved);

}  // namespace cubreed::cpu
