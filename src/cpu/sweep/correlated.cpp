#include "cpu/sweep/correlated.h"

#include <algorithm>

namespace cubreed::cpu {
namespace {

float* rule_numbers(const SweepInputs& inputs, int chain, Index block, int place) {
  const int columns = inputs.state.columns;
  return inputs.correlated_rules[chain / columns] +
         (block * kBlock + place) * CorrelatedRule::size(columns);
}

template <class Size>
__attribute__((flatten)) void draw_block_rules(const SweepInputs& inputs, Size columns, int chain,
                                               Index block, Pass pass) {
  const SweepState& state = inputs.state;
  CorrelatedLoci loci = state.correlated[chain / columns];
  loci.columns = columns;  // The compiler then knows it.
  const Index first = block * kBlock;
  std::uint8_t markers[kBlock] = {};
  const int count = list_loci(loci, first, pass, markers);
  for (int k = 0; k < columns; ++k) {
    BlockRules& rules = inputs.rules[chain + k][block];
    rules.count = count;
    rules.likely_count = 0;
    rules.last_marker = count > 0 ? markers[count - 1] : 0;
    std::copy_n(markers, kBlock, rules.markers);
    for (int place = 0; place < count; ++place) {
      const Index locus = first + markers[place];
      const float effect = state.genetics.effect[chain + k][locus];
      const float xx = inputs.grams[chain + k].diagonal[locus];
      rules.loci[place] = {effect, xx, xx * effect, {}, state.genetics.centre[chain + k][locus]};
      rules.likely[rules.likely_count] = markers[place];
      rules.likely_count += effect != 0 ? 1 : 0;
    }
  }
  for (int place = 0; place < count; ++place) {
    const CorrelatedRuleOf<float> rule{rule_numbers(inputs, chain, block, place), columns};
    for (int k = 0; k < columns; ++k) rule.xx()[k] = inputs.rules[chain + k][block].loci[place].xx;
    loci.draw_rule(first + markers[place], pass, rule);
  }
}

template <class Size>
__attribute__((flatten)) void scan_columns(const SweepInputs& inputs, Size columns,
                                           const Assignment& own, int chain, Visit visit,
                                           float (*rhs)[kBlock], BlockMoves* const* moved) {
  const Index block = visit.block();
  const CorrelatedLoci& loci = inputs.state.correlated[chain / columns];
  const BlockRules& listed = inputs.rules[chain][block];
  const bool writes = block % own.members == own.member;
  for (int k = 0; k < columns; ++k) moved[k]->block = block;
  for (int k = 0; k < columns; ++k) moved[k]->count = 0;
  for (int turn = 0; turn < listed.count; ++turn) {
    const int place = visit.pass == Pass::kBackward ? listed.count - 1 - turn : turn;
    const int marker = listed.markers[place];
    const Index locus = block * kBlock + marker;
    float right[kMostColumns];
    float latent[kMostColumns];
    float effect[kMostColumns];
    for (int k = 0; k < columns; ++k) right[k] = rhs[k][marker];
    for (int k = 0; k < columns; ++k) latent[k] = effect[k] = 0;
    CorrelatedDecision<Size> decision({rule_numbers(inputs, chain, block, place), columns},
                                      inputs.precisions[chain / columns], right);
    if (decision.is_in()) decision.draw(latent, effect);
    for (int k = 0; k < columns; ++k) {
      const ListedLocus& before = inputs.rules[chain + k][block].loci[place];
      if (writes) {
        if (is_joint(visit.pass)) inputs.state.turn[chain + k][locus] = {right[k], before.xx};
        loci.effect[k * loci.stride + locus] = latent[k];
        loci.masked[k * loci.stride + locus] = effect[k];
      }
      const float change = effect[k] - before.old_effect;
      if (change == 0) continue;
      inputs.panel.kernels().correct(rhs[k], inputs.grams[chain + k].rows + locus * kBlock,
                                     markers_after(marker, listed, visit.pass), change);
      moved[k]->moves[moved[k]->count++] = inputs.panel.move(marker, change, before.centre);
    }
  }
}

}  // namespace

void draw_correlated_rules(const SweepInputs& inputs, int chain, Index block, Pass pass) {
  with_known_size<2, 4>(inputs.state.columns, [&](auto columns) {
    draw_block_rules(inputs, columns, chain, block, pass);
  });
}

void scan_correlated(const SweepInputs& inputs, const Assignment& own, int chain, Visit visit,
                     float (*rhs)[kBlock], BlockMoves* const* moved) {
  with_known_size<2, 4>(inputs.state.columns, [&](auto columns) {
    scan_columns(inputs, columns, own, chain, visit, rhs, moved);
  });
}

}  // namespace cubreed::cpu
