#include <algorithm>
#include <cstring>

#include "cuda/products/call_kernels.cuh"
#include "cuda/products/products.cuh"
#include "cuda/products/table_kernels.cuh"

namespace cubreed::cuda {
namespace {

/// A tile and its operands need at most this many bytes for each cell of the tile.
constexpr Index kBytesByCell = 64;

Tiling choose_tiling(Index tile) {
  if (tile > 0) return {tile, tile * tile};
  const Index available = free_bytes();
  Index side = 4096;
  while (side > 256 && side * side * kBytesByCell > available / 2) side /= 2;
  return {side, side * side};
}

}  // namespace

Products::Products(int device, Index tile, Team& team)
    : algebra_(device, team),
      executor_(algebra_.executor()),
      tiling_(choose_tiling(tile)),
      room_(tile > 0 ? 0 : free_bytes() / 3) {}

void* Products::resident(const void* key, Index bytes, const std::function<void(void*)>& send) {
  const auto [place, is_new] = residents_.try_emplace(key, nullptr);
  if (is_new && bytes <= room_) {
    room_ -= bytes;
    place->second = executor_.reserve(bytes);
    send(place->second);
  }
  return place->second;
}

template <class T>
const T* Products::resident(const std::vector<T>& values) {
  void*& copy = residents_[values.data()];
  if (copy == nullptr) copy = const_cast<T*>(executor_.upload(values));
  return static_cast<const T*>(copy);
}

/// Returns a block of the table in the device's memory. If the whole table does not fit there, the
/// block is copied into `spare`.
Matrix Products::fetch(const Table& table, Range rows, Range columns, Matrix spare) {
  const auto whole = [&](void* memory) {
    return Matrix{static_cast<double*>(memory), table.rows, table.columns, table.rows};
  };
  void* copy = resident(&table, table.rows * table.columns * Index{sizeof(double)},
                        [&](void* memory) { algebra_.fill(whole(memory), table.read); });
  if (copy != nullptr) return whole(copy).block(rows, columns);
  const Matrix copied = spare.corner(rows.size(), columns.size());
  algebra_.fill(copied, [&](Index k, Range piece, double* out) {
    table.read(columns.first + k, {rows.first + piece.first, rows.first + piece.last}, out);
  });
  return copied;
}

PackedPatch Products::fetch(const GenotypeView& genotypes, Range individuals, Range markers,
                            Scratch& spare) {
  const auto bytes_for = [&](Index count) {
    return with_coding(genotypes, [&](auto coding) { return coding.bytes(count); });
  };
  const auto send = [&](void* memory, Index pitch, Range bytes, Range columns) {
    algebra_.transfer().send(
        {memory, bytes.size(), columns.size(), pitch}, [&](Index k, Range piece, std::byte* out) {
          std::memcpy(out, genotypes.column(columns.first + k) + bytes.first + piece.first,
                      piece.size());
        });
  };
  const Range bytes{bytes_for(individuals.first), bytes_for(individuals.last)};
  Index pitch = round_up(genotypes.column_bytes(), 32);
  const void* copy = resident(genotypes.data, pitch * genotypes.markers, [&](void* memory) {
    send(memory, pitch, {0, genotypes.column_bytes()}, {0, genotypes.markers});
  });
  if (copy != nullptr) {
    return {static_cast<const std::uint8_t*>(copy) + markers.first * pitch + bytes.first, pitch,
            individuals.size(), markers.size()};
  }
  pitch = round_up(bytes.size(), 32);
  auto* copied = spare.take<std::uint8_t>(executor_, pitch * markers.size());
  send(copied, pitch, bytes, markers);
  return {copied, pitch, individuals.size(), markers.size()};
}

std::vector<SegmentSums> Products::sum_segments(const Table& table,
                                                const std::vector<double>& pivot) {
  const Index segments = ceil_div(table.rows, SegmentSums::kRows);
  const Index height = std::min(
      table.rows,
      round_up(std::max<Index>(1, tiling_.staged_cells / table.columns), SegmentSums::kRows));
  const Index width = std::clamp<Index>(tiling_.staged_cells / height, 1, table.columns);
  const Matrix spare{counts_.take<double>(executor_, height * width), height, width, height};
  const double* pivots = executor_.upload(pivot);
  SegmentSums* sums = executor_.allocate<SegmentSums>(1, segments * table.columns).data;
  for (Index k = 0; k < ceil_div(table.columns, width); ++k) {
    for (Index i = 0; i < ceil_div(table.rows, height); ++i) {
      const Range columns = Range{0, table.columns}.piece(k, width);
      const Range rows = Range{0, table.rows}.piece(i, height);
      const Index warps = columns.size() * ceil_div(rows.size(), SegmentSums::kRows);
      SegmentSums* first = sums + columns.first * segments + rows.first / SegmentSums::kRows;
      executor_.launch(sum_segments_kernel,
                       {dim3(ceil_div(warps * kWarp, kStepThreads)), dim3(kStepThreads)},
                       fetch(table, rows, columns, spare), pivots + columns.first,
                       PerChain<SegmentSums>{first, segments});
    }
  }
  return executor_.download(sums, segments * table.columns);
}

void Products::stage(const CentredTable& from, Form form, Range items, Range depth, Matrix to) {
  executor_.each(1, to.rows * to.columns,
                 CentreColumns{fetch(*from.table, depth, items, to),
                               resident(from.centre) + items.first, form, to});
}

void Products::stage(const CodedGenotypes& from, Range items, Range depth, Matrix to) {
  const PackedPatch patch = fetch(from.genotypes, items, depth, sides_[0].packed);
  const MarkerCoding* codings = resident(*from.coding) + depth.first;
  with_coding(from.genotypes, [&](auto coding) {
    executor_.each(
        1, to.rows * to.columns,
        CodeGenotypes<decltype(coding)>{patch, codings, 1.0 / from.genotypes.codes_per_allele, to});
  });
}

void Products::multiply_calls(const FilledCalls& calls, const Tile& tile, Matrix to) {
  const Index chunk = 8 * tiling_.side;
  for (Index k = 0; k < ceil_div(calls.left.markers, chunk); ++k) {
    const Range markers = Range{0, calls.left.markers}.piece(k, chunk);
    const Index groups = ceil_div(markers.size(), UnpackedCalls::kGroup);
    const auto unpack = [&](const GenotypeView& genotypes, Range individuals, CallSide& side) {
      const Index padded = round_up(individuals.size(), 16);
      const UnpackCalls job{
          fetch(genotypes, individuals, markers, side.packed),
          {side.calls.take<uint4>(executor_, 2 * padded * groups),
           side.missing.take<unsigned>(executor_, padded * groups), padded, groups}};
      executor_.each(1, job.count(), job);
      return job;
    };
    const UnpackCalls rows = unpack(calls.left, tile.rows, sides_[0]);
    const UnpackCalls columns =
        tile.is_diagonal() ? rows : unpack(calls.right, tile.columns, sides_[1]);
    const int one = 1;
    const int zero = 0;
    const Index depth = groups * UnpackedCalls::kGroup;
    int* counts = counts_.take<int>(executor_, rows.to.individuals * columns.to.individuals);
    check(cublas().gemm_ex(algebra_.blas(), CUBLAS_OP_T, CUBLAS_OP_N, rows.to.individuals,
                           columns.to.individuals, depth, &one, rows.to.calls, CUDA_R_8I, depth,
                           columns.to.calls, CUDA_R_8I, depth, &zero, counts, CUDA_R_32I,
                           rows.to.individuals, CUBLAS_COMPUTE_32I, CUBLAS_GEMM_DEFAULT),
          "multiplying calls");
    executor_.each(1, to.rows * to.columns, AddCounts{counts, rows.to.individuals, k == 0, to});
    if (!calls.any_missing) continue;
    const auto correct = [&](const UnpackCalls& own, const PackedPatch& others, Index own_stride,
                             Index other_stride) {
      const dim3 grid(own.from.individuals,
                      ceil_div(others.individuals, kStepThreads * Correction::kOthersEach));
      executor_.launch(correct_kernel, {grid, dim3(kStepThreads)},
                       Correction{own.to, others, resident(*calls.fill) + markers.first, to.data,
                                  own_stride, other_stride});
    };
    correct(rows, columns.from, 1, to.stride);
    correct(columns, rows.from, to.stride, 1);
  }
}

void Products::deliver(const std::vector<Block>& blocks, int planes, const BlockConsumer& consume) {
  algebra_.transfer().receive(blocks, planes, consume);
}

}  // namespace cubreed::cuda
