#pragma once

#include "cuda/runtime/signal.cuh"
#include "cuda/sweep/listing.cuh"

// Decides a span's listed loci in order, from the product's sums. It writes the new effects, and
// lists the changes as moves for the update (docs/sweep.md).
//
// Most listed loci move, so none is passed over. A warp takes a chunk of 32, a locus for each lane.
// It corrects their rhs for each earlier chunk's changes as those are posted, then decides its own
// and posts them. The warps take the chunks in rotation.
namespace cubreed::cuda {

constexpr int kListedWarps = 16;
constexpr int kMostChunks = Grams::kLongestSpan * kBlock / kWarp;

/// A thread block's shared memory.
struct ChunkBoard {
  alignas(16) float changes[kMostChunks][kWarp];
  ListedRule rules[kListedWarps][kWarp];
  alignas(16) unsigned rows[kListedWarps][kWarp];
  Signal is_posted[kMostChunks];
};

/// One lane's locus in a chunk. A lane past the end of the list has one that never moves.
template <class Rules>
class Chunk {
 public:
  /// Reads nothing that the span's product writes, so it may run before await_previous().
  __device__ Chunk(const ScanJob& job, const Lists& lists, ChunkBoard& board, int span, int count,
                   int number)
      : job_(job),
        board_(board),
        gram_(job.grams, chain(), span),
        span_(span),
        first_(span * job.grams.span_markers()),
        count_(count),
        number_(number),
        markers_(lists.marker[chain()] + first_),
        gathered_(lists.gathered_cells(chain(), span, count)),
        marker_(__ldcg(markers_ + place())),
        per_code_(1.0 / job.codes_per_allele) {
    const ListedLocus* locus = lists.loci[chain()] + first_ + place();
    const float4 rule = __ldcg(reinterpret_cast<const float4*>(&locus->rule));
    old_effect_ = is_real() ? rule.w : 0;
    __syncwarp();  // The rules of the warp's last chunk have been read.
    board.rules[threadIdx.x / kWarp][lane()] = {
        {is_real() ? rule.x : InclusionTest::never().bound, rule.y, rule.z}, old_effect_};
    centre_ = __ldcg(&locus->centre);
    rhs_ = __ldcg(&locus->own);
    if (gathered_ == nullptr) start_reading_in_place();
    load_cells(0, cells_);
    __syncwarp();
  }

  __device__ void take_product() {
    rhs_ +=
        product_from_sums(job_.sums[chain()][first_ + place()], job_.of_residuals[chain()][span_],
                          centre_, job_.codes_per_allele, per_code_);
  }

  /// Corrects the rhs for every earlier chunk, and returns how many of their loci moved.
  __device__ int follow() {
    int moves = 0;
    for (int earlier = 0; earlier < number_; ++earlier) {
      float next[kWarp];
      load_cells(earlier + 1, next);
      board_.is_posted[earlier].wait();
      const auto* changes = reinterpret_cast<const float4*>(board_.changes[earlier]);
      float4 sum{};
#pragma unroll
      for (int k = 0; k < kWarp; k += 4) {
        const float4 change = changes[k / 4];
        sum = {sum.x + cells_[k] * change.x, sum.y + cells_[k + 1] * change.y,
               sum.z + cells_[k + 2] * change.z, sum.w + cells_[k + 3] * change.w};
      }
      rhs_ -= (sum.x + sum.y) + (sum.z + sum.w);
      moves += __popc(__ballot_sync(kAllLanes, board_.changes[earlier][lane()] != 0));
#pragma unroll
      for (int k = 0; k < kWarp; ++k) cells_[k] = next[k];
    }
    return moves;
  }

  /// Decides the chunk, posts its changes, and returns the lane's new effect.
  __device__ float lead() {
    float effect = 0;
#pragma unroll
    for (int first = 0; first < kWarp; first += 4) decide_quad(first, effect);
    board_.changes[number_][lane()] = effect - old_effect_;
    board_.is_posted[number_].raise_as_warp();
    return effect;
  }

  /// Writes the new effect, and lists any change after the `earlier` moves.
  __device__ void store(float effect, int earlier) const {
    const float change = effect - old_effect_;
    const unsigned movers = __ballot_sync(kAllLanes, change != 0);
    if (change != 0) {
      // Adding zero turns a negative zero into a plain one.
      job_.state.genetics.effect[chain()][marker_] = effect + 0.0F;
      job_.lists.moves[chain()][first_ + earlier + __popc(movers & ((1U << lane()) - 1))] = {
          marker_, change * static_cast<float>(per_code_), static_cast<float>(centre_)};
    }
    if (number_ * kWarp + lane() == count_ - 1) {
      job_.lists.count[chain()][first_ / kBlock] = earlier + __popc(movers);
    }
  }

 private:
  static constexpr int kAhead = 4;

