#pragma once

#include "core/bayes/correlated_rule.h"
#include "cuda/sweep/listing.cuh"

// The rules and the scan of loci that have several columns (core/bayes/correlated_rule.h). Every
// pass of theirs is a listed one. Each column is a chain of the product and the update, and all the
// columns of a Markov chain have the same list.
namespace cubreed::cuda {

/// For list_span_kernel. A ListedLocus's `own` then becomes its running rhs.
struct CorrelatedListing {
  static constexpr int kGroup = 1;

  __device__ static unsigned choose(const ScanJob& job, int chain, int quad) {
    const Loci& loci = job.state.loci[chain];
    if (job.pass == Pass::kSparse) return visited_in_quad(loci, quad);
    unsigned bits = 0;
    for (int k = 0; k < 4; ++k) bits |= (loci.varies[4 * quad + k] != 0 ? 1U : 0U) << k;
    return bits;
  }

  __device__ static void list(const ScanJob&, int /*chain*/, int marker, int* markers) {
    markers[0] = marker;
  }

  __device__ static void draw(const ScanJob& job, int chain, const int* markers, ListedLocus* to) {
    const int marker = markers[0];
    const float effect = job.state.genetics.effect[chain][marker];
    to[0] = {{{}, effect},
             job.state.genetics.centre[chain][marker],
             job.grams.within_block(chain, marker, marker) * effect};
  }
};

constexpr int kRuleThreads = 128;

/// The grid is groups of a span's places, by spans, by Markov chains.
__global__ void __launch_bounds__(kRuleThreads)
    correlated_rules_kernel(const __grid_constant__ ScanJob job,
                            const __grid_constant__ Lists lists) {
  await_previous();
  const int columns = job.state.columns;
  const int chain = blockIdx.z * columns;
  const int place = blockIdx.x * kRuleThreads + threadIdx.x;
  if (place >= lists.count[chain][blockIdx.y]) return;
  const Index at = Index{blockIdx.y} * job.grams.span_markers() + place;
  const int marker = lists.marker[chain][at];
  const CorrelatedRuleOf<float> rule{
      lists.correlated_rules[blockIdx.z] + at * CorrelatedRule::size(columns), columns};
  for (int k = 0; k < columns; ++k)
    rule.xx()[k] = job.grams.within_block(chain + k, marker, marker);
  job.state.correlated[blockIdx.z].draw_rule(marker, job.pass, rule);
}

constexpr int kCorrelatedThreads = 256;

/// One span of one Markov chain. It takes the list a chunk at a time: all threads bring the chunk
/// into shared memory, one warp decides it, and all threads correct the later loci. `Columns` is
/// zero where their number is known only at run time.
template <int Columns>
class CorrelatedScan {
 public:
  static constexpr int kChunk = 16;
  static constexpr int kRoom = Columns > 0 ? Columns : kMostColumns;

  /// The thread block's shared memory.
  struct Board {
    CorrelatedPrecisions precisions;
    float rules[kChunk][CorrelatedRule::size(kRoom)];
    float cells[kRoom][kChunk][kChunk];
    float rhs[kChunk][kRoom];
    float latent[kChunk][kRoom];
    float effect[kChunk][kRoom];
    float change[kChunk][kRoom];  // At first, the old effects.
    int marker[kChunk];
    int moves[kRoom];
  };

  __device__ CorrelatedScan(const ScanJob& job, const Lists& lists, Board& board, int span)
      : job_(job),
        lists_(lists),
        board_(board),
        span_(span),
        first_(span * job.grams.span_markers()),
        chain_(blockIdx.x * columns()),
        count_(lists.count[chain_][span]) {}

  __device__ void run(int position) {
    take_products(position);
    for (int turn = 0; turn < count_; turn += kChunk) {
      const int size = min(kChunk, count_ - turn);
      __syncthreads();
      load(turn, size);
      __syncthreads();
      if (threadIdx.x < kWarp) decide(size);
      __syncthreads();
      if (threadIdx.x < columns()) store(turn, size, threadIdx.x);
      correct_later(turn + size, size);
    }
    if (threadIdx.x < columns()) {
      job_.lists.count[chain_ + threadIdx.x][first_ / kBlock] = board_.moves[threadIdx.x];
    }
  }

 private:
  __device__ int columns() const { return Columns > 0 ? Columns : job_.state.columns; }

  /// The place in the lists of the locus that has this `turn` in the pass.
  __device__ int place(int turn) const {
    return first_ + (job_.pass == Pass::kBackward ? count_ - 1 - turn : turn);
  }
  __device__ int marker(int turn) const { return lists_.marker[chain_][place(turn)]; }
  __device__ ListedLocus& locus(int turn, int k) const {
    return lists_.loci[chain_ + k][place(turn)];
  }

  __device__ static float cell(const SpanGram& gram, int one, int other) {
    return __ldg(gram.column(max(one, other)) + gram.row(min(one, other)));
  }

