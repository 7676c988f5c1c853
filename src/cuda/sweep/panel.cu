#include <algorithm>

#include "cuda/sweep/moves.cuh"
#include "cuda/sweep/panel.cuh"

namespace cubreed::cuda {
namespace {

constexpr int kPackThreads = 128;
constexpr int kSquareWarps = 16;

struct PackJob {
  const std::uint8_t* from;
  Index from_bytes;  // Of a column.
  const int* rows;
  std::uint32_t* to;
  Index to_words;  // Of a column.
};

__device__ inline std::uint32_t gather_word(Calls, const std::uint8_t* column, const int* rows,
                                            Index word) {
  std::uint32_t bits = 0;
  for (int k = 0; k < 16; ++k) {
    bits |= Calls::get(column, rows[16 * word + k]) << (k % 4 * 8 + k / 4 * 2);
  }
  return bits;
}

__device__ inline std::uint32_t gather_word(Dosages, const std::uint8_t* column, const int* rows,
                                            Index word) {
  return Dosages::get(column, rows[2 * word]) | Dosages::get(column, rows[2 * word + 1]) << 16;
}

template <class Coding>
__global__ void pack_kernel(PackJob job) {
  const Index word = Index{blockIdx.x} * kPackThreads + threadIdx.x;
  if (word >= job.to_words) return;
  const Index marker = blockIdx.y;
  job.to[marker * job.to_words + word] =
      gather_word(Coding{}, job.from + marker * job.from_bytes, job.rows, word);
}

/// Lists every effect that is not zero as a move.
__global__ void list_kernel(Effects effects, int codes_per_allele, MoveLists lists) {
  const int chain = blockIdx.y;
  const int first = blockIdx.x * kBlock;
  const int marker = first + threadIdx.x;
  const float effect = effects.effect[chain][marker];
  const Ranking rank = rank_in_block<kBlock / kWarp>(effect != 0);
  if (effect != 0) {
    lists.moves[chain][first + rank.before] = {marker, effect / codes_per_allele,
                                               static_cast<float>(effects.centre[chain][marker])};
  }
  if (threadIdx.x == 0) lists.count[chain][blockIdx.x] = rank.total;
}

template <class Tile>
__global__ void __launch_bounds__(kMoveThreads)
    apply_kernel(const __grid_constant__ Codes codes, MoveLists lists, int block,
                 PerChain<double> values, ResidualOutput output) {
  // The next block's kernels can then get ready during this one's scan. The first block's must
  // wait for the loci.
  if (block >= 0) let_next_start();
  const TileMoves<Tile> moves(codes, lists, max(block, 0), blockIdx.x);
  constexpr int kSlots = kHalfWarp * Tile::kLaneSlots;
  const int chain = blockIdx.y;
  const Index slot = Index{blockIdx.x} * kSlots + threadIdx.x % kSlots;
  // Until the wait, this multiprocessor's cache may hold what other ones have since overwritten.
  double value = __ldcg(values[chain] + slot);
  const double target = __ldcg(output.target[chain] + slot);
  const double weight = output.weight[chain][slot];
  float* const its_residual = found_early(output.residual[chain] + slot);
  ResidualSums* const sums = found_early(output.sums[chain]);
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

template <class Coding>
__global__ void __launch_bounds__(kMoveThreads)
    score_kernel(const __grid_constant__ Codes codes, MoveLists lists, int blocks, Index first_tile,
                 PerChain<double> values) {
  const Index tile = first_tile + blockIdx.x;
  double value = 0;
  for (int block = 0; block < blocks; ++block) {
    value += TileMoves<WideTile<Coding>>(codes, lists, block, tile).change();
    __syncthreads();
  }
  values[blockIdx.y][tile * kWideTile + threadIdx.x] = value;
}

/// A thread block for each list of moves.
template <class Coding>
__global__ void __launch_bounds__(kSquareWarps* kWarp)
    squares_kernel(Codes codes, const Move* moves, const int* start, Index slots, double* sums) {
  __shared__ double by_warp[kSquareWarps];
  double total = 0;
  for (Index quad = threadIdx.x; 4 * quad < slots; quad += kSquareWarps * kWarp) {
    double value[4] = {};
    for (int at = start[blockIdx.x]; at < start[blockIdx.x + 1]; ++at) {
      const Move move = moves[at];
      const float4 x = codes.centred<Coding>(move.marker, quad, move.centre);
      const float parts[4] = {x.x, x.y, x.z, x.w};
      for (int k = 0; k < 4; ++k) value[k] += parts[k] * move.step;
    }
    for (int k = 0; k < 4; ++k) total += 4 * quad + k < slots ? square(value[k]) : 0;
  }
  total = warp_sum(total);
  if (threadIdx.x % kWarp == 0) by_warp[threadIdx.x / kWarp] = total;
  __syncthreads();
  total = warp_sum(threadIdx.x < kSquareWarps ? by_warp[threadIdx.x] : 0.0);
  if (threadIdx.x == 0) sums[blockIdx.x] = total;
}

template <class Tile>
LaunchShape tiles(Index slots, int chains) {
  return {dim3(slots / (kHalfWarp * Tile::kLaneSlots), chains), dim3(kMoveThreads)};
}

}  // namespace

Panel::Panel(Executor& executor, const PanelSource& source, int chains)
    : executor_(executor),
      shape_{source.slots(), source.padded_markers(), source.genotypes.codes_per_allele},
      blocks_(static_cast<int>(shape_.markers / kBlock)),
      codes_{nullptr, static_cast<unsigned>(shape_.column_bytes()), shape_.codes_per_allele},
      lists_{executor.allocate<Move>(chains, shape_.markers),
             executor.allocate<int>(chains, blocks_)} {
  auto* words = executor.allocate<std::uint32_t>(1, shape_.markers * codes_.column_bytes / 4).data;
  pack(source, words);
  codes_.words = words;
}

/// Sends the genotypes a few megabytes at a time, and reorders them on the device.
void Panel::pack(const PanelSource& source, std::uint32_t* words) {
  constexpr Index kStagingBytes = Index{32} << 20;
  constexpr Index kMostMarkers = 65535;  // CUDA's limit on a grid's second side.
  const GenotypeView& genotypes = source.genotypes;
  const Index bytes = genotypes.column_bytes();
  const Index step =
      std::clamp<Index>(kStagingBytes / bytes, 1, std::min(kMostMarkers, genotypes.markers));
  const DeviceMemory staging = device_memory(step * bytes);
  PackJob job{static_cast<const std::uint8_t*>(staging.get()), bytes,
              executor_.upload(source.padded_rows()), nullptr, codes_.column_bytes / 4};
  for (Index first = 0; first < genotypes.markers; first += step) {
    const Index count = std::min(step, genotypes.markers - first);
    executor_.copy(staging.get(), genotypes.column(first), count * bytes, cudaMemcpyHostToDevice);
    job.to = words + first * job.to_words;
    with_coding(shape_, [&](auto coding) {
      executor_.launch(pack_kernel<decltype(coding)>,
                       {dim3(ceil_div(job.to_words, kPackThreads), count), dim3(kPackThreads)},
                       job);
    });
  }
  executor_.wait();
}

void Panel::apply_moves(const Effects& effects, int block, Index slots,
                        const ResidualOutput& output) {
  const auto apply = [&](auto kernel, LaunchShape shape) {
    executor_.launch_early(kernel, shape, codes_, lists_, block, effects.value, output);
  };
  const LaunchShape held = tiles<HeldTile>(slots, effects.chains);
  if (!shape_.has_dosages() && executor_.starts_early(apply_kernel<HeldTile>) &&
      Index{held.grid.x} * held.grid.y < executor_.attribute(cudaDevAttrMultiProcessorCount)) {
    return apply(apply_kernel<HeldTile>, held);
  }
  with_coding(shape_, [&](auto coding) {
    using Tile = WideTile<decltype(coding)>;
    apply(apply_kernel<Tile>, tiles<Tile>(slots, effects.chains));
  });
}

void Panel::score(const Effects& effects, Range slots) {
  executor_.launch(list_kernel, {dim3(blocks_, effects.chains), dim3(kBlock)}, effects,
                   codes_.codes_per_allele, lists_);
  with_coding(shape_, [&](auto coding) {
    using Coding = decltype(coding);
    executor_.launch(score_kernel<Coding>,
                     tiles<WideTile<Coding>>(slots.last - slots.first, effects.chains), codes_,
                     lists_, blocks_, slots.first / kWideTile, effects.value);
  });
}

std::vector<double> Panel::sums_of_squares(const MoveGroups& groups, Index slots) {
  if (groups.size() == 0) return {};
  Executor passing(executor_.device(), executor_.team());  // Its memory goes when it does.
  const Move* moves = passing.upload(groups.moves);
  const int* start = passing.upload(groups.start);
  double* sums = passing.allocate<double>(1, groups.size()).data;
  with_coding(shape_, [&](auto coding) {
    passing.launch(squares_kernel<decltype(coding)>,
                   {dim3(groups.size()), dim3(kSquareWarps * kWarp)}, codes_, moves, start, slots,
                   sums);
  });
  return passing.download(sums, groups.size());
}

}  // namespace cubreed::cuda
