#include "cpu/sweep/gram.h"

#include <algorithm>
#include <vector>

#include "core/bayes/moves/swaps.h"

namespace cubreed::cpu {
namespace {

/// The columns W x_j of one chain, or where its slots are coupled, Q x_j.
class WeightedCounts {
 public:
  WeightedCounts(const Panel& panel, const SweepState& state, int chain)
      : panel_(panel),
        centre_(state.genetics.centre[chain]),
        weight_(state.slot_weight[chain]),
        heaviest_(*std::max_element(weight_, weight_ + state.swept)),
        coupled_(state.coupled_counts(chain)),
        room_(Index{kLongestRun} * kStrip) {}

  /// Of the values that run() gives, for each allele.
  double unit() const { return coupled_.cells != nullptr ? panel_.codes_per_allele() : 1; }

  /// For W x_j it comes from the most that it could be, so that no sum depends on the order of the
  /// slots.
  float scale(Index marker) const {
    if (coupled_.cells != nullptr) {
      const auto [low, high] = std::minmax_element(coupled_.of(marker), coupled_.of(marker + 1));
      return scale_for(std::max(-*low, *high));
    }
    const double farthest = std::max(centre_[marker], panel_.highest_code() - centre_[marker]);
    return scale_for(static_cast<float>(heaviest_ * farthest / panel_.codes_per_allele()));
  }

  /// A marker's values in some strips, which last until the next call.
  const float* run(Index marker, Index first, Index strips) {
    if (coupled_.cells != nullptr) return coupled_.of(marker) + first * kStrip;
    const Kernels& kernels = panel_.kernels();
    const Move negated = panel_.move(marker, -1, centre_[marker]);
    for (Index strip = 0; strip < strips; ++strip) {
      alignas(64) double value[kStrip] = {};
      kernels.apply_moves(panel_.strip(marker / kBlock, first + strip), &negated, 1, value);
      kernels.weigh(zero_, weight_ + (first + strip) * kStrip, value, &room_[strip * kStrip]);
    }
    return room_.data();
  }

 private:
  const Panel& panel_;
  const double* centre_;
  const double* weight_;
  double heaviest_;
  DenseCounts coupled_;
  std::vector<float> room_;
  double zero_[kStrip] = {};
};

/// Row j is the block's product with W x_j in place of the residuals, so it needs no kernel of its
/// own.
void compute_block(const Panel& panel, const Directory& directory, const SweepState& state,
                   int chain, Index block, const Gram& gram) {
  const Range strips{0, state.swept / kStrip};
  const double* centre = state.genetics.centre[chain];
  WeightedCounts weighted(panel, state, chain);
  float scale[kBlock];
  for (int j = 0; j < kBlock; ++j) scale[j] = weighted.scale(block * kBlock + j);
  std::vector<ProductSums> sums(kBlock);
  for (Index first = 0; first < strips.last; first += kLongestRun) {
    StripRun run = directory.run(block, block, strips, first, centre);
    for (int j = 0; j < kBlock; ++j) {
      const Index marker = block * kBlock + j;
      if (state.loci[chain].varies[marker] == 0) continue;
      run.first_marker = j;
      panel.kernels().multiply(run, weighted.run(marker, first, run.count), scale[j], sums[j]);
    }
  }
  for (int j = 0; j < kBlock; ++j) {
    const Index marker = block * kBlock + j;
    const double unit = 1 / (scale[j] * panel.codes_per_allele() * weighted.unit());
    float* row = gram.rows + marker * kBlock;
    for (int k = j; k < kBlock; ++k) {
      row[k] = static_cast<float>(sums[j].centred(k, centre[block * kBlock + k]) * unit);
      row[(k - j) * kBlock + j] = row[k];
    }
    gram.diagonal[marker] = row[j];
  }
}

const std::uint8_t* pair_markers(Executor& executor, const Gram& gram, Index markers,
                                 const SweepPlan& plan) {
  std::vector<float> near(markers * kPairReach);
  for (Index j = 0; j < markers; ++j) {
    const Index own = j % kBlock;
    std::copy_n(gram.rows + j * kBlock + own, std::min<Index>(kPairReach, kBlock - own),
                &near[j * kPairReach]);
  }
  return executor.upload(pair_neighbours(near, plan.set_ends, executor.team()));
}

}  // namespace

Gram compute_gram(Executor& executor, const Panel& panel, const Directory& directory,
                  const SweepState& state, const SweepPlan& plan, int chain) {
  Gram gram{executor.allocate<float>(1, panel.blocks() * kBlock * kBlock).data,
            executor.allocate<float>(1, panel.blocks() * kBlock).data};
  executor.team().for_each(panel.blocks(), [&](Index block) {
    compute_block(panel, directory, state, chain, block, gram);
  });
  if (plan.schedule.is_sparse() && state.columns == 1) {
    gram.pairings = pair_markers(executor, gram, panel.blocks() * kBlock, plan);
  }
  return gram;
}

}  // namespace cubreed::cpu