  __device__ void take_products(int position) {
    for (int i = threadIdx.x; i < count_ * columns(); i += kCorrelatedThreads) {
      const int k = i / count_;
      ListedLocus& own = locus(i % count_, k);
      own.own += product_from_sums(job_.sums[chain_ + k][place(i % count_)],
                                   job_.of_residuals[chain_ + k][position], own.centre,
                                   job_.codes_per_allele, 1.0 / job_.codes_per_allele);
    }
    static_assert(kMostCells <= kCorrelatedThreads);
    if (threadIdx.x < triangle_cells(columns())) {
      job_.state.correlated[blockIdx.x].copy_precisions(threadIdx.x, board_.precisions);
    }
    if (threadIdx.x < columns()) board_.moves[threadIdx.x] = 0;
  }

  __device__ void load(int turn, int size) {
    const int numbers = CorrelatedRule::size(columns());
    for (int i = threadIdx.x; i < size * numbers; i += kCorrelatedThreads) {
      board_.rules[i / numbers][i % numbers] =
          lists_.correlated_rules[blockIdx.x]
                                 [Index{place(turn + i / numbers)} * numbers + i % numbers];
    }
    static_assert(kChunk * kChunk == kCorrelatedThreads);
    const int row = threadIdx.x / kChunk;
    const int later = threadIdx.x % kChunk;
    if (row >= size) return;
    for (int k = 0; k < columns() && row < later && later < size; ++k) {
      board_.cells[k][row][later] =
          cell(SpanGram(job_.grams, chain_ + k, span_), marker(turn + row), marker(turn + later));
    }
    static_assert(kMostColumns <= kChunk);
    if (later == 0) board_.marker[row] = marker(turn + row);
    if (later >= columns()) return;
    board_.rhs[row][later] = locus(turn + row, later).own;
    board_.change[row][later] = locus(turn + row, later).rule.old_effect;
  }

  __device__ void decide(int size) {
    for (int j = 0; j < size; ++j) {
      if (threadIdx.x == 0) {
        float found[3][kRoom];
        for (int k = 0; k < columns(); ++k) found[0][k] = board_.rhs[j][k];
        decide_correlated({board_.rules[j], columns()}, board_.precisions, found[0], found[1],
                          found[2]);
        for (int k = 0; k < columns(); ++k) {
          board_.latent[j][k] = found[1][k];
          board_.effect[j][k] = found[2][k];
          board_.change[j][k] = found[2][k] - board_.change[j][k];
        }
      }
      __syncwarp();
      for (int i = (j + 1) * columns() + threadIdx.x; i < size * columns(); i += kWarp) {
        const int k = i % columns();
        board_.rhs[i / columns()][k] -= board_.cells[k][j][i / columns()] * board_.change[j][k];
      }
      __syncwarp();
    }
  }

  /// Writes column k's new effects, and lists its changes as moves.
  __device__ void store(int turn, int size, int k) {
    const CorrelatedLoci& loci = job_.state.correlated[blockIdx.x];
    for (int j = 0; j < size; ++j) {
      const int own = board_.marker[j];
      loci.effect[k * loci.stride + own] = board_.latent[j][k];
      loci.masked[k * loci.stride + own] = board_.effect[j][k];
      if (job_.state.turn.data != nullptr) {
        const float xx = CorrelatedRule{board_.rules[j], columns()}.xx()[k];
        job_.state.turn[chain_ + k][own] = {board_.rhs[j][k], xx};
      }
      if (board_.change[j][k] == 0) continue;
      job_.lists.moves[chain_ + k][first_ + board_.moves[k]++] = {
          own, board_.change[j][k] / static_cast<float>(job_.codes_per_allele),
          static_cast<float>(locus(turn + j, k).centre)};
    }
  }

  __device__ void correct_later(int from, int size) {
    const int later = count_ - from;
    for (int i = threadIdx.x; i < later * columns(); i += kCorrelatedThreads) {
      const int k = i / later;
      const int own = marker(from + i % later);
      const SpanGram gram(job_.grams, chain_ + k, span_);
      float total = 0;
#pragma unroll
      for (int j = 0; j < kChunk; ++j) {
        const float change = j < size ? board_.change[j][k] : 0;
        if (change != 0) total += cell(gram, board_.marker[j], own) * change;
      }
      locus(from + i % later, k).own -= total;
    }
  }

  const ScanJob& job_;
  const Lists& lists_;
  Board& board_;
  int span_;
  int first_;  // The span's first marker, and the first place of its list.
  int chain_;  // That of the first column.
  int count_;
};

/// Each Markov chain has one thread block. It is launched only once the product has ended.
template <int Columns>
__global__ void __launch_bounds__(kCorrelatedThreads)
    correlated_scan_kernel(const __grid_constant__ ScanJob job, const __grid_constant__ Lists lists,
                           int span, int position) {
  __shared__ typename CorrelatedScan<Columns>::Board board;
  CorrelatedScan<Columns>(job, lists, board, span).run(position);
}

inline auto correlated_scan_for(int columns) {
  switch (columns) {
    case 2:
      return correlated_scan_kernel<2>;
    case 3:
      return correlated_scan_kernel<3>;
    case 4:
      return correlated_scan_kernel<4>;
    default:
      return correlated_scan_kernel<0>;
  }
}

}  // namespace cubreed::cuda
