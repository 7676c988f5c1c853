#pragma once

#include <cuda_pipeline.h>

#include <array>
#include <type_traits>

#include "core/bayes/correlated_rule.h"
#include "cuda/sweep/listing.cuh"

// Decides a span's listed loci that have several columns, for one Markov chain (docs/sweep.md).
//
// The list is taken a chunk at a time, with one barrier for each. While the first warp *leads* a
// chunk, the others *help*: they stage the next chunk in shared memory, and sum what the moves of
// all earlier chunks do to its rhs. The leader has a lane for each locus of its chunk and of the
// next, and corrects both for its own moves.
namespace cubreed::cuda {

constexpr int kCorrelatedThreads = 512;

/// `Columns` is zero where their number is known only at run time.
template <int Columns>
class CorrelatedScan {
 public:
  static constexpr int kRoom = Columns > 0 ? Columns : kMostColumns;
  static constexpr int kChunk = Columns > 0 ? 16 : 8;
  static constexpr int kNumbers = CorrelatedRule::size(kRoom);

  static constexpr int kHelpers = kCorrelatedThreads * 3 / 4;
  /// The helpers form groups, with a thread for each locus of a chunk. Each group has one column.
  static constexpr int kGroups = kHelpers / kChunk;

  /// What the leader needs of a chunk.
  struct Staged {
    ListedLocus loci[kRoom][kChunk];
    float rules[kChunk][kNumbers | 1];       // An odd length spreads them over the banks.
    float cells[kRoom][kChunk][2 * kChunk];  // Of X'WX with each later locus, and otherwise zero.
    float corrections[kGroups][kChunk];
    int marker[kChunk];
    int moves[kRoom];  // How many each column has made by the chunk's end.
  };

  /// The thread block's shared memory. Even and odd chunks alternate.
  struct Board {
    CorrelatedPrecisions precisions;
    Staged staged[2];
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
    meet();
    const int warp = threadIdx.x / kWarp;
    if (warp == 0) return lead_all();
    for (int chunk = 0; (chunk - 1) * kChunk < count_; ++chunk) {
      // The leader has its scheduler to itself.
      if (warp % 4 != 0) help(chunk, (warp - warp / 4 - 1) * kWarp + lane());
      meet();
    }
  }

  /// Brings X'WX among the listed loci into the L2 cache, as one of several `parts`. Each warp
  /// takes a row, and the first rows are needed first.
  __device__ void prefetch(int part, int parts) const {
    constexpr int kWarps = kCorrelatedThreads / kWarp;
    for (int row = part * kWarps + threadIdx.x / kWarp; row < count_; row += parts * kWarps) {
      for (int k = 0; k < columns(); ++k) {
        const float* cells = gram_of(k);
        if (k > 0 && cells == gram_of(k - 1)) continue;
        for (int later = row + 1 + lane(); later < count_; later += kWarp) {
          asm volatile(
              "prefetch.global.L2 [%0];" ::"l"(cells + gram_.place(marker(row), marker(later))));
        }
      }
    }
  }

 private:
  using Size = std::conditional_t<(Columns > 0), KnownSize<Columns>, int>;

  /// A locus's new effects, and how much they changed.
  struct Drawn {
    float latent[kRoom];
    float effect[kRoom];
    float change[kRoom];
    bool has_moved;
  };

  /// What the leader keeps from chunk to chunk.
  struct Leader {
    CorrelatedPrecisions precisions;
    float rhs[kRoom];  // The lanes after a chunk's own have what its moves do to the next one's.
    int moves[kRoom];
    float* latent;
    float* effect;
    Index stride;
    float per_code;
  };

  /// The leader and the others have loops of their own, so that each has all the registers. Unlike
  /// __syncthreads(), this barrier may be reached from both.
  __device__ static void meet() { __barrier_sync(0); }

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

