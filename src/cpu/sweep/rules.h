#pragma once

#include <cstdint>

#include "core/bayes/correlated_rule.h"
#include "core/bayes/moves/swaps.h"
#include "cpu/sweep/gram.h"

// What a pass needs of each locus that it meets, drawn for all blocks before the pass starts.
namespace cubreed::cpu {

/// A locus that a pass meets. All the threads of a chain read its old effect here, so that any of
/// them may write the new one.
struct ListedLocus {
  float old_effect;
  float xx;
  float own;  // What is added to x'We to make the rhs. It is zero in a swap.
  union {
    /// A draw costs much more than a test, so only the loci that are likely to move get one before
    /// the sweep: those that are in the model, and those whose test is within reach.
    struct {
      InclusionTest test;
      EffectDraw draw;
    } rule;
    SwapSide swap;
  };
  double centre;
};

/// The loci of one block that one chain's pass meets: in ascending order, or for swaps, pair by
/// pair in the order of the earlier loci.
struct alignas(64) BlockRules {
  int count;
  int likely_count;
  int last_marker;
  std::uint8_t markers[kBlock];
  std::uint8_t likely[kBlock];  // The markers that are likely to move.
  ListedLocus loci[kBlock];

  MarkerList list() const { return {markers, count}; }
};

/// One chain's loci and X'WX.
struct ChainLoci {
  const Loci& loci;
  const Gram& gram;
  const double* centre;
  Index padded;  // The number of loci.
};

/// Lists the loci that a sweep meets in the block that begins at `first`, and returns their number.
int list_loci(const Loci& loci, Index first, Pass pass, std::uint8_t* markers);

void draw_rules(const ChainLoci& chain, Index block, Pass pass, BlockRules& rules);

}  // namespace cubreed::cpu
