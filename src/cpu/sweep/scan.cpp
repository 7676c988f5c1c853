#include "cpu/sweep/scan.h"

#include <cstddef>

namespace cubreed::cpu {
namespace {

/// One member's scan of one block for one chain.
class Scan {
 public:
  Scan(const SweepInputs& inputs, int chain, Visit visit, bool writes, float* rhs,
       BlockMoves& moved)
      : panel_(inputs.panel),
        loci_(inputs.state.loci[chain]),
        rules_(inputs.rules[chain][visit.block()]),
        first_(visit.block() * kBlock),
        rows_(inputs.grams[chain].rows + first_ * kBlock),
        turn_(writes && is_joint(visit.pass) ? inputs.state.turn[chain] + first_ : nullptr),
        pass_(visit.pass),
        writes_(writes),
        rhs_(rhs),
        moved_(moved) {}

  void sweep() {
    const int count = rules_.count;
    const int stride = pass_ == Pass::kBackward ? -1 : 1;
    for (int k = stride > 0 ? 0 : count - 1; k >= 0 && k < count; k += stride) {
      const int marker = rules_.markers[k];
      const ListedLocus& own = rules_.loci[k];
      const float rhs = rhs_[marker];
      if (turn_ != nullptr) turn_[marker] = {rhs, own.xx};
      const bool included = is_included(own.rule.test, rhs);
      if (!included && own.old_effect == 0) continue;
      EffectDraw draw = own.rule.draw;
      if (!draw.is_drawn()) draw = loci_.conditional(first_ + marker, 0, pass_).effect_draw(own.xx);
      move(k, decide_locus(own.rule.test, draw, rhs), markers_after(marker, rules_, pass_));
    }
  }

  void swap() {
    for (int k = 0; k < rules_.count; k += 2) {
      const std::uint8_t* pair = rules_.markers + k;
      const SwapSide sides[2] = {rules_.loci[k].swap, rules_.loci[k + 1].swap};
      if (!is_swapped(sides[0], rhs_[pair[0]], sides[1], rhs_[pair[1]])) continue;
      const Range later = markers_after(pair[0], rules_, pass_);
      move(k, sides[0].exchanged, later);
      move(k + 1, sides[1].exchanged, later);
    }
  }

 private:
  /// Gives the k-th listed locus its new effect.
  void move(int k, float effect, Range later) {
    const int marker = rules_.markers[k];
    const float change = effect - rules_.loci[k].old_effect;
    panel_.kernels().correct(rhs_, rows_ + Index{marker} * kBlock, later, change);
    moved_.moves[moved_.count++] = panel_.move(marker, change, rules_.loci[k].centre);
    if (writes_) loci_.effect[first_ + marker] = effect;
  }

  const Panel& panel_;
  const Loci& loci_;
  const BlockRules& rules_;
  Index first_;
  const float* rows_;
  Turn* turn_;
  Pass pass_;
  bool writes_;
  float* rhs_;
  BlockMoves& moved_;
};

}  // namespace

void prefetch_scan(const SweepInputs& inputs, int chain, Visit visit) {
  const Index block = visit.block();
  const BlockRules& rules = inputs.rules[chain][block];
  const float* rows = inputs.grams[chain].rows + block * kBlock * kBlock;
  for (int k = 0; k < rules.likely_count; ++k) {
    const Range later = markers_after(rules.likely[k], rules, visit.pass);
    prefetch_bytes(rows + Index{rules.likely[k]} * kBlock + later.first,
                   later.size() * Index{sizeof(float)});
  }
  prefetch_bytes(rules.loci, rules.count * Index{sizeof(ListedLocus)});
  prefetch_bytes(&inputs.rules[chain][visit.next().block()], offsetof(BlockRules, loci));
}

void scan_block(const SweepInputs& inputs, const Assignment& own, int chain, Visit visit,
                float* rhs, BlockMoves& moved) {
  moved.block = visit.block();
  moved.count = 0;
  Scan scan(inputs, chain, visit, moved.block % own.members == own.member, rhs, moved);
  if (visit.pass == Pass::kSwaps) {
    scan.swap();
  } else {
    scan.sweep();
  }
}

}  // namespace cubreed::cpu