  __device__ const float* gram_of(int k) const {
    return job_.grams.block_cells(chain_ + k, span_ * job_.grams.span);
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
    for (Staged& staged : board_.staged) staged.moves[k] = 0;
    board_.grams[k] = gram_of(k);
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

  __device__ float staged_rhs(const Staged& staged, int k, int own) const {
    float rhs = staged.loci[k][own].own;
    for (int part = 0; part < kGroups / columns(); ++part) {
      rhs -= staged.corrections[part * columns() + k][own];
    }
    return rhs;
  }

  __device__ void lead_all() {
    const CorrelatedLoci& loci = job_.state.correlated[blockIdx.x];
    Leader leader{{}, {}, {}, loci.effect, loci.masked, loci.stride, 1.0F / job_.codes_per_allele};
    copy_precisions(leader.precisions);
    meet();
    for (int chunk = 0; chunk * kChunk < count_; ++chunk) {
      lead(chunk, leader);
      meet();
    }
    for (int k = 0; k < columns() && lane() == 0; ++k) {
      job_.lists.count[chain_ + k][first_ / kBlock] = leader.moves[k];
    }
  }

  __device__ void lead(int chunk, Leader& leader) {
    Staged& staged = board_.staged[chunk % 2];
    const int own = lane() % kChunk;
    float* const rhs = leader.rhs;
    for (int k = 0; k < columns(); ++k) {
      const float carried = __shfl_down_sync(kAllLanes, rhs[k], kChunk);
      const float found = staged_rhs(staged, k, own) + carried;
      rhs[k] = lane() < kChunk ? found : 0;
    }
    float held[Columns > 0 ? kNumbers : 1];
    for (int i = 0; i < kNumbers && Columns > 0; ++i) held[i] = staged.rules[own][i];
    const CorrelatedRuleOf<const float, Size> rule{Columns > 0 ? held : staged.rules[own],
                                                   columns()};
    const int size = min(kChunk, count_ - chunk * kChunk);
    store(decide(staged, rule, size, leader), staged, leader);
    for (int k = 0; k < columns() && job_.state.turn.data != nullptr && lane() < size; ++k) {
      job_.state.turn[chain_ + k][staged.marker[own]] = {rhs[k], rule.xx()[k]};
    }
  }

  /// Each round, every lane decides its locus as if it were next, and the first that moves wins.
  /// No lane up to the winner is corrected again, so the last round gives each its final effects.
  __device__ Drawn decide(const Staged& staged, const CorrelatedRuleOf<const float, Size>& rule,
                          int size, Leader& leader) const {
    float* const rhs = leader.rhs;
    float old_effect[kRoom];
    const float* cells[kRoom];
    bool was_in = false;
    for (int k = 0; k < columns(); ++k) {
      old_effect[k] = staged.loci[k][lane() % kChunk].rule.old_effect;
      was_in |= old_effect[k] != 0;
      cells[k] = shares_gram(k) ? cells[max(k - 1, 0)] : &staged.cells[k][0][lane() % (2 * kChunk)];
    }
    Drawn drawn;
    unsigned waiting = (1U << size) - 1;
    do {
      CorrelatedDecision<Size> decision(rule, leader.precisions, rhs);
      const bool is_in = decision.is_in();
      drawn.has_moved = (was_in | is_in) & (lane() < size);
      const unsigned bids = __ballot_sync(kAllLanes, drawn.has_moved) & waiting;
      const int winner = __ffs(bids | 1U << (kChunk - 1)) - 1;
      decision.draw(drawn.latent, drawn.effect);
      for (int k = 0; k < columns(); ++k) {
        drawn.latent[k] = is_in ? drawn.latent[k] : 0;
        drawn.effect[k] = is_in ? drawn.effect[k] : 0;
        drawn.change[k] = drawn.effect[k] - old_effect[k];
        // With no bid, the winner is the last lane, which has either no change or no locus.
        rhs[k] -= cells[k][winner * 2 * kChunk] * __shfl_sync(kAllLanes, drawn.change[k], winner);
      }
      waiting &= ~1U << winner;
    } while (waiting != 0);
    return drawn;
  }

  /// Writes a chunk's new effects, and lists their changes as moves.
  __device__ void store(const Drawn& drawn, Staged& staged, Leader& leader) const {
    const int own = staged.marker[lane() % kChunk];
    Move made[kRoom];
    int places[kRoom];
    for (int k = 0; k < columns(); ++k) {
      made[k] = {own, drawn.change[k] * leader.per_code,
                 static_cast<float>(staged.loci[k][lane() % kChunk].centre)};
      const unsigned all = __ballot_sync(kAllLanes, drawn.has_moved & (drawn.change[k] != 0));
      places[k] = first_ + leader.moves[k] + __popc(all & ((1U << lane()) - 1));
      leader.moves[k] += __popc(all);
    }
    for (int k = 0; k < columns() && lane() == 0; ++k) staged.moves[k] = leader.moves[k];
    for (int k = 0; k < columns() && drawn.has_moved; ++k) {
      if (drawn.change[k] != 0) job_.lists.moves[chain_ + k][places[k]] = made[k];
      leader.latent[k * leader.stride + own] = drawn.latent[k];
      leader.effect[k * leader.stride + own] = drawn.effect[k];
    }
  }

  /// Prepares a chunk while the one before it is led.
  __device__ void help(int chunk, int helper) {
    const int turn = chunk * kChunk;
    if (turn >= count_) return;
    Staged& next = board_.staged[chunk % 2];
    stage(turn, helper, next);
    const int group = helper / kChunk;
    next.corrections[group][helper % kChunk] = correction(turn + helper % kChunk, group, next);
    __pipeline_wait_prior(0);
  }

  /// Starts to copy the chunk that begins at `turn`.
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
    const int k = helper / kChunk - kGroups / 3;  // The first groups had two cells to copy.
    if (k == 0) copy(&to.marker[own], lists_.marker[chain_] + place(turn + own));
    if (k >= 0 && k < columns()) {
      const ListedLocus& from = locus(turn + own, k);
      __pipeline_memcpy_async(&to.loci[k][own].rule, &from.rule, 16);
      __pipeline_memcpy_async(&to.loci[k][own].centre, &from.centre, 16);
    }
    __pipeline_commit();
  }

