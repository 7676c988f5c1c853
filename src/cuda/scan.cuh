#pragma once

#include <cuda_pipeline.h>

#include "core/bayes_chain.h"
#include "cuda/panel.cuh"
#include "cuda/product.cuh"

// The serial part of the sweep. With G the block's X'WX, locus j's right-hand side at its turn is
//   x_j'residual + sum over k <= j of G_kj old_k - sum over k < j of G_kj new_k.
// The middle term is known before the sweep starts, so only loci that end up in the model cost a
// serial step.
namespace cubreed::cuda {

constexpr int kOwnLoci = 4;
constexpr int kScanThreads = kBlock / kOwnLoci;
constexpr int kScanWarps = kScanThreads / kWarp;
constexpr int kRowBytes = kBlock * sizeof(float);

/// What can be known of a locus before the sweep.
struct alignas(32) Locus {
  float threshold;
  float gain;
  float noise;
  float carried;  // The middle term above.
  float own;      // Its last part, G_jj old_j.
  float slack;    // How far the other loci's moves commonly shift the right-hand side.
  float effect;
  float centre;
};

struct ScanJob {
  SweepState state;
  const float* const* gram;  // By chain.
  PerChain<Locus> loci;
  PerChain<unsigned long long> sum;
  PerChain<unsigned> peak;  // By block, and one more.
  MoveLists lists;
  int codes_per_allele;
  int round_shift;  // The row cache has two rounds of 2^round_shift rows.
};

/// Fills in every Locus, and clears the sums and peaks. `lists` holds the effects now in the model.
__global__ void __launch_bounds__(kScanThreads)
    prepare_kernel(const __grid_constant__ ScanJob job) {
  const int chain = blockIdx.y;
  const int marker = blockIdx.x * kScanThreads + threadIdx.x;
  const int block = marker / kBlock;
  const float* column = job.gram[chain] + marker % kBlock;
  const Move* moves = job.lists.moves[chain] + Index{block} * kBlock;
  const int count = job.lists.count[chain][block];
  const float* effect = job.state.genetics.effect[chain];
  double carried = 0;
#pragma unroll 8
  for (int at = 0; at < count; ++at) {
    const int row = moves[at].marker;
    if (row <= marker) carried += static_cast<double>(column[Index{row} * kBlock]) * effect[row];
  }
  const float xx = column[Index{marker} * kBlock];
  Locus locus{HUGE_VALF};
  const Chain& own = job.state.chains[chain];
  if (own.locus_varies[marker] != 0) {
    const LocusSampler sampler = own.locus_sampler(marker);
    locus = {sampler.threshold(xx), sampler.gain(xx),
             sampler.noise(xx),     static_cast<float>(carried),
             xx * effect[marker],   0.5F * sqrtf(xx * static_cast<float>(sampler.residual)),
             effect[marker],        static_cast<float>(job.state.genetics.centre[chain][marker])};
  }
  job.loci[chain][marker] = locus;
  job.sum[chain][marker] = 0;
  if (marker < job.peak.stride) job.peak[chain][marker] = 0;
}

/// Fetches the rows of the loci that look likely to enter into shared memory, a round ahead of
/// need. A wrong guess costs time and changes nothing else. Each thread copies and reads its own
/// four columns alone, so the cache needs no barrier.
class RowCache {
 public:
  static constexpr int kUnlisted = kBlock;

  /// `likely` lists `count` loci; a locus's rank is its place there.
  __device__ RowCache(const float* gram, const short* likely, int count, int round_shift)
      : gram_(reinterpret_cast<const float4*>(gram) + threadIdx.x),
        likely_(likely),
        count_(count),
        round_shift_(round_shift) {
    fetch(0);
    fetch(1);
    __pipeline_wait_prior(1);
  }

  __device__ ~RowCache() { __pipeline_wait_prior(0); }

  /// This thread's columns of a row, for a thread that has a locus past `locus`. Ranks must rise.
  __device__ float4 row(int locus, int rank) {
    if (rank == kUnlisted) return gram_[locus * kScanThreads];
    while (round_ < rank >> round_shift_) {
      fetch(++round_ + 1);
      __pipeline_wait_prior(1);
    }
    return *place(rank);
  }

  __device__ static bool needs(int locus) { return locus < threadIdx.x * kOwnLoci + kOwnLoci - 1; }

 private:
  __device__ float4* place(int rank) const {
    extern __shared__ float4 rows[];
    return rows + (rank & ((2 << round_shift_) - 1)) * kScanThreads + threadIdx.x;
  }

  __device__ void fetch(int round) const {
    const int last = min((round + 1) << round_shift_, count_);
#pragma unroll 4
    for (int rank = round << round_shift_; rank < last; ++rank) {
      const int locus = likely_[rank];
      if (needs(locus)) __pipeline_memcpy_async(place(rank), gram_ + locus * kScanThreads, 16);
    }
    __pipeline_commit();
  }

  const float4* gram_;
  const short* likely_;
  int count_;
  int round_shift_;
  int round_ = 0;
};

/// A locus that passes its test. The key orders by locus, and carries the rank in the row cache.
struct Entry {
  static constexpr unsigned kNone = 0xFFFFFFFFU;
  unsigned key;
  float effect;

