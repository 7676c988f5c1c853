#include <algorithm>

#include "core/linalg/rounded_vectors.h"
#include "cuda/products/call_tiles.cuh"
#include "cuda/products/digit_product.cuh"

// The steps here take one index for both a vector and a place in it, with the vector varying
// fastest, as it does in memory.
namespace cubreed::cuda {
namespace {

/// The rows of digits that a pass has registers for. It has half as many if any call is missing.
constexpr int kPassRows = 64;
constexpr int kPassVectors = kPassRows / kLeastDigits;
static_assert(kLongestSum * 3 * 64 * 128 <= INT32_MAX);

struct ClearPeaks {
  std::uint64_t* peak;

  __device__ void operator()(int, Index vector) const { peak[vector] = 0; }
};

/// Each index takes every `stride`-th cell of its vector.
struct FindPeaks {
  Matrix cells;
  Index stride;
  std::uint64_t* peak;

  __device__ void operator()(int, Index index) const {
    const Index vector = index % cells.rows;
    std::uint64_t largest = 0;
#pragma unroll 8
    for (Index at = index / cells.rows; at < cells.columns; at += stride) {
      largest = max(largest, size_bits(cells(vector, at)));
    }
    atomicMax(reinterpret_cast<unsigned long long*>(peak + vector), largest);
  }
};

/// Writes a vector's digits for one patch of the depth. Chain 1 writes those for missing calls over
/// markers, after the others: times the code 3, they turn that code into the marker's mean.
struct CutDigits {
  RoundedVectors rounded;
  const double* mean;
  int rows_each;  // For each chain.
  int rows;
  std::uint64_t* digits;

  __device__ void operator()(int chain, Index index) const {
    const int vector = index % rounded.vectors();
    const Index patch = index / rounded.vectors();
    std::uint64_t of_cell[8] = {};
#pragma unroll
    for (int k = 0; k < 8; ++k) {
      const Index at = 8 * patch + k;
      if (at >= rounded.cells.columns) break;
      const double factor = chain == 0 ? 1 : mean[at] / Calls::kMissing - 1;
      of_cell[k] = signed_digits(rint(rounded.whole(vector, at) * factor));
    }
    for (int d = 0; d < rounded.digits; ++d) {
      std::uint64_t bytes = 0;
#pragma unroll
      for (int k = 0; k < 8; ++k) bytes |= (of_cell[k] >> 8 * d & 0xFFU) << 8 * k;
      digits[digits_place(patch, chain * rows_each + vector * rounded.digits + d, rows)] = bytes;
    }
  }
};

/// Adds up the parts of the depth, joins the digits, and centres the result.
struct FinishProduct {
  RoundedVectors rounded;
  const int* sums;
  int parts;
  Index part_stride;
  int sums_each;       // For each output.
  int first_missing;   // Where those over missing calls start, or zero if there are none.
  const double* mean;  // By output, or null if the outputs are individuals.
  const double* total;
  Matrix to;

  __device__ double join(const int* first) const {
    double joined = 0;
    for (int d = rounded.digits - 1; d >= 0; --d) {
      Index sum = 0;
      for (int part = 0; part < parts; ++part) sum += first[part * part_stride + d];
      joined = 256 * joined + static_cast<double>(sum);
    }
    return joined;
  }

