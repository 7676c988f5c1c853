#include <algorithm>

#include "cuda/sweep/correlated.cuh"
#include "cuda/sweep/correlated_scan.cuh"
#include "cuda/sweep/gram.cuh"
#include "cuda/sweep/listed_product.cuh"
#include "cuda/sweep/listed_scan.cuh"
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

/// More chains than this keep the card busy enough without gathering their X'WX.
constexpr int kMostGatheringChains = 16;

/// The blocks in a span, which should have a few hundred listed loci. A longer span saves launches,
/// but takes longer to compute and more memory. It decides the rounding, and so must not depend on
/// the number of chains or tasks, nor on how much memory is free.
int choose_span(const GenotypeShape& padded, int sparsity, int device) {
  cudaDeviceProp card{};
  check(cudaGetDeviceProperties(&card, device), "describing the GPU");
  const auto is_affordable = [&](int span) {
    const Index bytes = padded.markers * kBlock * Index{sizeof(float)} * (span + 1) / 2;
    return bytes <= static_cast<Index>(card.totalGlobalMem / 8) &&
           (span <= 2 || span * padded.individuals <= Index{1} << 17);
  };
  int span = 1;
  while (span < std::min(Grams::kLongestSpan, sparsity / 8) && is_affordable(2 * span)) span *= 2;
  return span;
}

}  // namespace

Sweep::Sweep(Executor& executor, Panel& panel, const SweepState& state, const SweepPlan& plan)
    : executor_(executor),
      panel_(panel),
      state_(state),
      chains_(state.genetics.chains),
      tiles_held_(reserve_tiles(executor)),
      sparsity_(plan.schedule.is_sparse() ? plan.schedule.sparsity : 0),
      loci_(executor.allocate<Locus>(chains_, panel.shape().markers)),
      sums_(executor.allocate<MarkerSums>(chains_, panel.shape().markers)),
      of_residuals_(executor.allocate<ResidualSums>(chains_, panel.blocks() + 1)),
      residual_(executor.allocate<float>(chains_, state.swept)) {
  make_grams(plan);
  if (sparsity_ > 0 && state.columns == 1) pair_markers(plan);
  if (sparsity_ > 0 || state.columns > 1) make_lists();
}

double Sweep::bytes(const SweepSize& size, int device) {
  const int span = choose_span(size.shape, size.sparsity, device);
  Index for_gram = kBlock * sizeof(float) * (span + 1) / 2 + 2 * sizeof(DiagonalTile) / kWarpLoci;
  Index for_chain = sizeof(Locus) + sizeof(Move) + sizeof(MarkerSums);
  Index for_all = 0;
  if (size.columns > 1) {
    for_chain += sizeof(int) + sizeof(ListedLocus);
    for_all = size.chains / size.columns * CorrelatedRule::size(size.columns) * sizeof(float);
  } else if (size.sparsity > 0) {
    for_gram += kPairings;
    for_chain += sizeof(int) + sizeof(ListedLocus);
    const Index gathered = kMostGathered * kMostGathered * sizeof(float) / (span * kBlock);
    for_all = std::min(size.chains, kMostGatheringChains) * gathered + kPairReach * sizeof(float);
  }
  const Index by_marker = size.grams * for_gram + size.chains * for_chain + for_all;
  return static_cast<double>(round_up(size.shape.markers, span * kBlock) * by_marker +
                             size.chains * size.shape.individuals * sizeof(float));
}

int Sweep::spans() const { return static_cast<int>(ceil_div(panel_.blocks(), grams_.span)); }

void Sweep::make_grams(const SweepPlan& plan) {
  std::vector<int> owners;
  std::vector<int> of_chain;
  for (const int owner : plan.gram_owners) {
    if (owner == static_cast<int>(of_chain.size())) owners.push_back(owner);
    of_chain.push_back(std::find(owners.begin(), owners.end(), owner) - owners.begin());
  }
  grams_.count = static_cast<int>(owners.size());
  grams_.of_chain = executor_.upload(of_chain);
  grams_.markers = static_cast<int>(panel_.shape().markers);
  grams_.span = choose_span(panel_.shape(), sparsity_, executor_.device());
  grams_.cells = executor_.allocate<float>(grams_.count, grams_.offset(panel_.blocks()));
  for (int k = 0; k < grams_.count; ++k) compute_gram(owners[k], k);
  for (int backward = 0; backward < (state_.turn.data ? 2 : 1); ++backward) {
    grams_.tiles[backward] =
        executor_.allocate<DiagonalTile>(grams_.count, panel_.blocks() * kScanWarps);
    executor_.launch(backward ? copy_tiles_kernel<true> : copy_tiles_kernel<false>,
                     {dim3(panel_.blocks(), grams_.count), dim3(kScanThreads)}, grams_);
  }
}