  __device__ int locus() const { return key >> 16; }
  __device__ int rank() const { return key & 0xFFFFU; }
};

/// The lowest of all threads' entries. Successive calls alternate `turn`, so one barrier is enough.
__device__ inline Entry first_entry(Entry own, int turn) {
  __shared__ __align__(16) unsigned keys[2][kScanWarps];
  __shared__ float effects[2][kScanWarps];
  const int lane = threadIdx.x % kWarp;
  const int warp = threadIdx.x / kWarp;
  const bool has_entry = own.key != Entry::kNone;
  const unsigned lower = __ballot_sync(kAllLanes, has_entry) & ((1U << lane) - 1);
  if (lower == 0 && (has_entry || lane == kWarp - 1)) {
    keys[turn][warp] = own.key;
    effects[turn][warp] = own.effect;
  }
  __syncthreads();
  static_assert(kScanWarps == 8);
  const uint4 a = reinterpret_cast<const uint4*>(keys[turn])[0];
  const uint4 b = reinterpret_cast<const uint4*>(keys[turn])[1];
  Entry first{min(min(min(a.x, a.y), min(a.z, a.w)), min(min(b.x, b.y), min(b.z, b.w)))};
  first.effect = effects[turn][first.locus() / (kOwnLoci * kWarp) % kScanWarps];
  return first;
}

/// One thread's loci during a scan.
struct OwnLoci {
  Locus locus[kOwnLoci];
  float rhs[kOwnLoci];
  float fresh[kOwnLoci];
  unsigned key[kOwnLoci];

  __device__ static int index(int k) { return threadIdx.x * kOwnLoci + k; }

  /// Reads the loci, and lists those that are likely to enter. Returns how many the block has.
  __device__ int load(const ScanJob& job, int chain, int block, short* likely) {
    const double unit =
        1.0 / job.codes_per_allele / residual_scale(job.peak[chain][block], job.codes_per_allele);
    bool is_likely[kOwnLoci];
    int count = 0;
#pragma unroll
    for (int k = 0; k < kOwnLoci; ++k) {
      const int marker = block * kBlock + index(k);
      locus[k] = job.loci[chain][marker];
      const auto product =
          static_cast<float>(static_cast<long long>(job.sum[chain][marker]) * unit);
      const float reach = fabsf(product + locus[k].own) + locus[k].slack;
      rhs[k] = product + locus[k].carried;
      fresh[k] = 0;
      is_likely[k] = reach * reach > locus[k].threshold;
      count += is_likely[k];
    }
    Ranking rank = rank_in_block<kScanWarps>(count);
#pragma unroll
    for (int k = 0; k < kOwnLoci; ++k) {
      key[k] = index(k) << 16 | (is_likely[k] ? rank.before : RowCache::kUnlisted);
      if (is_likely[k]) likely[rank.before++] = static_cast<short>(index(k));
    }
    __syncthreads();
    return rank.total;
  }

  __device__ Entry first_passing(int after) const {
    Entry entry{Entry::kNone, 0};
#pragma unroll
    for (int k = kOwnLoci - 1; k >= 0; --k) {
      if (index(k) > after && rhs[k] * rhs[k] > locus[k].threshold) {
        entry = {key[k], rhs[k] * locus[k].gain + locus[k].noise};
      }
    }
    return entry;
  }

  __device__ void commit(Entry entry, RowCache& cache) {
#pragma unroll
    for (int k = 0; k < kOwnLoci; ++k) {
      if (entry.key == key[k]) fresh[k] = entry.effect;
    }
    if (!RowCache::needs(entry.locus())) return;
    const float4 row = cache.row(entry.locus(), entry.rank());
    rhs[0] -= row.x * entry.effect;
    rhs[1] -= row.y * entry.effect;
    rhs[2] -= row.z * entry.effect;
    rhs[3] -= row.w * entry.effect;
  }

  /// Writes the new effects, and lists their changes as moves.
  __device__ void store(const ScanJob& job, int chain, int block) const {
    int count = 0;
#pragma unroll
    for (int k = 0; k < kOwnLoci; ++k) count += fresh[k] != locus[k].effect;
    Ranking rank = rank_in_block<kScanWarps>(count);
#pragma unroll
    for (int k = 0; k < kOwnLoci; ++k) {
      if (fresh[k] == locus[k].effect) continue;
      const int marker = block * kBlock + index(k);
      job.state.genetics.effect[chain][marker] = fresh[k];
      job.lists.moves[chain][block * kBlock + rank.before++] = {
          marker, (fresh[k] - locus[k].effect) / job.codes_per_allele, locus[k].centre};
    }
    if (threadIdx.x == 0) job.lists.count[chain][block] = rank.total;
  }
};

/// A thread block for each chain. All loci test at once, and the first that passes commits.
__global__ void __launch_bounds__(kScanThreads, 1)
    scan_kernel(const __grid_constant__ ScanJob job, int block) {
  __shared__ short likely[kBlock];
  const int chain = blockIdx.x;
  const float* gram = job.gram[chain] + Index{block} * kBlock * kBlock;
  OwnLoci own;
  const int count = own.load(job, chain, block, likely);
  RowCache cache(gram, likely, count, job.round_shift);
  for (int after = -1, turn = 0;; turn ^= 1) {
    const Entry entry = first_entry(own.first_passing(after), turn);
    if (entry.key == Entry::kNone) break;
    own.commit(entry, cache);
    after = entry.locus();
  }
  own.store(job, chain, block);
}

}  // namespace cubreed::cuda