  __device__ static int chain() { return blockIdx.x; }
  __device__ static int lane() { return threadIdx.x % kWarp; }
  __device__ bool is_real() const { return number_ * kWarp + lane() < count_; }
  __device__ int place() const { return min(number_ * kWarp + lane(), count_ - 1); }

  __device__ int marker_in(int chunk) const {
    return __ldcg(markers_ + min(chunk * kWarp + lane(), count_ - 1));
  }

  /// Asks the L2 cache for the cells between `marker` and the two ends of the warp's chunk. In a
  /// long list, those between lie on the same lines.
  __device__ void prefetch_row(int marker) const {
#pragma unroll
    for (int end = 0; end < kWarp; end += kWarp - 1) {
      const float* cell = gram_.column(__shfl_sync(kAllLanes, marker_, end)) + gram_.row(marker);
      asm volatile("prefetch.global.L2 [%0];" ::"l"(cell));
    }
  }

  __device__ void start_reading_in_place() {
#pragma unroll
    for (int k = 0; k < kAhead; ++k) coming_[k] = marker_in(k);
#pragma unroll
    for (int k = 1; k < kAhead - 1; ++k) prefetch_row(coming_[k]);
  }

  /// Loads the cells of X'WX between each locus of a `chunk` and the lane's. For a locus that is
  /// not before the lane's, it gets some other finite number. Chunks must come in order.
  __device__ void load_cells(int chunk, float (&cells)[kWarp]) {
    if (gathered_ != nullptr) {
      const float* column = gathered_ + chunk * kWarp * kMostGathered + place();
#pragma unroll
      for (int k = 0; k < kWarp; ++k) cells[k] = __ldcg(column + k * kMostGathered);
      return;
    }
    unsigned* rows = board_.rows[threadIdx.x / kWarp];
    __syncwarp();
    rows[lane()] = gram_.row(coming_[0]);
    if (chunk + kAhead - 1 <= number_) prefetch_row(coming_[kAhead - 1]);
#pragma unroll
    for (int k = 1; k < kAhead; ++k) coming_[k - 1] = coming_[k];
    coming_[kAhead - 1] = marker_in(chunk + kAhead);
    __syncwarp();
    const float* column = gram_.column(marker_);
#pragma unroll
    for (int k = 0; k < kWarp; ++k) cells[k] = __ldg(column + rows[k]);
  }

  /// Every lane decides the same four loci, so the warp waits for only one exchange among them.
  __device__ __forceinline__ void decide_quad(int first, float& own_effect) {
    const ListedRule* rules = board_.rules[threadIdx.x / kWarp] + first;
    float rhs[4];
    float effects[4];
    float changes[4];
#pragma unroll
    for (int k = 0; k < 4; ++k) rhs[k] = __shfl_sync(kAllLanes, rhs_, first + k);
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      if (k % Rules::kGroup == 0) Rules::decide(rules + k, rhs + k, effects + k, changes + k);
#pragma unroll
      for (int later = (k / Rules::kGroup + 1) * Rules::kGroup; later < 4; ++later) {
        rhs[later] -= __shfl_sync(kAllLanes, cells_[first + k], first + later) * changes[k];
      }
      rhs_ -= cells_[first + k] * changes[k];
      own_effect = lane() == first + k ? effects[k] : own_effect;
    }
  }

  const ScanJob& job_;
  ChunkBoard& board_;
  SpanGram gram_;
  int span_;
  int first_;  // The span's first marker, and the first place of its list.
  int count_;
  int number_;
  const int* markers_;
  const float* gathered_;
  int marker_;
  double per_code_;
  float old_effect_;
  double centre_;
  float rhs_;
  float cells_[kWarp];
  int coming_[kAhead];  // The lane's marker in each of the chunks that are to be loaded next.
};

/// Each chain has one thread block.
template <class Rules>
__global__ void __launch_bounds__(kListedWarps* kWarp, 1)
    listed_scan_kernel(const __grid_constant__ ScanJob job, const __grid_constant__ Lists lists,
                       int span) {
  __shared__ ChunkBoard board;
  const int count = __ldcg(lists.count[blockIdx.x] + span);
  if (threadIdx.x * kWarp < count) board.is_posted[threadIdx.x].clear(kWarp);
  __syncthreads();
  // The shuffle tells the compiler that all lanes have the same value.
  const int warp = __shfl_sync(kAllLanes, threadIdx.x / kWarp, 0);
  for (int number = warp; number * kWarp < count; number += kListedWarps) {
    Chunk<Rules> chunk(job, lists, board, span, count, number);
    await_previous();
    chunk.take_product();
    const int earlier = chunk.follow();
    chunk.store(chunk.lead(), earlier);
  }
  await_previous();
  if (count == 0 && threadIdx.x == 0) job.lists.count[blockIdx.x][span * job.grams.span] = 0;
}

}  // namespace cubreed::cuda
