#pragma once

#include <cuda_pipeline.h>

#include <array>
#include <type_traits>

#include "core/bayes/correlated_rule.h"
#include "cuda/sweep/listing.cuh"

// Decides a span's listed loci that have several columns, for one Markov chain (docs/sweep.md).
//
// The list is taken a chunk at a time, with one barrier for each. While the first warp *leads* a
// chunk, the others *help*: they stage the next chunk in shared memory, and apply the moves of the
// last one to the loci that come after this one. The leader has a lane for each locus of its chunk
// and of the next, and corrects both for its own moves.
namespace cubreed::cuda {

constexpr int kCorrelatedThreads = 512;

/// `Columns` is zero where their number is known only at run time.
template <int Columns>
class CorrelatedScan {
 public:
  static constexpr int kRoom = Columns > 0 ? Columns : kMostColumns;
  static constexpr int kChunk = Columns > 0 ? 16 : 8;
  static constexpr int kNumbers = CorrelatedRule::size(kRoom);

  /// What the leader needs of a chunk.
  struct Staged {
    float rules[kChunk][kNumbers | 1];       // An odd length spreads them over the banks.
    float cells[kRoom][kChunk][2 * kChunk];  // Of X'WX with each later locus, and otherwise zero.
    float rhs[kRoom][kChunk];
    float old_effect[kRoom][kChunk];
    int marker[kChunk];
  };

  struct alignas(16) Mover {
    float change[kRoom];
    float latent[kRoom];
    float effect[kRoom];
    int turn;
    int marker;
  };

  /// The thread block's shared memory. Even and odd chunks alternate.
  struct Board {
    CorrelatedPrecisions precisions;
    Staged staged[2];
    Mover movers[2][kChunk];
    int mover_count[2];
    int moves[kRoom];
    const float* grams[kRoom];
  };

  __device__ CorrelatedScan(const ScanJob& job, const Lists& lists, Board& board, int span)
      : job_(job),
        lists_(lists),
        board_(board),
        span_(span),
        first_(span * job.grams.span_markers()),
        chain_(blockIdx.x * columns()),
        count_(lists.count[chain_][span]),
        gram_(job.grams, chain_, span) {}

  __device__ void run(int position) {
    start(position);
    const int warp = threadIdx.x / kWarp;
    float rhs[kRoom] = {};
    for (int chunk = -1; (chunk - 1) * kChunk < count_; ++chunk) {
      __syncthreads();
      if (warp == 0 && chunk >= 0 && chunk * kChunk < count_) lead(chunk, rhs);
      // The leader has its scheduler to itself.
      if (warp % 4 != 0) help(chunk, (warp - warp / 4 - 1) * kWarp + lane());
    }
    __syncthreads();
    if (threadIdx.x < columns()) {
      job_.lists.count[chain_ + threadIdx.x][first_ / kBlock] = board_.moves[threadIdx.x];
    }
  }

 private:
  using Size = std::conditional_t<(Columns > 0), KnownSize<Columns>, int>;
  static constexpr int kHelpers = kCorrelatedThreads * 3 / 4;

  __device__ static int lane() { return threadIdx.x % kWarp; }
  __device__ Size columns() const {
    if constexpr (Columns > 0) {
      return {};
    } else {
      return job_.state.columns;
    }
  }

  /// The place in the lists of the locus that has this `turn` in the pass, or else of the last.
  __device__ int place(int turn) const {
    turn = min(turn, count_ - 1);
    return first_ + (job_.pass == Pass::kBackward ? count_ - 1 - turn : turn);
  }
  __device__ int marker(int turn) const { return __ldg(lists_.marker[chain_] + place(turn)); }
  __device__ ListedLocus& locus(int turn, int k) const {
    return lists_.loci[chain_ + k][place(turn)];
  }

  /// Whether column k has the X'WX of the one before.
  __device__ bool shares_gram(int k) const {
    return k > 0 && board_.grams[k] == board_.grams[k - 1];
  }

  __device__ void start(int position) {
    for (int i = threadIdx.x; i < count_ * columns(); i += kCorrelatedThreads) {
      const int k = i / count_;
      ListedLocus& own = locus(i % count_, k);
      own.own += product_from_sums(job_.sums[chain_ + k][place(i % count_)],
                                   job_.of_residuals[chain_ + k][position], own.centre,
                                   job_.codes_per_allele, 1.0 / job_.codes_per_allele);
    }
    const int k = kCorrelatedThreads - 1 - threadIdx.x;
    if (k >= columns()) return;
    job_.state.correlated[blockIdx.x].copy_precisions(k, board_.precisions);
    board_.moves[k] = 0;
    board_.grams[k] = job_.grams.block_cells(chain_ + k, span_ * job_.grams.span);
  }

