#pragma once

#include <atomic>
#include <vector>

#include "core/bayes/engines.h"
#include "cpu/runtime/executor.h"
#include "cpu/sweep/directory.h"
#include "cpu/sweep/gram.h"
#include "cpu/sweep/panel.h"

namespace cubreed::cpu {

/// The blocked single-site sweep (docs/methods.md).
///
/// The chains are shared out among groups of threads, which never wait for each other. Each thread
/// of a group has its own part of the strips, for both the product and the update. They meet twice
/// a block: to add up their sums, a slice of the markers each, and to read the totals. Then all of
/// them make the same scan, which costs less than handing its moves round. The results are the same
/// to the bit however the work is cut.
class Sweep {
 public:
  Sweep(Executor& executor, const Panel& panel, const SweepState& state,
        const std::vector<int>& gram_owners);

  /// What a sweep takes beyond the panel's codes, for a padded shape.
  static double bytes(const SweepSize& size);

  void run(Pass pass);

 private:
  /// What can be drawn for a block's loci before the sweep.
  struct alignas(64) Loci {
    float threshold[kBlock];
    // Only for those that are likely to move; the gain of any other is zero.
    float gain[kBlock];
    float noise[kBlock];
    std::uint8_t likely[kBlock];
    int likely_count;
  };

  /// What one thread has of one chain. Other threads read the sums and the peaks.
  // NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): they must not share a line.
  struct Share {
    ProductSums sums;
    /// Of its residuals, for even and odd steps: a slow thread may still be reading the last.
    alignas(128) float peak[2] = {};
    alignas(128) float scale = 0;  // That of the sums, which all parts have alike.
    bool has_sums = false;
    int move_count = 0;
    Move moves[kBlock];
  };

  /// The rhs of a few markers, on one cache line with the word that says it is ready.
  struct alignas(128) Slice {
    static constexpr int kMarkers = 8;

    float rhs[kMarkers];
    std::atomic<Index> stamp{-1};
  };
  static constexpr int kSlices = kBlock / Slice::kMarkers;

  /// One thread's work.
  struct Worker {
    int group;
    int part;
    int first_chain;
    int last_chain;
    Range strips;
  };

  Share& share(int part, int chain) { return shares_[Index{chain} * parts_ + part]; }

  // A step counts the blocks in the order of the pass.
  Index stamp(Index step) const { return sweeps_ * panel_.blocks() + step; }
  Index block_at(Index step) const {
    step %= panel_.blocks();
    return pass_ == Pass::kBackward ? panel_.blocks() - 1 - step : step;
  }
  Range markers_after(int marker) const;

  void prepare(int chain, Index block);
  void visit(const Worker& worker, Index step);
  void prefetch(int chain, Index step);
  void update(const Worker& worker, Index next_step);
  void multiply(const Worker& worker, Index step);
  bool check_scales(const Worker& worker, Index step);
  void add_up(const Worker& worker, Index step);
  void gather(int chain, Index step, float* rhs);
  void scan(const Worker& worker, int chain, Index step);

  Executor& executor_;
  const Panel& panel_;
  Directory directory_;
  SweepState state_;
  int chains_;
  Pass pass_ = Pass::kPlain;
  Index sweeps_ = 0;  // How many are done.
  int parts_ = 1;     // Threads in a group.
  std::vector<Worker> workers_;
  std::vector<Barrier> barriers_;  // By group.
  std::vector<Gram> grams_;        // By chain.
  PerChain<Loci> loci_;            // By block.
  PerChain<float> drawn_;          // The new effects: threads read the old ones until the end.
  PerChain<float> residual_;       // By slot, weighted.
  std::vector<Slice> slices_;      // kSlices for each chain.
  std::vector<Share> shares_;
};

}  // namespace cubreed::cpu
