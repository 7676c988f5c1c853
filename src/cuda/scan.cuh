#pragma once

#include <cuda_pipeline.h>

#include <cuda/barrier>

#include "cuda/loci.cuh"

// The serial part of the sweep. Each thread has a quad of four loci, and each warp decides its 128
// alone, from a tile of X'WX in shared memory. It hands their entries to the later warps in
// batches. Loci are numbered in the order of the pass.
namespace cubreed::cuda {

constexpr int kScanThreads = kBlock / 4;
constexpr int kScanWarps = kScanThreads / kWarp;
constexpr int kWarpLoci = 4 * kWarp;
constexpr int kBatchQuads = kWarp / 4;
constexpr int kWarpBatches = kWarp / kBatchQuads;

/// The lowest lane that passes true, or kWarp.
__device__ inline int first_lane(bool is_candidate) {
#if __CUDA_ARCH__ >= 800 && !defined(NO_REDUX)
  return __reduce_min_sync(kAllLanes, is_candidate ? threadIdx.x % kWarp : kWarp);
#else
  return __clz(__brev(__ballot_sync(kAllLanes, is_candidate)));
#endif
}

/// One block's X'WX. A backward pass reads it from its end.
template <bool Backward>
struct BlockGram {
  const float4* cells;

  __device__ const float4* place(int locus, int quad) const {
    const int at = locus * kScanThreads + quad;
    return cells + (Backward ? kBlock * kScanThreads - 1 - at : at);
  }

  __device__ static float4 in_order(float4 x) { return Backward ? float4{x.w, x.z, x.y, x.x} : x; }
  __device__ float4 load(int locus) const { return in_order(__ldg(place(locus, threadIdx.x))); }

  /// Brings one row's cells for one warp into the L2 cache.
  __device__ void prefetch(int locus, int warp) const {
#if __CUDA_ARCH__ >= 900
    const float4* first = place(locus, warp * kWarp + (Backward ? kWarp - 1 : 0));
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], 512;" ::"l"(first));
#endif
  }
};

/// The cells between each of a warp's quads and its later ones. That triangle is folded in half.
/// A lane that is not later finds some other cells of the tile.
struct DiagonalTile {
  float4 cells[kWarp / 2 * kWarpLoci];

  /// This lane's cells in the first row of the quad of an earlier lane. Rows are kWarp apart.
  __device__ float4* rows_of(int source) {
    constexpr int kFold = (kWarp - 1) * (kWarpLoci + 1);
    return cells + ((source * kWarpLoci + threadIdx.x % kWarp) ^ (source < kWarp / 2 ? 0 : kFold));
  }

  template <class Gram>
  __device__ void fetch(const Gram& gram) {
    const int first = threadIdx.x / kWarp * kWarpLoci;
    const int lane = threadIdx.x % kWarp;
    // The cells of the first quads with themselves fill the fold's crease.
    for (int source = 0; source < lane + (lane < kWarp / 2); ++source) {
      for (int k = 0; k < 4; ++k) {
        __pipeline_memcpy_async(rows_of(source) + k * kWarp,
                                gram.place(first + 4 * source + k, threadIdx.x), sizeof(float4));
      }
    }
    __pipeline_commit();
  }
};

/// The entries of up to kBatchQuads quads.
struct alignas(16) Batch {
  Entry entries[4 * kBatchQuads];
  int count;
  int is_last;  // Of its warp.
  ::cuda::barrier<::cuda::thread_scope_block> ready;
};

