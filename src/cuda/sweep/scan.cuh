#pragma once

#include <climits>

#include "cuda/runtime/signal.cuh"
#include "cuda/sweep/gram_reading.cuh"
#include "cuda/sweep/loci.cuh"

// The serial part of the sweep. The warps lead in turn: one decides its 128 loci alone, from a tile
// of X'WX in shared memory, while the later ones follow its steps. Loci are numbered in the order
// of the pass.
namespace cubreed::cuda {

/// A quad of the leading warp that has a locus in the model, or the end of that warp's turn.
struct alignas(16) Step {
  struct Content {
    float4 effects;
    int key;  // See Quad::key_.
  };

  float4 effects;
  int key;
  Signal ready;

  __device__ static bool is_end(int key) { return key >= 0; }

  /// Both loads are made at once, where the compiler would put one behind a test of the other.
  __device__ Content await() const {
    ready.wait();
    Content read;
    asm volatile(
        "ld.volatile.shared.v4.f32 {%0,%1,%2,%3}, [%5]; ld.volatile.shared.b32 %4, [%5+16];"
        : "=f"(read.effects.x), "=f"(read.effects.y), "=f"(read.effects.z), "=f"(read.effects.w),
          "=r"(read.key)
        : "r"(shared_address(this)));
    return read;
  }
};

/// What a warp shares.
struct WarpBoard {
  Step steps[kWarp + 1];
  Signal has_tile;
  Signal has_count;  // Then no lane reads its tile any more.
  int count;         // Of the moves, up to and including this warp's.
};

/// One thread's loci.
template <bool Backward>
class Quad {
 public:
  /// Reads only what the block's product does not write.
  __device__ Quad(const ScanJob& job, int block, int stage)
      : job_(job),
        block_(block),
        key_(DiagonalTile::start(lane()) * int{sizeof(float4)} * kWarp + lane()),
        gram_(job.grams.cells[job.grams.of_chain[chain()]], block),
        per_code_(1.0 / job.codes_per_allele),
        sums_(found_early(job.sums[chain()] + marker(0))),
        of_residuals_(found_early(job.of_residuals[chain()] + stage)) {
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      locus_[k] = job.loci[chain()][marker(k)];
      old_[k] = job.state.genetics.effect[chain()][marker(k)];
      centre_[k] = job.state.genetics.centre[chain()][marker(k)];
      if (k < 3) own_rows_[k] = gram_.load(gram_.place(4 * threadIdx.x + k, threadIdx.x));
    }
  }

