#include "cpu/sweep/gram.h"

#include <algorithm>
#include <vector>

#include "core/bayes/moves/swaps.h"

namespace cubreed::cpu {
namespace {

/// Row j is the block's product with W x_j in place of the residuals, so it needs no kernel of its
/// own. The scale for rounding comes from the most that W x_j could be, so that no sum depends on
/// the order of the slots.
void compute_block(const Panel& panel, const Directory& directory, const SweepState& state,
                   int chain, Index block, const Gram& gram) {
  const Kernels& kernels = panel.kernels();
  const Range strips{0, state.swept / kStrip};
  const double* centre = state.genetics.centre[chain];
  const double* weight = state.slot_weight[chain];
  const double heaviest = *std::max_element(weight, weight + state.swept);
  const auto scale_of = [&](int j) {
    const double mean = centre[block * kBlock + j];
    const double farthest = std::max(mean, panel.highest_code() - mean);
    return scale_for(static_cast<float>(heaviest * farthest / panel.codes_per_allele()));
  };
  const std::vector<double> zero(kStrip);
  std::vector<ProductSums> sums(kBlock);
  std::vector<float> residual(Index{kLongestRun} * kStrip);
  for (Index first = 0; first < strips.last; first += kLongestRun) {
    StripRun run = directory.run(block, block, strips, first, centre);
    for (int j = 0; j < kBlock; ++j) {
      if (state.loci[chain].varies[block * kBlock + j] == 0) continue;
      const Move negated = panel.move(block * kBlock + j, -1, centre[block * kBlock + j]);
      for (Index strip = 0; strip < run.count; ++strip) {
        alignas(64) double value[kStrip] = {};
        kernels.apply_moves(panel.strip(block, first + strip), &negated, 1, value);
        kernels.weigh(zero.data(), weight + (first + strip) * kStrip, value,
                      &residual[strip * kStrip]);
      }
      run.first_marker = j;
      kernels.multiply(run, residual.data(), scale_of(j), sums[j]);
    }
  }
  for (int j = 0; j < kBlock; ++j) {
    const Index marker = block * kBlock + j;
    const double unit = 1 / (scale_of(j) * panel.codes_per_allele());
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
