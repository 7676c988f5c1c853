#pragma once

#include <vector>

#include "core/bayes/engines.h"
#include "cpu/sweep/directory.h"
#include "cpu/sweep/gram.h"
#include "cpu/sweep/panel.h"
#include "cpu/sweep/rules.h"

namespace cubreed::cpu {

/// What the product, the scan and the update of a sweep all work on.
struct SweepInputs {
  const Panel& panel;
  const Directory& directory;
  SweepState state;
  PerChain<BlockRules> rules;  // By block.
  std::vector<Gram> grams;     // By chain.
  /// Where a locus has several columns: each Markov chain's CorrelatedRules, by block and by place
  /// in its list, and what they have in common.
  PerChain<float> correlated_rules;
  std::vector<CorrelatedPrecisions> precisions;

  int chains() const { return state.genetics.chains; }
};

}  // namespace cubreed::cpu
