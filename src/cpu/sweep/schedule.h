#pragma once

#include <vector>

#include "core/bayes/engines.h"

// Which thread does what in a sweep, and in what order the blocks come.
namespace cubreed::cpu {

/// One thread's work. The threads of a group all have the same chains, and each has its own strips.
struct Assignment {
  int group;
  int member;   // The thread's number within its group.
  int members;  // The size of the group, which is the same for all groups.
  int first_chain;
  int last_chain;  // One past the last.
  Range strips;
};

/// Divides a sweep among at most `threads`, so that the busiest has the least to do for a block.
/// The chains come in runs of `columns`, each of which is one Markov chain and stays together.
std::vector<Assignment> assign_threads(Index strips, int chains, int columns, int threads);

/// One block's turn in a sweep.
struct Visit {
  Pass pass;
  Index blocks;
  Index serial;  // The number of earlier visits, in this sweep and all those before it.

  /// The visit after a sweep's last comes round to its first block, so it is safe to prefetch.
  Index block() const {
    const Index position = serial % blocks;
    return pass == Pass::kBackward ? blocks - 1 - position : position;
  }

  Visit next() const { return {pass, blocks, serial + 1}; }
};

/// A value for each chain and each member of the group that has the chain.
template <class T>
class PerMember {
 public:
  PerMember(int chains, int members) : members_(members), values_(Index{chains} * members) {}

  T& at(int chain, int member) { return values_[Index{chain} * members_ + member]; }

 private:
  int members_;
  std::vector<T> values_;
};

}  // namespace cubreed::cpu