/// One thread's loci.
template <bool Backward>
class Quad {
 public:
  /// Reads what no kernel of this block's turn writes.
  __device__ Quad(const ScanJob& job, int block)
      : job_(job),
        block_(block),
        gram_{reinterpret_cast<const float4*>(job.gram[chain()] + Index{block} * kBlock * kBlock)} {
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      locus_[k] = job.loci[chain()][marker(k)];
      old_[k] = job.state.genetics.effect[chain()][marker(k)];
      centre_[k] = job.state.genetics.centre[chain()][marker(k)];
      if (k < 3) own_rows_[k] = gram_.load(4 * threadIdx.x + k);
    }
  }

  __device__ const BlockGram<Backward>& gram() const { return gram_; }

  __device__ void take_products(int stage) {
    const auto real = [](unsigned long long x) { return __ll2double_rn(x); };
    const ResidualSums residuals = job_.of_residuals[chain()][stage];
    const double unit = 1.0 / (static_cast<double>(job_.codes_per_allele) *
                               residual_scale(residuals.peak, job_.codes_per_allele));
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      const MarkerSums sums = job_.sums[chain()][marker(k)];
      const double product =
          centred_product(real(sums.by_code), real(sums.missing), real(residuals.all), centre_[k]);
      rhs_[k] = static_cast<float>(product * unit) + locus_[k].carried;
    }
  }

  /// Takes in all the entries of an earlier warp.
  __device__ void follow(const Batch* batch) {
    for (bool is_last = false; !is_last; ++batch) {
      batch->ready.wait_parity(false);
      is_last = batch->is_last != 0;
      if (batch->count <= 8) {
        take_entries<8>(*batch);
      } else if (batch->count <= 16) {
        take_entries<16>(*batch);
      } else {
        take_entries<32>(*batch);
      }
    }
  }

  /// Every lane decides its loci as if it were next. The first that has an entry is right, and the
  /// later ones correct for it.
  __device__ void lead(DiagonalTile& tile, Batch* batch) {
    const int lane = threadIdx.x % kWarp;
    int source = -1;  // The next lane with an entry, or kWarp.
    float4 rows[4];
    float effects[4];
    const auto look_ahead = [&] {
      decide();
      source = first_lane(has_entry() & (lane > source));
      const float4* cells = tile.rows_of(source % kWarp);
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        rows[k] = gram_.in_order(cells[k * kWarp]);
        effects[k] = __shfl_sync(kAllLanes, fresh_[k], source);
      }
    };
    look_ahead();
    do {
      const int first = source;
#pragma unroll 1
      for (int step = 0; step < kBatchQuads && source < kWarp; ++step) {
#pragma unroll
        for (int k = 0; k < 4; ++k) correct(rows[k], lane > source ? effects[k] : 0.0F);
        look_ahead();
      }
      hand_on(*batch++, lane >= first && lane < source, source == kWarp);
    } while (source < kWarp);
  }

  /// Writes the new effects, and lists their changes as moves.
  __device__ void store() const {
    int count = 0;
#pragma unroll
    for (int k = 0; k < 4; ++k) count += fresh_[k] != old_[k];
    Ranking rank = rank_in_block<kScanWarps>(count);
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      if (job_.state.turn.data) job_.state.turn[chain()][marker(k)].rhs = at_turn_[k];
      if (fresh_[k] == old_[k]) continue;
      job_.state.genetics.effect[chain()][marker(k)] = fresh_[k] == 0 ? 0.0F : fresh_[k];
      job_.lists.moves[chain()][block_ * kBlock + rank.before++] = {
          marker(k), (fresh_[k] - old_[k]) / job_.codes_per_allele, static_cast<float>(centre_[k])};
    }
    if (threadIdx.x == 0) job_.lists.count[chain()][block_] = rank.total;
  }

 private:
  __device__ static int chain() { return blockIdx.x; }

  __device__ int marker(int k) const {
    const int locus = 4 * threadIdx.x + k;
    return block_ * kBlock + (Backward ? kBlock - 1 - locus : locus);
  }

  __device__ bool has_entry() const {
    const auto margin = [this](int k) { return fabsf(rhs_[k]) - locus_[k].bound; };
    return fmaxf(fmaxf(margin(0), margin(1)), fmaxf(margin(2), margin(3))) > 0;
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

  __device__ void correct(float4 row, float effect) {
    rhs_[0] -= row.x * effect;
    rhs_[1] -= row.y * effect;
    rhs_[2] -= row.z * effect;
    rhs_[3] -= row.w * effect;
  }

  template <int Most>
  __device__ void take_entries(const Batch& batch) {
    float4 rows[Most];
#pragma unroll
    for (int at = 0; at < Most; ++at) rows[at] = gram_.load(batch.entries[at].locus);
#pragma unroll
    for (int at = 0; at < Most; ++at) correct(rows[at], batch.entries[at].effect);
  }

  /// Places past the batch's count get no effect.
  __device__ void hand_on(Batch& batch, bool is_member, bool is_last) const {
    const int lane = threadIdx.x % kWarp;
    int at = 0;
    int count = 0;
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      const unsigned lanes = __ballot_sync(kAllLanes, is_member && fresh_[k] != 0);
      at += __popc(lanes & ((1U << lane) - 1));
      count += __popc(lanes);
    }
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      if (is_member && fresh_[k] != 0) batch.entries[at++] = {4 * int(threadIdx.x) + k, fresh_[k]};
    }
    if (lane >= count) batch.entries[lane] = {int(threadIdx.x) / kWarp * kWarpLoci, 0.0F};
    if (lane == 0) {
      batch.count = count;
      batch.is_last = is_last;
    }
    (void)batch.ready.arrive();
  }

  const ScanJob& job_;
  int block_;
  BlockGram<Backward> gram_;
  Locus locus_[4];
  double centre_[4];
  float4 own_rows_[3];
  float old_[4];
  float rhs_[4];  // Corrected for the earlier quads alone.
  float at_turn_[4];
  float fresh_[4];
};

#ifdef SCAN_CLOCKS
__device__ long long scan_clocks[64][8][8];
#define TICK(k) if (threadIdx.x % kWarp == 0 && blockIdx.x == 0 && stage < 64) scan_clocks[stage][warp][k] = clock64()
#else
#define TICK(k)
#endif

/// A thread block for each chain. Where there is no room for every warp's tile, a later warp takes
/// the place of one that has finished.
template <bool Backward>
__global__ void __launch_bounds__(kScanThreads, 1)
    scan_kernel(const __grid_constant__ ScanJob job, int block, int stage) {
  extern __shared__ DiagonalTile tiles[];
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ Batch batches[kScanWarps * kWarpBatches];
  const int warp = __shfl_sync(kAllLanes, threadIdx.x / kWarp, 0);  // So that it is seen as uniform.
  TICK(0);
  if (threadIdx.x < kScanWarps * kWarpBatches) init(&batches[threadIdx.x].ready, kWarp);
  Quad<Backward> quad(job, block);
  DiagonalTile& tile = tiles[warp % job.tiles_held];
  if (warp < job.tiles_held) tile.fetch(quad.gram());
  // The next warp waits for these rows.
  for (int locus = threadIdx.x; locus < kBlock - kWarpLoci; locus += kScanThreads) {
    quad.gram().prefetch(locus, locus / kWarpLoci + 1);
  }
  __syncthreads();
  TICK(1);
  await_previous();
  TICK(2);
  quad.take_products(stage);
  for (int earlier = 0; earlier < warp; ++earlier) {
    quad.follow(batches + earlier * kWarpBatches);
    if (earlier + job.tiles_held == warp) tile.fetch(quad.gram());
  }
  TICK(3);
  __pipeline_wait_prior(0);
  __syncwarp();
  TICK(4);
  quad.lead(tile, batches + warp * kWarpBatches);
  TICK(5);
  quad.store();
  TICK(6);
}

}  // namespace cubreed::cuda
