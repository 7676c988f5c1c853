#include "cpu/sweep/scan.h"

#include <algorithm>

namespace cubreed::cpu {
namespace {

/// The markers of a block that the pass meets after `marker`, widened to whole cache lines.
Range markers_after(int marker, Pass pass) {
  const Index line = Index{marker / kLineFloats} * kLineFloats;
  return pass == Pass::kBackward ? Range{0, line + kLineFloats} : Range{line, kBlock};
}

}  // namespace

Scan::Scan(Executor& executor, const SweepInputs& inputs)
    : executor_(executor),
      inputs_(inputs),
      rules_(executor.allocate<BlockRules>(inputs.chains(), inputs.panel.blocks())),
      new_effects_(executor.allocate<float>(inputs.chains(), inputs.panel.blocks() * kBlock)) {}

void Scan::start_sweep() {
  const Index blocks = inputs_.panel.blocks();
  executor_.team().for_each(inputs_.chains() * blocks, [&](Index item) {
    draw_rules(static_cast<int>(item / blocks), item % blocks);
  });
}

__attribute__((flatten)) void Scan::draw_rules(int chain, Index block) {
  const Loci loci = inputs_.state.loci[chain];
  const Index first = block * kBlock;
  const float* xx = inputs_.grams[chain].diagonal + first;
  const auto residual_variance = static_cast<float>(loci.residual_variance());
  BlockRules& rules = rules_[chain][block];
  for (int k = 0; k < kBlock; ++k) {
    rules.test[k] = InclusionTest::never();
    rules.draw[k] = {};
    if (loci.varies[first + k] == 0) continue;
    const LocusConditional conditional = loci.conditional(first + k);
    rules.test[k] = conditional.inclusion_test(xx[k]);
    if (loci.effect[first + k] != 0) rules.draw[k] = conditional.effect_draw(xx[k]);
  }
  // This loop is separate and has no branch: in the one above, a mispredicted branch on a test
  // would have to wait for its logarithm.
  int count = 0;
  for (int k = 0; k < kBlock; ++k) {
    rules.likely[count] = k;
    count += static_cast<int>(rules.draw[k].is_drawn()) |
             static_cast<int>(rules.test[k].is_within_reach(residual_variance * xx[k]));
  }
  rules.likely_count = count;
  for (int i = 0; i < count; ++i) {
    const int k = rules.likely[i];
    if (!rules.draw[k].is_drawn()) rules.draw[k] = loci.conditional(first + k).effect_draw(xx[k]);
  }
}

void Scan::prefetch(int chain, Visit visit) const {
  const Index block = visit.block();
  const Index first = block * kBlock;
  const BlockRules& rules = rules_[chain][block];
  const Gram& gram = inputs_.grams[chain];
  for (int i = 0; i < rules.likely_count; ++i) {
    const Range later = markers_after(rules.likely[i], visit.pass);
    prefetch_bytes(gram.rows + (first + rules.likely[i]) * kBlock + later.first,
                   later.size() * Index{sizeof(float)});
  }
  prefetch_bytes(inputs_.state.genetics.centre[chain] + first, kBlock * sizeof(double));
  prefetch_bytes(inputs_.state.genetics.effect[chain] + first, kBlock * sizeof(float));
  prefetch_bytes(gram.diagonal + first, kBlock * sizeof(float));
  prefetch_bytes(&rules_[chain][visit.next().block()], sizeof rules);
}

void Scan::decide(const Assignment& own, int chain, Visit visit, float* __restrict rhs,
                  BlockMoves& moved) {
  const SweepState& state = inputs_.state;
  const Panel& panel = inputs_.panel;
  const Index block = visit.block();
  const Index first = block * kBlock;
  const BlockRules& rules = rules_[chain][block];
  const float* old_effect = state.genetics.effect[chain] + first;
  const Gram& gram = inputs_.grams[chain];
  const float* xx = gram.diagonal + first;
  const bool writes = block % own.members == own.member;  // The members take turns to write.
  Turn* const turn = writes && visit.pass != Pass::kPlain ? state.turn[chain] + first : nullptr;
  const int stride = visit.pass == Pass::kBackward ? -1 : 1;
  float new_effect[kBlock] = {};
  int count = 0;
  for (int k = stride > 0 ? 0 : kBlock - 1; k >= 0 && k < kBlock; k += stride) {
    if (turn != nullptr) turn[k] = {rhs[k], xx[k]};
    const bool included = is_included(rules.test[k], rhs[k]);
    if (!included && old_effect[k] == 0) continue;
    EffectDraw draw = rules.draw[k];
    if (included && !draw.is_drawn()) {
      draw = state.loci[chain].conditional(first + k).effect_draw(xx[k]);
    }
    new_effect[k] = decide_locus(rules.test[k], draw, rhs[k]);
    const float change = new_effect[k] - old_effect[k];
    panel.kernels().correct(rhs, gram.rows + (first + k) * kBlock, markers_after(k, visit.pass),
                            change);
    moved.moves[count++] = panel.move(first + k, change, state.genetics.centre[chain]);
  }
  moved.block = block;
  moved.count = count;
  if (writes) std::copy_n(new_effect, kBlock, new_effects_[chain] + first);
}

void Scan::finish_sweep() {
  executor_.each(inputs_.chains(), inputs_.panel.blocks() * kBlock,
                 [from = new_effects_, to = inputs_.state.genetics.effect](int chain, Index j) {
                   to[chain][j] = from[chain][j];
                 });
}

}  // namespace cubreed::cpu
