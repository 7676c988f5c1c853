#pragma once

#include <algorithm>

#include "core/base/random.h"

// Which passes over the loci each iteration makes. That depends on the iteration's number and never
// on a chain's state, so all the chains of a batch can make them together.
namespace cubreed {

enum class Pass {
  kPlain,     // A full sweep, forwards.
  kForward,   // The full sweep of a joint sparsity move, which records each locus's Turn,
  kBackward,  // and the same from the last locus to the first.
  kSparse,    // A sweep of the loci that are in the model and a few that are out.
  kSwaps,     // Linked neighbours offer to exchange their effects (moves/swaps.h).
};

CUBREED_SHARED constexpr bool is_joint(Pass pass) {
  return pass == Pass::kForward || pass == Pass::kBackward;
}

/// Whether the pass meets only some loci, which each chain lists beforehand.
CUBREED_SHARED constexpr bool is_listed(Pass pass) {
  return pass == Pass::kSparse || pass == Pass::kSwaps;
}

/// What one iteration does.
struct Passes {
  Pass sweep = Pass::kPlain;
  bool swaps = false;   // Before the sweep.
  bool learns = false;  // The chances of a visit, after it (moves/sparse_visits.h).

  /// The same for iterations that launch the same work, where the sweep takes this `route`.
  int number(int route) const {
    return 4 * (8 * route + static_cast<int>(sweep)) + (swaps ? 2 : 0) + (learns ? 1 : 0);
  }
};

/// From sweep_schedule() in R/bayes_schedule.R.
struct SweepSchedule {
  static constexpr int kReviewInterval = 32;  // Iterations between updates of Loci::crowding.

  int joint_interval = 0;  // Iterations from one joint sparsity move to the next, or 0 for none.
  int swap_interval = 0;   // The same for swaps. With 0, every sweep is a full one.
  int sparsity = 1;        // About how many loci there are for each one that is in the model.

  template <class Input>
  static SweepSchedule read(const Input& from) {
    return {from["joint_interval"].integer(0), from["swap_interval"].integer(0),
            from["sparsity"].integer(1)};
  }

  CUBREED_SHARED bool is_sparse() const { return swap_interval > 0; }

  bool operator==(const SweepSchedule& other) const {
    return joint_interval == other.joint_interval && swap_interval == other.swap_interval &&
           sparsity == other.sparsity;
  }

  /// Loci of several `columns` are never swapped.
  ///
  /// The first sweeps are full, since nothing has been learnt yet. They may outlast the burn-in, as
  /// they make no use of what is being learnt.
  Passes after(int done, int burn_in, int columns, RandomKey key) const {
    const int full = std::clamp(burn_in / 4, 2, 25);
    Passes passes;
    if (is_sparse()) {
      passes = {done < full ? Pass::kPlain : Pass::kSparse,
                done >= full && done % swap_interval == 0 && columns == 1,
                done < std::max(burn_in, full)};
    }
    if (joint_interval > 0 && done % joint_interval == joint_interval - 1) {
      // The direction is drawn from the seed alone, so that all chains share it.
      RandomStream random({key.seed, 0}, 0, done, Purpose::kDirection, 0);
      passes.sweep = random.uniform() < 0.5 ? Pass::kForward : Pass::kBackward;
    }
    return passes;
  }
};

}  // namespace cubreed
