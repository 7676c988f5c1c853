#pragma once

#include <vector>

#include "core/backend.h"
#include "cpu/executor.h"
#include "cpu/panel.h"

namespace cubreed::cpu {

/// The blocked single-site sweep (docs/methods.md). Threads either take whole chains, or cut the
/// strips into parts and meet at every block. The results are the same to the bit.
class Sweep {
 public:
  Sweep(Executor& executor, const Panel& panel, const SweepState& state,
        const std::vector<int>& gram_owners);

  /// What a sweep takes beyond the panel's codes, for a padded shape.
  static double bytes(const SweepSize& size);

  void run(Pass pass);

 private:
  struct alignas(64) BlockMoves {
    int count = 0;
    Move moves[kBlock];
  };

  /// What one thread hands on about one chain.
  struct Share {
    ProductSums sums;
    alignas(64) float peak;
  };

  /// The blocks of one X'WX, by marker.
  struct Gram {
    float* rows;  // From the diagonal on.
    float* diagonal;
  };

  struct ChainRange {
    int first;
    int last;
  };

  Index first_strip(int part) const { return strips_ * part / parts_; }
  Share& share(int part, int chain) { return shares_[part * chains_ + chain]; }

  Index in_turn(Index k, Index count) const { return pass_ == Pass::kBackward ? count - 1 - k : k; }
  void compute_gram(int chain, Index block);
  void draw_thresholds();
  void run_by_chains();
  void run_by_strips();
  void update(Index moved_block, int part, ChainRange chains);
  float scale(int chain);
  void multiply(Index block, int part, ChainRange chains);
  void scan(Index block, int chain);

  Executor& executor_;
  const Panel& panel_;
  SweepState state_;
  Pass pass_ = Pass::kPlain;
  int chains_;
  Index strips_;
  int parts_;
  std::vector<Gram> grams_;  // By chain.
  PerChain<float> threshold_;
  PerChain<float> residual_;  // By slot, weighted.
  std::vector<BlockMoves> moved_;
  std::vector<Share> shares_;
};

}  // namespace cubreed::cpu
