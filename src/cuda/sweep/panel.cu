#include <algorithm>

#include "cuda/sweep/moves.cuh"
#include "cuda/sweep/panel.cuh"

namespace cubreed::cuda {
namespace {

constexpr int kPackThreads = 128;
constexpr int kSquareWarps = 16;

struct PackJob {
  const std::uint8_t* from;
  Index from_bytes;  // In each column of the source.
  const int* rows;
  std::uint32_t* to;
  Index to_words;  // In each column of the panel.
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

/// Copies the chosen rows of a few markers into the order of Codes. Each thread writes one word.
template <class Coding>
__global__ void pack_kernel(PackJob job) {
  const Index word = Index{blockIdx.x} * kPackThreads + threadIdx.x;
  if (word >= job.to_words) return;
  const Index marker = blockIdx.y;
  job.to[marker * job.to_words + word] =
      gather_word(Coding{}, job.from + marker * job.from_bytes, job.rows, word);
}

/// The grid is markers by groups of quads.
template <class Coding>
__global__ void unpack_kernel(Codes codes, const double* centre, DenseCounts to) {
  const Index marker = blockIdx.x;
  const Index quad = Index{blockIdx.y} * kPackThreads + threadIdx.x;
  static_assert(kSlotMultiple % (4 * kPackThreads) == 0);
  reinterpret_cast<float4*>(to.of(marker))[quad] =
      codes.centred<Coding>(marker, quad, static_cast<float>(centre[marker]));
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

/// Sums all blocks' moves into the genetic values. The grid is tiles of slots by chains.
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

/// Each thread block takes one list of moves, and sums the squares of the values that it gives.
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
      const float centred[4] = {x.x, x.y, x.z, x.w};
      for (int k = 0; k < 4; ++k) value[k] += centred[k] * move.change;
    }
    for (int k = 0; k < 4; ++k) total += 4 * quad + k < slots ? square(value[k]) : 0;
  }
  total = warp_sum(total);
  if (threadIdx.x % kWarp == 0) by_warp[threadIdx.x / kWarp] = total;
  __syncthreads();
  total = warp_sum(threadIdx.x < kSquareWarps ? by_warp[threadIdx.x] : 0.0);
  if (threadIdx.x == 0) sums[blockIdx.x] = total;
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
  constexpr Index kMostMarkers = 65535;  // CUDA's limit on gridDim.y.
  const GenotypeView& genotypes = source.genotypes;
  const Index bytes = genotypes.column_bytes();
  const Index at_once =
      std::clamp<Index>(kStagingBytes / bytes, 1, std::min(kMostMarkers, genotypes.markers));
  const DeviceMemory staging = device_memory(at_once * bytes);
  PackJob job{static_cast<const std::uint8_t*>(staging.get()), bytes,
              executor_.upload(source.padded_rows()), nullptr, codes_.column_bytes / 4};
  for (Index first = 0; first < genotypes.markers; first += at_once) {
    const Index count = std::min(at_once, genotypes.markers - first);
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

void Panel::score(const Effects& effects, Range slots) {
  executor_.launch(list_kernel, {dim3(blocks_, effects.chains), dim3(kBlock)}, effects,
                   codes_.codes_per_allele, lists_);
  with_coding(shape_, [&](auto coding) {
    using Coding = decltype(coding);
    executor_.launch(score_kernel<Coding>,
                     tile_grid<WideTile<Coding>>(slots.last - slots.first, effects.chains), codes_,
                     lists_, blocks_, slots.first / kWideTile, effects.value);
  });
}

DenseCounts Panel::coupled_counts(const Coupling& coupling, const double* centre) {
  const Index slots = shape_.individuals;
  const DenseCounts counts{executor_.allocate<float>(1, shape_.markers * slots).data, slots};
  with_coding(shape_, [&](auto coding) {
    executor_.launch(unpack_kernel<decltype(coding)>,
                     {dim3(shape_.markers, slots / (4 * kPackThreads)), dim3(kPackThreads)}, codes_,
                     centre, counts);
  });
  executor_.wait();
  Executor temporary(executor_.device(), executor_.team());
  const CouplingProduct product(coupling,
                                [&](const auto& values) { return temporary.upload(values); });
  int groups = kMarkerMultiple / MarkerGroup::kMarkers;
  while (groups > product.affordable_groups(shape_.markers * slots)) groups /= 2;
  const auto work = temporary.allocate<MarkerGroup>(groups, product.cells());
  for (Index first = 0; first < shape_.markers; first += groups * MarkerGroup::kMarkers) {
    product.multiply(counts, first, work,
                     [&](Index count, const auto& step) { temporary.each(groups, count, step); });
    temporary.wait();
  }
  return counts;
}

std::vector<double> Panel::sums_of_squares(const MoveGroups& groups, Index slots) {
  if (groups.size() == 0) return {};
  // It frees its memory when this function returns.
  Executor temporary(executor_.device(), executor_.team());
  const Move* moves = temporary.upload(groups.moves);
  const int* start = temporary.upload(groups.start);
  double* sums = temporary.allocate<double>(1, groups.size()).data;
  with_coding(shape_, [&](auto coding) {
    temporary.launch(squares_kernel<decltype(coding)>,
                     {dim3(groups.size()), dim3(kSquareWarps * kWarp)}, codes_, moves, start, slots,
                     sums);
  });
  return temporary.download(sums, groups.size());
}

}  // namespace cubreed::cuda