  __device__ void take_products() {
    const auto real = [](long long x) { return static_cast<double>(x); };
    const ResidualSums residuals = *of_residuals_;
    const double unit =
        per_code_ * power_of_two(-residual_exponent(residuals.peak, job_.codes_per_allele));
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      const MarkerSums sums = sums_[Backward ? -k : k];
      const double product =
          centred_product(real(sums.by_code), real(sums.missing), real(residuals.all), centre_[k]);
      rhs_[k] = static_cast<float>(product * unit) + locus_[k].carried;
    }
  }

  /// Corrects for all the steps of an earlier warp.
  __device__ void follow(int warp, const Step* steps) {
    const float4* rows = gram_.place(warp * kWarpLoci, threadIdx.x);
    while (follow_from<0>(rows, steps)) steps += kPending;
  }

  /// Every lane decides its loci as if it were next. The first that has one in the model is right,
  /// and the later ones correct for it.
  __device__ void lead(const DiagonalTile& tile, Step* step) {
    const auto* cells = reinterpret_cast<const char*>(tile.row[0] + lane());
    bool is_later = true;
#pragma unroll 3
    for (int done = 0; done <= kWarp; ++done, ++step) {
      decide();
      const int key = warp_min((least_margin() & (is_later ? INT_MIN : 0)) | key_);
      const auto* first = reinterpret_cast<const float4*>(cells + (key & INT_MAX) / kWarp);
      constexpr int kRow = sizeof tile.row[0] / sizeof(float4);
      const float4 rows[4] = {first[0], first[kRow], first[2 * kRow], first[3 * kRow]};
      const auto from_first = [&](int k) { return __shfl_sync(kAllLanes, fresh_[k], key); };
      const float4 effects{from_first(0), from_first(1), from_first(2), from_first(3)};
      if (lane() == 0) {
        step->effects = effects;
        step->key = key;
        step->ready.raise();
      }
      is_later = (key_ | INT_MIN) > key;
      correct(rows, is_later ? effects : float4{});
      if (Step::is_end(key)) return;
    }
  }

  /// Lists the changes as moves, after those of the earlier warps, and writes the new effects.
  __device__ void store(WarpBoard* boards, int warp) const {
    unsigned movers[4];
    for (int k = 0; k < 4; ++k) movers[k] = __ballot_sync(kAllLanes, fresh_[k] != old_[k]);
    int count = 0;
    if (warp > 0) {
      boards[warp - 1].has_count.wait();
      count = boards[warp - 1].count;
    }
    Move* moves = job_.lists.moves[chain()] + block_ * kBlock;
    const auto per_code = static_cast<float>(per_code_);
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      // The other loci fill the list from its end, which spares the warp a branch.
      const int before = count + __popc(movers[k] & ((1U << lane()) - 1));
      const int others_before = warp * kWarpLoci + k * kWarp + lane() - before;
      moves[fresh_[k] != old_[k] ? before : kBlock - 1 - others_before] = {
          marker(k), (fresh_[k] - old_[k]) * per_code, static_cast<float>(centre_[k])};
      count += __popc(movers[k]);
    }
    if (lane() == 0) {
      boards[warp].count = count;
      if (warp == kScanWarps - 1) job_.lists.count[chain()][block_] = count;
    }
    boards[warp].has_count.raise_as_warp();
    // Adding zero turns a negative zero into a plain one.
    for (int k = 0; k < 4; ++k) job_.state.genetics.effect[chain()][marker(k)] = fresh_[k] + 0.0F;
    if (!job_.state.turn.data) return;
    for (int k = 0; k < 4; ++k) job_.state.turn[chain()][marker(k)].rhs = at_turn_[k];
  }

 private:
  static constexpr int kPending = 8;

  __device__ static int chain() { return blockIdx.x; }
  __device__ static int lane() { return threadIdx.x % kWarp; }

  /// Asks for each step's rows as soon as it is known, and waits for them only at the warp's end
  /// or after kPending steps. Returns whether there are more.
  template <int At>
  __device__ bool follow_from(const float4* warp_rows, const Step* steps) {
    const Step::Content step = steps[At].await();
    if (Step::is_end(step.key)) return false;
    const float4* rows = gram_.further(warp_rows, 4 * (step.key & (kWarp - 1)));
    const float effects[4] = {step.effects.x, step.effects.y, step.effects.z, step.effects.w};
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      if (effects[k] != 0) pending_[At][k] = gram_.load(gram_.further(rows, k));
    }
    bool has_more = true;
    if constexpr (At + 1 < kPending) has_more = follow_from<At + 1>(warp_rows, steps);
    correct(pending_[At], step.effects);
    return has_more;
  }

  __device__ int marker(int k) const {
    const int locus = 4 * threadIdx.x + k;
    return block_ * kBlock + (Backward ? kBlock - 1 - locus : locus);
  }

  /// Its sign bit is set if any locus passes its bound.
  __device__ int least_margin() const {
    const auto margin = [this](int k) { return __float_as_int(locus_[k].bound - fabsf(rhs_[k])); };
    return margin(0) | margin(1) | margin(2) | margin(3);
  }

  __device__ void decide() {
    const auto turn = [this](int k, float rhs) {
      at_turn_[k] = rhs;
      return fresh_[k] = locus_[k].effect(rhs);
    };
    const float4(&row)[3] = own_rows_;
    const float a = turn(0, rhs_[0]);
    const float b = turn(1, rhs_[1] - row[0].y * a);
    const float c = turn(2, rhs_[2] - row[0].z * a - row[1].z * b);
    turn(3, rhs_[3] - row[0].w * a - row[1].w * b - row[2].w * c);
  }

  __device__ void correct(const float4 (&rows)[4], float4 effects) {
    const float effect[4] = {effects.x, effects.y, effects.z, effects.w};
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      rhs_[0] -= rows[k].x * effect[k];
      rhs_[1] -= rows[k].y * effect[k];
      rhs_[2] -= rows[k].z * effect[k];
      rhs_[3] -= rows[k].w * effect[k];
    }
  }

  const ScanJob& job_;
  int block_;
  /// The lane in its low bits, and above them the byte where its rows of the tile start. A lane
  /// that bids for a step sets the sign bit too, so the least key says all that the others need.
  int key_;
  BlockGram<Backward> gram_;
  double per_code_;
  const MarkerSums* sums_;
  const ResidualSums* of_residuals_;
  Locus locus_[4];
  double centre_[4];
  float4 own_rows_[3];
  float4 pending_[kPending][4] = {};  // Where an effect is zero, any earlier row will do.
  float old_[4];
  float rhs_[4];  // Corrected for the earlier quads alone.
  float at_turn_[4];
  float fresh_[4];
};

/// A thread block for each chain. Where there is no room for every warp's tile, a later warp takes
/// the place of one that has finished.
template <bool Backward>
__global__ void __launch_bounds__(kScanThreads, 1)
    scan_kernel(const __grid_constant__ ScanJob job, int block, int stage) {
  extern __shared__ DiagonalTile tiles[];
  __shared__ WarpBoard boards[kScanWarps];
  const int lane = threadIdx.x % kWarp;
  const int warp = __shfl_sync(kAllLanes, threadIdx.x / kWarp, 0);  // Thus known to be uniform.
  WarpBoard& board = boards[warp];
  board.steps[lane].ready.clear();
  if (lane == 0) {
    board.steps[kWarp].ready.clear();
    board.has_tile.clear();
    board.has_count.clear(kWarp);
  }
  Quad<Backward> quad(job, block, stage);
  DiagonalTile& tile = tiles[warp % job.tiles_held];
  const DiagonalTile& source =
      job.grams.tiles[Backward][job.grams.of_chain[blockIdx.x]][block * kScanWarps + warp];
  __syncthreads();
  if (warp < job.tiles_held) board.has_tile.raise_after_copy(tile, source);
  if (warp == 0) board.has_tile.wait();
  await_previous();
  quad.take_products();
  const auto take_over_tile = [&] {
    boards[warp - job.tiles_held].has_count.wait();
    board.has_tile.raise_after_copy(tile, source);
  };
#pragma unroll 1
  for (int earlier = 0; earlier < warp; ++earlier) {
    if (earlier > 0 && earlier - 1 + job.tiles_held == warp) take_over_tile();
    if (earlier == warp - 1 && job.tiles_held > 1) board.has_tile.wait();
    quad.follow(earlier, boards[earlier].steps);
  }
  if (warp > 0 && job.tiles_held == 1) {
    take_over_tile();
    board.has_tile.wait();
  }
  quad.lead(tile, board.steps);
  quad.store(boards, warp);
}

}  // namespace cubreed::cuda
