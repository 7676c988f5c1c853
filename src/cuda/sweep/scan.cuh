#pragma once

#include <climits>

#include "cuda/runtime/signal.cuh"
#include "cuda/sweep/gram_reading.cuh"
#include "cuda/sweep/loci.cuh"

// Decides a block's loci in order, by the rule of core/bayes/locus_rule.h, from the product's sums.
// It writes the new effects, and lists the changes as moves for the update (docs/sweep.md).
//
// Loci are numbered in the order of the pass. Each thread has a quad of four, and each warp 128.
// The warps lead in turn: the leader decides its loci, and posts a message for each quad that has a
// locus in the model. The later warps follow, by correcting their rhs for each message.
namespace cubreed::cuda {

/// Tells the later warps the new effects of one quad of the leader, or that its turn has ended.
struct alignas(16) Message {
  struct Content {
    float4 effects;
    int key;  // See Quad::key_.
  };

  float4 effects;
  int key;
  Signal ready;

  __device__ static bool is_end(int key) { return key >= 0; }

  /// Waits for the message. The assembly issues both loads at once, where the compiler would load
  /// the effects only after testing the key.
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

/// What one warp posts in shared memory.
struct WarpBoard {
  Message messages[kWarp + 1];
  Signal has_tile;   // Its DiagonalTile has arrived.
  Signal has_count;  // `count` is ready, and the warp has finished with its tile.
  int count;         // The number of moves of this warp and all earlier ones.
};

/// The four consecutive loci of one thread.
template <bool Backward>
class Quad {
 public:
  /// Reads nothing that the block's product writes, so it may run before await_previous().
  __device__ Quad(const ScanJob& job, int block, int position)
      : job_(job),
        block_(block),
        key_(DiagonalTile::start(lane()) * int{sizeof(float4)} * kWarp + lane()),
        gram_(job.grams.block_cells(chain(), block)),
        per_code_(1.0 / job.codes_per_allele),
        sums_(address_early(job.sums[chain()] + marker(0))),
        of_residuals_(address_early(job.of_residuals[chain()] + position)) {
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      locus_[k] = job.loci[chain()][marker(k)];
      old_[k] = job.state.genetics.effect[chain()][marker(k)];
      centre_[k] = job.state.genetics.centre[chain()][marker(k)];
      if (k < 3) own_rows_[k] = gram_.load(gram_.place(4 * threadIdx.x + k, threadIdx.x));
    }
  }

  /// Turns the product's integer sums into each locus's rhs, and adds its carried term.
  __device__ void take_products() {
    const ResidualSums residuals = *of_residuals_;
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      rhs_[k] = product_from_sums(sums_[Backward ? -k : k], residuals, centre_[k],
                                  job_.codes_per_allele, per_code_) +
                locus_[k].carried;
    }
  }

  /// Corrects the rhs for each message of an earlier warp, until that warp's turn ends.
  __device__ void follow(int warp, const Message* messages) {
    const float4* rows = gram_.place(warp * kWarpLoci, threadIdx.x);
    while (follow_from<0>(rows, messages)) messages += kPending;
  }

  /// Decides the warp's loci. In each round every lane decides its quad as if it were next, and
  /// bids if it has a locus in the model and is later than the last winner. The earliest bidder
  /// wins: all the quads that it passed over are out of the model, so its decisions stand. The
  /// later lanes correct their rhs for its effects. A round with no bid ends the turn.
  __device__ void lead(const DiagonalTile& tile, Message* message) {
    const auto* cells = reinterpret_cast<const char*>(tile.row[0] + lane());
    bool is_later = true;
#pragma unroll 3
    for (int done = 0; done <= kWarp; ++done, ++message) {
      decide();
      const int bid = joined_margins() & (is_later ? INT_MIN : 0);
      const int key = warp_min(bid | key_);
      const auto* winner = reinterpret_cast<const float4*>(cells + (key & INT_MAX) / kWarp);
      constexpr int kRow = sizeof tile.row[0] / sizeof(float4);
      const float4 rows[4] = {winner[0], winner[kRow], winner[2 * kRow], winner[3 * kRow]};
      const auto from_winner = [&](int k) { return __shfl_sync(kAllLanes, new_[k], key); };
      const float4 effects{from_winner(0), from_winner(1), from_winner(2), from_winner(3)};
      if (lane() == 0) {
        message->effects = effects;
        message->key = key;
        message->ready.raise();
      }
      is_later = (key_ | INT_MIN) > key;
      correct(rows, is_later ? effects : float4{});
      if (Message::is_end(key)) return;
    }
  }