void Sweep::compute_gram(int chain, int which) {
  // A few blocks at a time, so that an interrupt never waits long.
  constexpr Index kSlotsAtOnce = Index{1} << 19;
  const auto at_once = static_cast<int>(std::max<Index>(1, kSlotsAtOnce / state_.swept));
  GramJob job{panel_.codes(),
              state_.genetics.centre[chain],
              state_.slot_weight[chain],
              state_.coupled_counts(chain),
              state_.swept,
              0,
              0,
              grams_,
              which};
  for (job.ahead = 0; job.ahead < grams_.span; ++job.ahead) {
    const int blocks = panel_.blocks() - job.ahead;
    for (job.first_block = 0; job.first_block < blocks; job.first_block += at_once) {
      const dim3 grid(kBlock / kGramTile, kBlock / kGramTile,
                      std::min(at_once, blocks - job.first_block));
      with_coding(panel_.shape(), [&](auto coding) {
        executor_.launch(gram_kernel<decltype(coding)>, {grid, dim3(kGramThreads)}, job);
      });
      executor_.wait();
    }
  }
}

void Sweep::pair_markers(const SweepPlan& plan) {
  const Index markers = grams_.markers;
  grams_.pairings = executor_.allocate<std::uint8_t>(grams_.count, kPairings * markers);
  const DeviceMemory memory = device_memory(markers * kPairReach * sizeof(float));
  auto* near = static_cast<float*>(memory.get());
  for (int chain = 0, k = 0; chain < chains_; ++chain) {
    if (plan.gram_owners[chain] != chain) continue;
    executor_.launch(copy_near_kernel, {dim3(panel_.blocks()), dim3(kBlock)}, grams_, state_.loci,
                     chain, near);
    executor_.overwrite(grams_.pairings[k++],
                        pair_neighbours(executor_.download(near, markers * kPairReach),
                                        plan.set_ends, executor_.team()));
  }
}

void Sweep::make_lists() {
  crowded_count_ = executor_.allocate<int>(1, 1).data;
  lists_.count = executor_.allocate<int>(chains_, spans());
  lists_.marker = executor_.allocate<int>(chains_, grams_.markers);
  lists_.loci = executor_.allocate<ListedLocus>(chains_, grams_.markers);
  if (state_.columns > 1) {
    lists_.correlated_rules = executor_.allocate<float>(
        chains_ / state_.columns, Index{grams_.markers} * CorrelatedRule::size(state_.columns));
  }
  if (chains_ > kMostGatheringChains || state_.columns > 1) return;
  lists_.gathered =
      executor_.allocate<float>(chains_, Index{spans()} * kMostGathered * kMostGathered);
}

ScanJob Sweep::scan_job(Pass pass) const {
  ScanJob job{state_,
              grams_,
              loci_,
              sums_,
              of_residuals_,
              panel_.lists(),
              panel_.codes().codes_per_allele,
              tiles_held_,
              pass};
  if (!is_joint(pass)) job.state.turn = {};
  return job;
}

ProductJob Sweep::product_job(int block, int position, bool backward) const {
  return {panel_.codes(),
          block * kBlock,
          static_cast<int>(state_.swept / kProductTile),
          chains_,
          state_.genetics.centre,
          residual_,
          {of_residuals_.data + position, of_residuals_.stride},
          sums_,
          grams_,
          backward};
}

void Sweep::update(MovesAt moves, int next_position) {
  const PerChain<ResidualSums> sums{of_residuals_.data + next_position, of_residuals_.stride};
  launch_update(executor_, panel_, state_, moves, {residual_, sums});
}

