#include "cuda/sweep/moves.cuh"
#include "cuda/sweep/update.cuh"

namespace cubreed::cuda {
namespace {

/// The grid is tiles of slots by chains.
template <class Tile>
__global__ void __launch_bounds__(kMoveThreads)
    update_kernel(const __grid_constant__ Codes codes, MoveLists lists, int block,
                  PerChain<double> values, ResidualOutput output) {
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
  double value = __ldcg(values[chain] + slot);
  const double target = __ldcg(output.target[chain] + slot);
  const double weight = output.weight[chain][slot];
  float* const its_residual = address_early(output.residual[chain] + slot);
  ResidualSums* const sums = address_early(output.sums[chain]);
  await_previous();
  if (block >= 0) value += moves.change();
  if (threadIdx.x >= kSlots) return;
  const auto residual = static_cast<float>(target - weight * value);
  values[chain][slot] = value;
  *its_residual = residual;
  // Floats without a sign sort as integers do.
  const int peak = -warp_min(-__float_as_int(fabsf(residual)));
  if (threadIdx.x % kWarp == 0) atomicMax(&sums->peak, peak);
}

}  // namespace

void launch_update(Executor& executor, const Panel& panel, const Effects& effects, MovesAt moves,
                   Index slots, const ResidualOutput& output) {
  const auto launch = [&](auto kernel, LaunchShape shape) {
    executor.launch_early(kernel, shape, panel.codes(), panel.lists(), moves.block, effects.value,
                          output);
  };
  const LaunchShape held = tile_grid<HeldTile>(slots, effects.chains);
  if (!moves.of_span && !panel.shape().has_dosages() &&
      executor.starts_early(update_kernel<HeldTile>) &&
      Index{held.grid.x} * held.grid.y < executor.attribute(cudaDevAttrMultiProcessorCount)) {
    return launch(update_kernel<HeldTile>, held);
  }
  with_coding(panel.shape(), [&](auto coding) {
    using Tile = WideTile<decltype(coding)>;
    launch(update_kernel<Tile>, tile_grid<Tile>(slots, effects.chains));
  });
}

}  // namespace cubreed::cuda
