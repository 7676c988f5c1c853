#include "cpu/sweep/rules.h"

#include <algorithm>

namespace cubreed::cpu {
namespace {

static_assert(kBlock == kPairWindow);

// The lists are made without branches, which would be mispredicted.

int list_varying(const Loci& loci, Index first, std::uint8_t* markers) {
  int count = 0;
  for (int k = 0; k < kBlock; ++k) {
    markers[count] = k;
    count += loci.varies[first + k];
  }
  return count;
}

template <class Odds>
int list_visited(const Loci& loci, Index first, const Odds& odds, std::uint8_t* markers) {
  int count = 0;
  for (int word = 0; word < kBlock; word += 64) {
    std::uint64_t visited = 0;
    for (int k = 0; k < 64; k += 4) {
      visited |= std::uint64_t{loci.visited_in_quad((first + word + k) / 4, odds)} << k;
    }
    for (; visited != 0; visited &= visited - 1) markers[count++] = word + __builtin_ctzll(visited);
  }
  return count;
}

int list_visited(const Loci& loci, Index first, std::uint8_t* markers) {
  const int set = loci.set_of(first);
  if (set != loci.set_of(first + kBlock - 1)) {
    const auto odds = [&](Index locus) { return loci.prior_odds(loci.set_of(locus)); };
    return list_visited(loci, first, odds, markers);
  }
  const auto odds = [common = loci.prior_odds(set)](Index) { return common; };
  return list_visited(loci, first, odds, markers);
}

void draw_sweep_rules(const ChainLoci& chain, Index first, Pass pass, BlockRules& rules) {
  const Loci loci = chain.loci;
  const int count = list_loci(loci, first, pass, rules.markers);
  for (int k = 0; k < count; ++k) {
    const Index locus = first + rules.markers[k];
    const float effect = loci.effect[locus];
    const float xx = chain.gram.diagonal[locus];
    const LocusConditional conditional = loci.conditional(locus, effect, pass);
    const EffectDraw draw = effect != 0 ? conditional.effect_draw(xx) : EffectDraw{};
    rules.loci[k] = {
        effect, xx, xx * effect, {{conditional.inclusion_test(xx), draw}}, chain.centre[locus]};
  }
  // This loop is separate: in the one above, a mispredicted branch on a test would have to wait for
  // its logarithm.
  const auto residual_variance = static_cast<float>(loci.residual_variance());
  std::uint8_t places[kBlock] = {};
  int likely = 0;
  for (int k = 0; k < count; ++k) {
    const ListedLocus& own = rules.loci[k];
    places[likely] = k;
    likely += static_cast<int>(own.rule.draw.is_drawn()) |
              static_cast<int>(own.rule.test.is_within_reach(residual_variance * own.xx));
  }
  for (int k = 0; k < likely; ++k) {
    ListedLocus& own = rules.loci[places[k]];
    rules.likely[k] = rules.markers[places[k]];
    if (own.rule.draw.is_drawn()) continue;
    own.rule.draw = loci.conditional(first + rules.likely[k], 0, pass).effect_draw(own.xx);
  }
  rules.count = count;
  rules.likely_count = likely;
  rules.last_marker = count > 0 ? rules.markers[count - 1] : 0;
}

void draw_swap_rules(const ChainLoci& chain, Index first, BlockRules& rules) {
  const Swaps swaps(chain.loci, chain.gram.pairings, chain.padded);
  const float* effect = chain.loci.effect + first;
  const float* xx = chain.gram.diagonal + first;
  rules.count = rules.likely_count = rules.last_marker = 0;
  for (int j = 0; j < kBlock; ++j) {
    const int pair[2] = {j, j + swaps.distance(first + j)};
    if (pair[1] == j) continue;
    SwapSide sides[2];
    const float cross = chain.gram.rows[(first + j) * kBlock + pair[1]];
    swaps.propose(first + j, {xx[j], xx[pair[1]], cross}, sides);
    for (int side = 0; side < 2; ++side) {
      const int k = pair[side];
      ListedLocus& own = rules.loci[rules.count];
      own = {effect[k], xx[k], 0, {}, chain.centre[first + k]};
      own.swap = sides[side];
      rules.markers[rules.count++] = k;
    }
    rules.last_marker = std::max(rules.last_marker, pair[1]);
  }
}

}  // namespace

int list_loci(const Loci& loci, Index first, Pass pass, std::uint8_t* markers) {
  return pass == Pass::kSparse ? list_visited(loci, first, markers)
                               : list_varying(loci, first, markers);
}

__attribute__((flatten)) void draw_rules(const ChainLoci& chain, Index block, Pass pass,
                                         BlockRules& rules) {
  if (pass == Pass::kSwaps) {
    draw_swap_rules(chain, block * kBlock, rules);
  } else {
    draw_sweep_rules(chain, block * kBlock, pass, rules);
  }
}

}  // namespace cubreed::cpu
