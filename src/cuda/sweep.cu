#include <algorithm>

#include "cuda/gram.cuh"
#include "cuda/product.cuh"
#include "cuda/scan.cuh"
#include "cuda/sweep.cuh"

namespace cubreed::cuda {
namespace {

std::size_t cache_bytes(int round_shift) { return std::size_t{2} * kRowBytes << round_shift; }

/// Gives the scan's row cache as much shared memory as helps, within what the card has.
int size_row_cache(int device) {
  int available = 0;
  check(cudaDeviceGetAttribute(&available, cudaDevAttrMaxSharedMemoryPerBlockOptin, device),
        "asking for the size of shared memory");
  cudaFuncAttributes kernel{};
  check(cudaFuncGetAttributes(&kernel, scan_kernel), "loading the scan");
  int shift = 4;
  while (shift > 0 && cache_bytes(shift) + kernel.sharedSizeBytes > std::size_t(available)) --shift;
  check(cudaFuncSetAttribute(scan_kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             static_cast<int>(cache_bytes(shift))),
        "reserving shared memory");
  return shift;
}

}  // namespace

Sweep::Sweep(Executor& executor, Panel& panel, const SweepState& state,
             const std::vector<int>& gram_owners)
    : executor_(executor),
      panel_(panel),
      state_(state),
      chains_(state.genetics.chains),
      round_shift_(size_row_cache(executor.device())),
      loci_(executor.allocate<Locus>(chains_, panel.shape().markers)),
      sum_(executor.allocate<unsigned long long>(chains_, panel.shape().markers)),
      peak_(executor.allocate<unsigned>(chains_, panel.blocks() + 1)),
      residual_(executor.allocate<float>(chains_, state.swept)) {
  std::vector<const float*> grams;
  for (const int owner : gram_owners) {
    grams.push_back(owner == static_cast<int>(grams.size()) ? compute_gram(owner) : grams[owner]);
  }
  gram_ = executor.upload(grams);
}

double Sweep::bytes(const SweepSize& size) {
  const Index by_marker = Index{size.grams} * kRowBytes +
                          size.chains * (sizeof(Locus) + sizeof(Move) + sizeof(long long));
  return static_cast<double>(size.shape.markers * by_marker +
                             size.chains * size.shape.individuals * sizeof(float));
}

const float* Sweep::compute_gram(int chain) {
  float* gram = executor_.allocate<float>(1, panel_.shape().markers * kBlock).data;
  // A few blocks at a time, so that an interrupt never waits long.
  constexpr Index kSlotsAtOnce = Index{1} << 17;
  const auto step = static_cast<int>(std::max<Index>(1, kSlotsAtOnce / state_.swept));
  GramJob job{panel_.codes(),
              state_.genetics.centre[chain],
              state_.slot_weight[chain],
              state_.swept,
              0,
              gram};
  for (; job.first_block < panel_.blocks(); job.first_block += step) {
    const dim3 grid(kBlock / kGramTile, kBlock / kGramTile,
                    std::min(step, panel_.blocks() - job.first_block));
    with_coding(panel_.shape(), [&](auto coding) {
      executor_.launch(gram_kernel<decltype(coding)>, {grid, dim3(kGramThreads)}, job);
    });
    executor_.wait();
  }
  return gram;
}

void Sweep::run() {
  const Effects& genetics = state_.genetics;
  const Codes& codes = panel_.codes();
  const ScanJob scan{state_,      gram_, loci_, sum_, peak_, panel_.lists(), codes.codes_per_allele,
                     round_shift_};
  const auto peak_before = [this](int block) {
    return PerChain<unsigned>{peak_.data + block, peak_.stride};
  };
  const auto update_after = [&](int block) {
    const PerChain<const double> target{state_.target.data, state_.target.stride};
    panel_.apply_moves(genetics, block, state_.swept,
                       {target, state_.slot_weight, residual_, peak_before(block + 1)});
  };
  panel_.list_effects(genetics);
  executor_.launch(prepare_kernel,
                   {dim3(panel_.shape().markers / kScanThreads, chains_), dim3(kScanThreads)},
                   scan);
  update_after(-1);
  for (int block = 0; block < panel_.blocks(); ++block) {
    multiply(executor_, {codes, block * kBlock, static_cast<int>(state_.swept / kProductTile),
                         chains_, genetics.centre, residual_, peak_before(block), sum_});
    executor_.launch(scan_kernel, {dim3(chains_), dim3(kScanThreads), cache_bytes(round_shift_)},
                     scan, block);
    update_after(block);
  }
}

}  // namespace cubreed::cuda