int Sweep::choose_route() {
  if (sparsity_ == 0 || state_.columns > 1) return 0;
  executor_.launch(count_crowded_kernel, {dim3(1), dim3(kStepThreads)}, scan_job(Pass::kSparse),
                   crowded_count_);
  crowded_chains_ = executor_.download(crowded_count_, 1).front();
  return crowded_chains_ == 0 ? 0 : crowded_chains_ < chains_ ? 1 : 2;
}

void Sweep::run(Pass pass) {
  if (state_.columns > 1) return run_correlated(pass);
  if (pass == Pass::kSwaps) return run_listed<SwapRules>(pass);
  if (pass == Pass::kSparse && crowded_chains_ < chains_) run_listed<VisitRules>(pass);
  if (pass != Pass::kSparse || crowded_chains_ > 0) run_full(pass);
}

void Sweep::run_full(Pass pass) {
  const bool backward = pass == Pass::kBackward;
  const ScanJob job = scan_job(pass);
  executor_.launch_early(prepare_kernel, {dim3(panel_.blocks(), chains_), dim3(kBlock)}, job);
  update({kNoBlock, false}, 0);
  for (int position = 0; position < panel_.blocks(); ++position) {
    const int block = backward ? panel_.blocks() - 1 - position : position;
    launch_product(executor_, product_job(block, position, backward));
    executor_.launch_early(backward ? scan_kernel<true> : scan_kernel<false>,
                           {dim3(chains_), dim3(kScanThreads), tiles_held_ * sizeof(DiagonalTile)},
                           job, block, position);
    update({block, false}, position + 1);
  }
}

template <class Rules>
void Sweep::run_listed(Pass pass) {
  const ScanJob job = scan_job(pass);
  executor_.launch_early(list_span_kernel<Rules>, {dim3(spans(), chains_), dim3(kListThreads)}, job,
                         lists_);
  if (lists_.gathered.data != nullptr) {
    const dim3 grid(kMostGathered / kGatherRows, spans(), chains_);
    executor_.launch_early(gather_kernel, {grid, dim3(kGatherThreads)}, grams_, lists_);
  }
  update({kNoBlock, true}, 0);
  // A sparse sweep visits about four loci for each that is in the model.
  const Index expected = ceil_div(Index{4} * grams_.span_markers(), std::max(sparsity_, 4));
  for (int span = 0; span < spans(); ++span) {
    const int block = span * grams_.span;
    launch_listed_product(executor_, product_job(block, span, false), lists_, span, expected);
    executor_.launch_early(listed_scan_kernel<Rules>, {dim3(chains_), dim3(kListedWarps * kWarp)},
                           job, lists_, span);
    update({block, true}, span + 1);
  }
}

void Sweep::run_correlated(Pass pass) {
  const ScanJob job = scan_job(pass);
  const int markov_chains = chains_ / state_.columns;
  executor_.launch_early(list_span_kernel<CorrelatedListing>,
                         {dim3(spans(), chains_), dim3(kListThreads)}, job, lists_);
  const dim3 places(grams_.span_markers() / kRuleThreads, spans(), markov_chains);
  executor_.launch_early(correlated_rules_kernel, {places, dim3(kRuleThreads)}, job, lists_);
  update({kNoBlock, true}, 0);
  const int sparsity = pass == Pass::kSparse ? std::max(sparsity_, 4) : 4;
  const Index expected = ceil_div(Index{4} * grams_.span_markers(), sparsity);
  // Multiprocessors that no chain needs prefetch for the scans.
  constexpr int kEnough = 16;
  const int spare = executor_.attribute(cudaDevAttrMultiProcessorCount) / markov_chains;
  const dim3 grid(markov_chains, std::clamp(spare, 1, 1 + kEnough));
  for (int position = 0; position < spans(); ++position) {
    const int span = pass == Pass::kBackward ? spans() - 1 - position : position;
    const int block = span * grams_.span;
    launch_listed_product(executor_, product_job(block, position, false), lists_, span, expected);
    executor_.launch(correlated_scan_for(state_.columns), {grid, dim3(kCorrelatedThreads)}, job,
                     lists_, span, position);
    update({block, true}, position + 1);
  }
}

}  // namespace cubreed::cuda