  __device__ void operator()(int, Index index) const {
    const int vector = index % to.rows;
    const Index output = index / to.rows;
    const int* own = sums + output * sums_each + vector * rounded.digits;
    const double missing = first_missing == 0 ? 0 : join(own + first_missing) / Calls::kMissing;
    const double centre = mean == nullptr ? 1 : mean[output];
    to(vector, output) =
        rounded.restore(vector, centred_product(join(own), missing, total[vector], centre));
  }
};

struct TileKernel {
  void (*run)(TileJob);
  int rows;  // Of the vectors' own digits.
  int digit_rows;
  int sums;  // For each output.
};

/// The smallest kernel that has so many rows.
template <bool HasMissing, bool OverMarkers, int Quarters = 1>
TileKernel kernel_for(int rows) {
  using L = Layout<Quarters*(HasMissing ? 1 : 2), HasMissing, OverMarkers>;
  if constexpr (Quarters < 4) {
    if (rows > 8 * L::kGroups) return kernel_for<HasMissing, OverMarkers, Quarters + 1>(rows);
  }
  return {multiply_tiles_kernel<L>, 8 * L::kGroups, 8 * L::kDigitGroups, 8 * L::kSumGroups};
}

TileKernel choose_kernel(int rows, bool has_missing, bool over_markers) {
  if (over_markers) {
    return has_missing ? kernel_for<true, true>(rows) : kernel_for<false, true>(rows);
  }
  return has_missing ? kernel_for<true, false>(rows) : kernel_for<false, false>(rows);
}

/// The numbers of parts into which the depth may be cut: enough for no sum to overflow, and more
/// where the outputs are too few to fill the card.
Range possible_parts(Index outputs, Index depth, Index longest) {
  constexpr Index kSpareBlocks = 2048;
  const Index least = ceil_div(depth, longest);
  return {least, std::min(least + kSpareBlocks * kBlockOutputs / outputs, depth / kStageDepth) + 1};
}

/// Chooses the stages of each part so that the last wave of thread blocks is nearly full.
int stages_in_part(Index outputs, Index depth, const TileKernel& kernel, Index resident) {
  const Range parts = possible_parts(outputs, depth, kLongestSum * kernel.rows / kernel.digit_rows);
  const auto stages = [&](Index count) { return ceil_div(depth / kStageDepth, count); };
  const auto cost = [&](Index count) {
    const Index to_start_and_store = 2 + kernel.sums / 8;  // In stages.
    return ceil_div(outputs / kBlockOutputs * count, resident) *
           (stages(count) + to_start_and_store);
  };
  Index best = parts.first;
  for (Index count = best; count < parts.last; ++count) {
    if (cost(count) < cost(best)) best = count;
  }
  return static_cast<int>(stages(best));
}

GenotypeShape pad(GenotypeShape shape) {
  return {round_up(shape.individuals, kBlockOutputs), round_up(shape.markers, kBlockOutputs)};
}

Index digit_bytes(GenotypeShape padded) {
  return std::max(padded.individuals, padded.markers) * kPassRows;
}

Index sum_bytes(GenotypeShape padded) {
  const auto cells = [](Index outputs, Index depth, Index longest) {
    return (possible_parts(outputs, depth, longest).last - 1) * outputs * kPassRows;
  };
  return Index{sizeof(int)} * std::max(cells(padded.individuals, padded.markers, kLongestSum / 2),
                                       cells(padded.markers, padded.individuals, kLongestSum));
}

}  // namespace

DigitProduct::DigitProduct(Executor& executor, Transfer& transfer, const GenotypeView& calls,
                           const std::vector<double>& mean)
    : executor_(executor),
      padded_(pad(calls)),
      tiles_(static_cast<uint4*>(executor.reserve(padded_.column_bytes() * padded_.markers))),
      mean_(executor.upload(mean)),
      peak_(executor.allocate<std::uint64_t>(1, kPassVectors).data),
      total_(executor.allocate<double>(1, kPassVectors).data),
      digits_(static_cast<std::uint64_t*>(executor.reserve(digit_bytes(padded_)))),
      sums_(static_cast<int*>(executor.reserve(sum_bytes(padded_)))) {
  arrange(transfer, calls);
}

double DigitProduct::bytes(GenotypeShape shape) {
  const GenotypeShape padded = pad(shape);
  return static_cast<double>(padded.column_bytes() + 8) * static_cast<double>(padded.markers) +
         static_cast<double>(digit_bytes(padded) + sum_bytes(padded));
}

/// Sends the calls in turn to the room for the sums, and makes tiles of them from there.
void DigitProduct::arrange(Transfer& transfer, const GenotypeView& calls) {
  const Index pitch = padded_.column_bytes();
  const Index at_once = sum_bytes(padded_) / pitch / kTileSide * kTileSide;
  int* has_missing = executor_.allocate<int>(1, 1).data;
  for (Index piece = 0; piece * at_once < calls.markers; ++piece) {
    const Range markers = Range{0, calls.markers}.piece(piece, at_once);
    transfer.send(calls, markers, sums_, pitch);
    const ArrangePatch step{reinterpret_cast<const std::uint16_t*>(sums_),
                            padded_.individuals / 8,
                            calls.individuals,
                            markers.size(),
                            tiles_ + markers.first * pitch / Index{sizeof(uint4)},
                            has_missing};
    executor_.each(1, ceil_div(markers.size(), 8) * step.patches_across, step);
  }
  has_missing_ = executor_.download(has_missing, 1)[0] != 0;
}

void DigitProduct::multiply(Matrix by_marker, Matrix by_individual, int bits) {
  run_passes(by_marker, by_individual, bits, true);
}

void DigitProduct::multiply_transposed(Matrix by_individual, Matrix by_marker, int bits) {
  run_passes(by_individual, by_marker, bits, false);
}

void DigitProduct::run_passes(Matrix from, Matrix to, int bits, bool over_markers) {
  const int digits = digits_for(bits);
  for_each_pass(from, to, kPassRows / (has_missing_ ? 2 : 1) / digits,
                [&](Matrix some, Matrix theirs) { run_pass(some, theirs, digits, over_markers); });
}

void DigitProduct::run_pass(Matrix from, Matrix to, int digits, bool over_markers) {
  const RoundedVectors rounded{from, peak_, digits};
  const int vectors = rounded.vectors();
  const TileKernel kernel = choose_kernel(rounded.all_digits(), has_missing_, over_markers);
  const FindPeaks peaks{from, std::min<Index>(ceil_div(from.columns, 32), 4096), peak_};
  const SumRounded sum{rounded, over_markers ? mean_ : nullptr, total_};
  executor_.each(1, vectors, ClearPeaks{peak_});
  executor_.each(1, vectors * peaks.stride, peaks);
  executor_.sum(vectors, sum.shape(0), sum);
  executor_.each(kernel.digit_rows / kernel.rows, vectors * ceil_div(from.columns, 8),
                 CutDigits{rounded, mean_, kernel.rows, kernel.digit_rows, digits_});

  const Index outputs = round_up(to.columns, kBlockOutputs);
  const Index depth = round_up(from.columns, kBlockOutputs);
  const Index row_of_tiles = padded_.individuals / kTileSide * kTilePatches;
  const TileJob job{
      tiles_,
      over_markers ? kTilePatches : row_of_tiles,
      over_markers ? row_of_tiles : kTilePatches,
      static_cast<int>(depth / kStageDepth),
      stages_in_part(outputs, depth, kernel, executor_.resident_blocks(kernel.run, kTileThreads)),
      reinterpret_cast<const uint4*>(digits_),
      sums_};
  const auto parts = static_cast<int>(ceil_div(job.stages, job.stages_each));
  executor_.launch(kernel.run, {dim3(outputs / kBlockOutputs, parts), dim3(kTileThreads)}, job);
  executor_.each(
      1, vectors * to.columns,
      FinishProduct{rounded, sums_, parts, outputs * kernel.sums, kernel.sums,
                    kernel.sums - kernel.rows, over_markers ? nullptr : mean_, total_, to});
}

}  // namespace cubreed::cuda