  /// Lists the changes as moves, after those of the earlier warps, and writes the new effects.
  __device__ void store(WarpBoard* boards, int warp) const {
    unsigned movers[4];
    for (int k = 0; k < 4; ++k) movers[k] = __ballot_sync(kAllLanes, new_[k] != old_[k]);
    int count = 0;
    if (warp > 0) {
      boards[warp - 1].has_count.wait();
      count = boards[warp - 1].count;
    }
    Move* moves = job_.lists.moves[chain()] + block_ * kBlock;
    const auto per_code = static_cast<float>(per_code_);
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      // Loci that did not move fill the list from its end, which spares the warp a branch.
      const int before = count + __popc(movers[k] & ((1U << lane()) - 1));
      const int others_before = warp * kWarpLoci + k * kWarp + lane() - before;
      moves[new_[k] != old_[k] ? before : kBlock - 1 - others_before] = {
          marker(k), (new_[k] - old_[k]) * per_code, static_cast<float>(centre_[k])};
      count += __popc(movers[k]);
    }
    if (lane() == 0) {
      boards[warp].count = count;
      if (warp == kScanWarps - 1) job_.lists.count[chain()][block_] = count;
    }
    boards[warp].has_count.raise_as_warp();
    // Adding zero turns a negative zero into a plain one.
    for (int k = 0; k < 4; ++k) job_.state.genetics.effect[chain()][marker(k)] = new_[k] + 0.0F;
    if (!job_.state.turn.data) return;
    for (int k = 0; k < 4; ++k) job_.state.turn[chain()][marker(k)].rhs = at_turn_[k];
  }

 private:
  static constexpr int kPending = 8;

  __device__ static int chain() { return blockIdx.x; }
  __device__ static int lane() { return threadIdx.x % kWarp; }

  /// Starts to load the rows of X'WX for each message as soon as it arrives, and uses them only
  /// when the leader has ended or kPending messages are in hand, so that the loads overlap. Returns
  /// whether more messages may come.
  template <int At>
  __device__ bool follow_from(const float4* warp_rows, const Message* messages) {
    const Message::Content message = messages[At].await();
    if (Message::is_end(message.key)) return false;
    const float4* rows = gram_.further(warp_rows, 4 * (message.key & (kWarp - 1)));
    const float effects[4] = {message.effects.x, message.effects.y, message.effects.z,
                              message.effects.w};
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      if (effects[k] != 0) pending_[At][k] = gram_.load(gram_.further(rows, k));
    }
    bool has_more = true;
    if constexpr (At + 1 < kPending) has_more = follow_from<At + 1>(warp_rows, messages);
    correct(pending_[At], message.effects);
    return has_more;
  }

  __device__ int marker(int k) const {
    const int locus = 4 * threadIdx.x + k;
    return block_ * kBlock + (Backward ? kBlock - 1 - locus : locus);
  }

  /// The sign bit is set if any of the quad's loci is in the model. The first such locus has no
  /// correction from within the quad, so `rhs_` is enough to tell.
  __device__ int joined_margins() const {
    const auto margin = [this](int k) {
      return __float_as_int(inclusion_margin(locus_[k].test, rhs_[k]));
    };
    return margin(0) | margin(1) | margin(2) | margin(3);
  }

  /// Decides the four loci in order, each corrected for those before it in the quad.
  __device__ void decide() {
    const auto turn = [this](int k, float rhs) {
      at_turn_[k] = rhs;
      return new_[k] = decide_locus(locus_[k].test, locus_[k].draw, rhs);
    };
    const float4(&row)[3] = own_rows_;
    const float a = turn(0, rhs_[0]);
    const float b = turn(1, rhs_[1] - row[0].y * a);
    const float c = turn(2, rhs_[2] - row[0].z * a - row[1].z * b);
    turn(3, rhs_[3] - row[0].w * a - row[1].w * b - row[2].w * c);
  }

  /// Takes an earlier quad's new effects, times its rows of X'WX, from the rhs.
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
  /// The low five bits are the lane, and those above are the byte offset of its rows in the tile. A
  /// bid sets the sign bit as well. So the least key in the warp says whether anyone bid, who won,
  /// and where the winner's rows are.
  int key_;
  BlockGram<Backward> gram_;
  double per_code_;
  const MarkerSums* sums_;
  const ResidualSums* of_residuals_;
  Locus locus_[4];
  double centre_[4];
  float4 own_rows_[3];                // X'WX within the quad.
  float4 pending_[kPending][4] = {};  // A zero effect's row is not loaded, as any will do.
  float old_[4];
  float rhs_[4];      // Corrected for the earlier quads alone.
  float at_turn_[4];  // Corrected within the quad as well.
  float new_[4];
};

/// Each chain has one thread block. `position` is the place of `block` in the pass. Shared memory
/// holds only `tiles_held` tiles, so a later warp copies its own over that of a warp that has
/// finished.
template <bool Backward>
__global__ void __launch_bounds__(kScanThreads, 1)
    scan_kernel(const __grid_constant__ ScanJob job, int block, int position) {
  extern __shared__ DiagonalTile tiles[];
  __shared__ WarpBoard boards[kScanWarps];
  if (job.pass == Pass::kSparse && !job.is_crowded(blockIdx.x)) {
    await_previous();  // This chain has had its sweep from its lists.
    if (threadIdx.x == 0) job.lists.count[blockIdx.x][block] = 0;
    return;
  }
  const int lane = threadIdx.x % kWarp;
  // The shuffle tells the compiler that all lanes have the same value.
  const int warp = __shfl_sync(kAllLanes, threadIdx.x / kWarp, 0);
  WarpBoard& board = boards[warp];
  board.messages[lane].ready.clear();
  if (lane == 0) {
    board.messages[kWarp].ready.clear();
    board.has_tile.clear();
    board.has_count.clear(kWarp);
  }
  Quad<Backward> quad(job, block, position);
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
    quad.follow(earlier, boards[earlier].messages);
  }
  if (warp > 0 && job.tiles_held == 1) {
    take_over_tile();
    board.has_tile.wait();
  }
  quad.lead(tile, board.messages);
  quad.store(boards, warp);
}

}  // namespace cubreed::cuda