  /// A group's part of what one locus's rhs loses by its column's moves, up to those of the chunk
  /// that was last in `staged`. All the loads of a batch are in flight together.
  __device__ float correction(int turn, int group, const Staged& staged) const {
    constexpr int kBatch = 8;
    const int k = group % columns();
    const int parts = kGroups / columns();
    const int count = group < parts * columns() ? staged.moves[k] : 0;
    const Move* moves = job_.lists.moves[chain_ + k] + first_;
    const int own = marker(turn);
    float sum = 0;
    for (int from = group / columns(); from < count; from += kBatch * parts) {
      Move batch[kBatch];
      float cells[kBatch];
      for (int j = 0; j < kBatch; ++j) batch[j] = moves[min(from + j * parts, count - 1)];
      for (int j = 0; j < kBatch; ++j) {
        cells[j] = __ldcg(board_.grams[k] + gram_.place(batch[j].marker, own));
      }
      for (int j = 0; j < kBatch; ++j) {
        sum += from + j * parts < count ? cells[j] * batch[j].change : 0;
      }
    }
    return sum * static_cast<float>(job_.codes_per_allele);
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

/// The grid is Markov chains by thread blocks, of which the first scans and any others prefetch. It
/// is launched only once the product has ended.
template <int Columns>
__global__ void __launch_bounds__(kCorrelatedThreads, 1)
    correlated_scan_kernel(const __grid_constant__ ScanJob job, const __grid_constant__ Lists lists,
                           int span, int position) {
  __shared__ typename CorrelatedScan<Columns>::Board board;
  CorrelatedScan<Columns> scan(job, lists, board, span);
  if (blockIdx.y > 0) return scan.prefetch(blockIdx.y - 1, gridDim.y - 1);
  scan.run(position);
}

inline auto correlated_scan_for(int columns) {
  constexpr std::array known{correlated_scan_kernel<2>, correlated_scan_kernel<3>,
                             correlated_scan_kernel<4>, correlated_scan_kernel<5>,
                             correlated_scan_kernel<6>};
  return columns < 2 + static_cast<int>(known.size()) ? known[columns - 2]
                                                      : correlated_scan_kernel<0>;
}

}  // namespace cubreed::cuda
