#include <algorithm>

#include "cuda/sweep/gram.cuh"
#include "cuda/sweep/product.cuh"
#include "cuda/sweep/scan.cuh"
#include "cuda/sweep/sweep.cuh"
#include "cuda/sweep/update.cuh"

namespace cubreed::cuda {
namespace {

/// Reserves shared memory for the scan's diagonal tiles, and returns how many it can hold.
int reserve_tiles(const Executor& executor) {
  cudaFuncAttributes scan{};
  check(cudaFuncGetAttributes(&scan, scan_kernel<false>), "loading the scan");
  const std::size_t room =
      executor.attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin) - scan.sharedSizeBytes;
  // Copying more at once would only delay a scan that could not start early.
  constexpr int kEnough = 4;
  const int tiles = std::min<int>(kEnough, room / sizeof(DiagonalTile));
  for (const auto kernel : {scan_kernel<false>, scan_kernel<true>}) {
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               tiles * sizeof(DiagonalTile)),
          "reserving shared memory");
  }
  return tiles;
}

}  // namespace

Sweep::Sweep(Executor& executor, Panel& panel, const SweepState& state,
             const std::vector<int>& gram_owners)
    : executor_(executor),
      panel_(panel),
      state_(state),
      chains_(state.genetics.chains),
      tiles_held_(reserve_tiles(executor)),
      loci_(executor.allocate<Locus>(chains_, panel.shape().markers)),
      sums_(executor.allocate<MarkerSums>(chains_, panel.shape().markers)),
      of_residuals_(executor.allocate<ResidualSums>(chains_, panel.blocks() + 1)),
      residual_(executor.allocate<float>(chains_, state.swept)) {
  make_grams(gram_owners);
}

double Sweep::bytes(const SweepSize& size) {
  const Index by_marker =
      size.grams * (kBlock * sizeof(float) + 2 * sizeof(DiagonalTile) / kWarpLoci) +
      size.chains * (sizeof(Locus) + sizeof(Move) + sizeof(MarkerSums));
  return static_cast<double>(size.shape.markers * by_marker +
                             size.chains * size.shape.individuals * sizeof(float));
}

void Sweep::make_grams(const std::vector<int>& gram_owners) {
  std::vector<int> owners;
  std::vector<int> of_chain;
  for (const int owner : gram_owners) {
    if (owner == static_cast<int>(of_chain.size())) owners.push_back(owner);
    of_chain.push_back(std::find(owners.begin(), owners.end(), owner) - owners.begin());
  }
  grams_.count = static_cast<int>(owners.size());
  grams_.of_chain = executor_.upload(of_chain);
  grams_.cells = executor_.allocate<float>(grams_.count, panel_.shape().markers * kBlock);
  for (int k = 0; k < grams_.count; ++k) compute_gram(owners[k], grams_.cells[k]);
  for (int backward = 0; backward < (state_.turn.data ? 2 : 1); ++backward) {
    grams_.tiles[backward] =
        executor_.allocate<DiagonalTile>(grams_.count, panel_.blocks() * kScanWarps);
    executor_.launch(backward ? copy_tiles_kernel<true> : copy_tiles_kernel<false>,
                     {dim3(panel_.blocks(), grams_.count), dim3(kScanThreads)}, grams_);
  }
}

void Sweep::compute_gram(int chain, float* gram) {
  // A few blocks at a time, so that an interrupt never waits long.
  constexpr Index kSlotsAtOnce = Index{1} << 17;
  const auto at_once = static_cast<int>(std::max<Index>(1, kSlotsAtOnce / state_.swept));
  GramJob job{panel_.codes(),
              state_.genetics.centre[chain],
              state_.slot_weight[chain],
              state_.swept,
              0,
              gram};
  for (; job.first_block < panel_.blocks(); job.first_block += at_once) {
    const dim3 grid(kBlock / kGramTile, kBlock / kGramTile,
                    std::min(at_once, panel_.blocks() - job.first_block));
    with_coding(panel_.shape(), [&](auto coding) {
      executor_.launch(gram_kernel<decltype(coding)>, {grid, dim3(kGramThreads)}, job);
    });
    executor_.wait();
  }
}

void Sweep::run(Pass pass) {
  const Effects& genetics = state_.genetics;
  const Codes& codes = panel_.codes();
  const bool backward = pass == Pass::kBackward;
  ScanJob job{
      state_,     grams_, loci_, sums_, of_residuals_, panel_.lists(), codes.codes_per_allele,
      tiles_held_};
  if (pass == Pass::kPlain) job.state.turn = {};
  const auto residuals_at = [this](int position) {
    return PerChain<ResidualSums>{of_residuals_.data + position, of_residuals_.stride};
  };
  const auto update = [&](int moved_block, int next_position) {
    const PerChain<const double> target{state_.target.data, state_.target.stride};
    launch_update(executor_, panel_, genetics, moved_block, state_.swept,
                  {target, state_.slot_weight, residual_, residuals_at(next_position)});
  };
  executor_.launch_early(prepare_kernel, {dim3(panel_.blocks(), chains_), dim3(kBlock)}, job,
                         backward);
  update(kNoBlock, 0);
  for (int position = 0; position < panel_.blocks(); ++position) {
    const int block = backward ? panel_.blocks() - 1 - position : position;
    launch_product(executor_,
                   {codes, block * kBlock, static_cast<int>(state_.swept / kProductTile), chains_,
                    genetics.centre, residual_, residuals_at(position), sums_, grams_, backward});
    executor_.launch_early(backward ? scan_kernel<true> : scan_kernel<false>,
                           {dim3(chains_), dim3(kScanThreads), tiles_held_ * sizeof(DiagonalTile)},
                           job, block, position);
    update(block, position + 1);
  }
}

}  // namespace cubreed::cuda
