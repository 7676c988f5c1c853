#pragma once

#include "cpu/sweep/scan.h"

// The rules and the scan of loci that have several columns (core/bayes/correlated_rule.h). `chain`
// is the first column of a Markov chain, and all its columns have the same list.
namespace cubreed::cpu {

/// What one Markov chain's rules take.
inline Index correlated_floats(Index blocks, int columns) {
  return columns > 1 ? blocks * kBlock * CorrelatedRule::size(columns) : 0;
}

void draw_correlated_rules(const SweepInputs& inputs, int chain, Index block, Pass pass);

/// As scan_block(), with an element of `rhs` and of `moved` for each column.
void scan_correlated(const SweepInputs& inputs, const Assignment& own, int chain, Visit visit,
                     float (*rhs)[kBlock], BlockMoves* const* moved);

}  // namespace cubreed::cpu