  __device__ void copy_precisions(CorrelatedPrecisions& to) const {
#pragma unroll
    for (int cell = 0; cell < columns() * columns(); ++cell) {
      const int k = cell / columns();
      const int l = cell % columns();
      to.residuals[cell_of(k, l)] = board_.precisions.residuals[cell_of(k, l)];
      to.regression[k][l] = board_.precisions.regression[k][l];
    }
  }

  /// `rhs` holds what the last chunk's moves did to this one's, in the lanes after its own.
  __device__ void lead(int chunk, float (&rhs)[kRoom]) {
    const Staged& staged = board_.staged[chunk % 2];
    const int own = lane() % kChunk;
    float old_effect[kRoom];
    const float* cells[kRoom];
    bool was_in = false;
    for (int k = 0; k < columns(); ++k) {
      const float carried = __shfl_down_sync(kAllLanes, rhs[k], kChunk);
      rhs[k] = lane() < kChunk ? staged.rhs[k][own] + carried : 0;
      old_effect[k] = staged.old_effect[k][own];
      was_in |= old_effect[k] != 0;
      cells[k] = shares_gram(k) ? cells[max(k - 1, 0)] : &staged.cells[k][0][lane() % (2 * kChunk)];
    }
    float held[Columns > 0 ? kNumbers : 1];
    for (int i = 0; i < kNumbers && Columns > 0; ++i) held[i] = staged.rules[own][i];
    const CorrelatedRuleOf<const float, Size> rule{Columns > 0 ? held : staged.rules[own],
                                                   columns()};
    const int size = min(kChunk, count_ - chunk * kChunk);
    CorrelatedPrecisions common;
    copy_precisions(common);
    Mover found;
    found.turn = chunk * kChunk + own;
    found.marker = staged.marker[own];
    Mover* next = board_.movers[chunk % 2];
    for (unsigned waiting = (1U << size) - 1; waiting != 0; ++next) {
      CorrelatedDecision<Size> decision(rule, common, rhs);
      const bool is_in = decision.is_in();
      const unsigned bids = __ballot_sync(kAllLanes, was_in | is_in) & waiting;
      const int winner = __ffs(bids | 1U << (kChunk - 1)) - 1;
      decision.draw(found.latent, found.effect);
      float cell[kRoom];
      for (int k = 0; k < columns(); ++k) {
        cell[k] = cells[k][winner * 2 * kChunk];
        found.latent[k] = is_in ? found.latent[k] : 0;
        found.effect[k] = is_in ? found.effect[k] : 0;
        found.change[k] = found.effect[k] - old_effect[k];
        // The compiler would put the draw off until after the branch, which must wait for the bids.
        asm volatile("" : "+f"(found.change[k]), "+f"(cell[k]));
      }
      if (bids == 0) break;
      waiting &= ~1U << winner;
      for (int k = 0; k < columns(); ++k)
        rhs[k] -= cell[k] * __shfl_sync(kAllLanes, found.change[k], winner);
      if (lane() == winner) *next = found;
    }
    if (lane() == 0) board_.mover_count[chunk % 2] = next - board_.movers[chunk % 2];
    for (int k = 0; k < columns() && job_.state.turn.data != nullptr && lane() < size; ++k) {
      job_.state.turn[chain_ + k][found.marker] = {rhs[k], rule.xx()[k]};
    }
  }

  __device__ void help(int chunk, int helper) {
    const int after = (chunk + 1) * kChunk;
    Staged& next = board_.staged[(chunk + 1) % 2];
    const int count = chunk > 0 ? board_.mover_count[(chunk + 1) % 2] : 0;
    const Mover* movers = board_.movers[(chunk + 1) % 2];
    if (after < count_) stage(after, helper, next);
    if (helper >= kHelpers - kWarp) store(movers, count);
    const int end = count > 0 ? count_ : min(count_, after + kChunk);
    for (int turn = after + helper; turn < end; turn += kHelpers) {
      correct(turn, movers, count, turn < after + kChunk ? &next : nullptr);
    }
    __pipeline_wait_prior(0);
  }

