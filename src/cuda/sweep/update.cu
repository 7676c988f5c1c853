#include "cuda/sweep/moves.cuh"
#include "cuda/sweep/update.cuh"

namespace cubreed::cuda {
namespace {

/// One slot of Q X d, for chain blockIdx.y. All threads of the thread block must call this. Unless
/// it is inline, nvcc gives it a stub on the host that calls exit(), which R does not allow.
__device__ inline float coupled_change(DenseCounts counts, const MoveLists& lists, int block,
                                       Index slot) {
  constexpr int kInFlight = 32;
  __shared__ Move held[kMoveThreads];
  const int count = lists.count[blockIdx.y][block];
  const Move* moves = lists.moves[blockIdx.y] + Index{block} * kBlock;
  float total = 0;
  for (int first = 0; first < count; first += kMoveThreads) {
    __syncthreads();
    held[threadIdx.x] = first + threadIdx.x < count ? moves[first + threadIdx.x] : Move{};
    __syncthreads();
    for (int at = 0; at < min(kMoveThreads, count - first); at += kInFlight) {
      float cells[kInFlight];
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) cells[k] = __ldg(counts.of(held[at + k].marker) + slot);
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) total += cells[k] * held[at + k].change;
    }
  }
  return total;
}

/// The grid is tiles of slots by chains.
template <class Tile, bool IsCoupled = false>
__global__ void __launch_bounds__(kMoveThreads)
    update_kernel(const __grid_constant__ Codes codes, MoveLists lists, int block,
                  const __grid_constant__ SweepState state, ResidualOutput output) {
  // This lets the next block's product and scan load their inputs while this block's scan still
  // runs. Before the first block they must wait, since prepare_kernel() is still writing those
  // inputs.
  if (block >= 0) let_next_start();
  const TileMoves<Tile> moves(codes, lists, max(block, 0), blockIdx.x);
  constexpr int kSlots = kHalfWarp * Tile::kLaneSlots;
  const int chain = blockIdx.y;
  const Index slot = Index{blockIdx.x} * kSlots + threadIdx.x % kSlots;
  // These loads bypass the L1 cache. Until await_previous(), it may hold values that other
  // multiprocessors have since overwritten.
  double value = __ldcg(state.genetics.value[chain] + slot);
  double target = __ldcg(state.target[chain] + slot);
  const double weight = state.slot_weight[chain][slot];
  float* const its_residual = address_early(output.residual[chain] + slot);
  ResidualSums* const sums = address_early(output.sums[chain]);
  await_previous();
  if (block >= 0) value += moves.change();
  if (IsCoupled && block >= 0) {
    target -= coupled_change(state.coupled_counts(chain), lists, block, slot);
  }
  if (threadIdx.x >= kSlots) return;
  if (IsCoupled) state.target[chain][slot] = target;
  const auto residual = static_cast<float>(target - weight * value);
  state.genetics.value[chain][slot] = value;
  *its_residual = residual;
  // Floats without a sign sort as integers do.
  const int peak = -warp_min(-__float_as_int(fabsf(residual)));
  if (threadIdx.x % kWarp == 0) atomicMax(&sums->peak, peak);
}

}  // namespace

void launch_update(Executor& executor, const Panel& panel, const SweepState& state, MovesAt moves,
                   const ResidualOutput& output) {
  const auto launch = [&](auto kernel, LaunchShape shape) {
    executor.launch_early(kernel, shape, panel.codes(), panel.lists(), moves.block, state, output);
  };
  const int chains = state.genetics.chains;
  const LaunchShape held = tile_grid<HeldTile>(state.swept, chains);
  if (!moves.of_span && !panel.shape().has_dosages() && !state.is_coupled() &&
      executor.starts_early(update_kernel<HeldTile>) &&
      Index{held.grid.x} * held.grid.y < executor.attribute(cudaDevAttrMultiProcessorCount)) {
    return launch(update_kernel<HeldTile>, held);
  }
  with_coding(panel.shape(), [&](auto coding) {
    using Tile = WideTile<decltype(coding)>;
    launch(state.is_coupled() ? update_kernel<Tile, true> : update_kernel<Tile>,
           tile_grid<Tile>(state.swept, chains));
  });
}

}  // namespace cubreed::cuda