  /// Starts to copy all but the rhs of the chunk that begins at `turn`.
  __device__ void stage(int turn, int helper, Staged& to) const {
    const auto copy = [](auto* into, const auto* from) { __pipeline_memcpy_async(into, from, 4); };
    for (int i = helper; i < kChunk * 2 * kChunk; i += kHelpers) {
      const int row = i / (2 * kChunk);
      const int later = i % (2 * kChunk);
      const unsigned at = gram_.place(marker(turn + row), marker(turn + later));
      for (int k = 0; k < columns(); ++k) {
        if (shares_gram(k)) continue;
        if (later > row) {
          copy(&to.cells[k][row][later], board_.grams[k] + at);
        } else {
          to.cells[k][row][later] = 0;
        }
      }
    }
    const int numbers = CorrelatedRule::size(columns());
    const float* rules = lists_.correlated_rules[blockIdx.x];
    for (int i = kHelpers - 1 - helper; i < kChunk * numbers; i += kHelpers) {
      copy(&to.rules[i / numbers][i % numbers],
           rules + Index{place(turn + i / numbers)} * numbers + i % numbers);
    }
    const int own = helper % kChunk;
    const int k = helper / kChunk - 2;  // The first warp has the loci to correct.
    if (k == 0) copy(&to.marker[own], lists_.marker[chain_] + place(turn + own));
    if (k >= 0 && k < columns())
      copy(&to.old_effect[k][own], &locus(turn + own, k).rule.old_effect);
    __pipeline_commit();
  }

  /// Applies some moves to the running rhs of one later locus, which may be in the `next` chunk.
  __device__ void correct(int turn, const Mover* movers, int count, Staged* next) const {
    const int own = marker(turn);
    float rhs[kRoom];
    for (int k = 0; k < columns(); ++k) rhs[k] = locus(turn, k).own;
    float cells[kChunk];
    for (int k = 0; k < columns(); ++k) {
      if (!shares_gram(k)) {
#pragma unroll
        for (int j = 0; j < kChunk && j < count; ++j) {
          cells[j] = __ldcg(board_.grams[k] + gram_.place(movers[j].marker, own));
        }
      }
#pragma unroll
      for (int j = 0; j < kChunk && j < count; ++j) rhs[k] -= cells[j] * movers[j].change[k];
      (next != nullptr ? next->rhs[k][turn % kChunk] : locus(turn, k).own) = rhs[k];
    }
  }

  /// One warp writes the movers' new effects, and lists their changes as moves.
  __device__ void store(const Mover* movers, int count) {
    if (count == 0) return;
    const CorrelatedLoci& loci = job_.state.correlated[blockIdx.x];
    const Mover& own = movers[min(lane(), count - 1)];
    float centre[kRoom];
    for (int k = 0; k < columns(); ++k) centre[k] = static_cast<float>(locus(own.turn, k).centre);
    for (int k = 0; k < columns(); ++k) {
      const bool moves = lane() < count && own.change[k] != 0;
      const int before = board_.moves[k];
      __syncwarp();
      const unsigned all = __ballot_sync(kAllLanes, moves);
      if (lane() == 0) board_.moves[k] = before + __popc(all);
      if (lane() >= count) continue;
      loci.effect[k * loci.stride + own.marker] = own.latent[k];
      loci.masked[k * loci.stride + own.marker] = own.effect[k];
      if (!moves) continue;
      job_.lists.moves[chain_ + k][first_ + before + __popc(all & ((1U << lane()) - 1))] = {
          own.marker, own.change[k] / static_cast<float>(job_.codes_per_allele), centre[k]};
    }
  }

  const ScanJob& job_;
  const Lists& lists_;
  Board& board_;
  int span_;
  int first_;  // The span's first marker, and the first place of its list.
  int chain_;  // That of the first column.
  int count_;
  SpanGram gram_;
};

/// Each Markov chain has one thread block. It is launched only once the product has ended.
template <int Columns>
__global__ void __launch_bounds__(kCorrelatedThreads, 1)
    correlated_scan_kernel(const __grid_constant__ ScanJob job, const __grid_constant__ Lists lists,
                           int span, int position) {
  __shared__ typename CorrelatedScan<Columns>::Board board;
  CorrelatedScan<Columns>(job, lists, board, span).run(position);
}

inline auto correlated_scan_for(int columns) {
  constexpr std::array known{correlated_scan_kernel<2>, correlated_scan_kernel<3>,
                             correlated_scan_kernel<4>, correlated_scan_kernel<5>,
                             correlated_scan_kernel<6>};
  return columns < 2 + static_cast<int>(known.size()) ? known[columns - 2]
                                                      : correlated_scan_kernel<0>;
}

}  // namespace cubreed::cuda
