#pragma once

#include <cstdint>

#include "core/genotypes/panel.h"
#include "core/search/quadratic_problem.h"
#include "core/search/selection.h"

// Each island of the genetic algorithm is run by a thread group: one CPU thread, or a block of GPU
// threads that all run the same code with the same random numbers. A back end's ThreadGroup has
// these methods:
//   leads()                is true for exactly one of its threads;
//   sync()                 is a barrier, after which each thread sees what the others wrote;
//   distribute(count, f)   calls f(i) for every i below count, each i always on the same thread;
//   each(count, f)         does the same, and then calls sync();
//   sum(count, f)          gives every thread the sum of f(i), added in a fixed order;
//   best_of_partitions(f)  gives every thread the best Choice of f(number, partition).
//
// The items are split into kPartitions partitions, each of which proposes one move. The GPU
// searches them at once, with a warp for each, and the CPU in turn. The argument `partition` has
// two methods:
//   best(first, last, stride, f)             returns the best Choice of f(i);
//   best_screened(first, last, may_beat, f)  does the same, but may skip any i for which
//                                            may_beat(i, best score so far) is false.
namespace cubreed {

constexpr int kPartitions = 16;

/// A scored move of uses from item `out` to item `in`. When a single item is switched on or off,
/// the other is kNone.
struct Choice {
  static constexpr int kNone = -1;
  enum Rank : int { kNothing, kAllowed, kNewIncumbent };

  double score = 0;
  int rank = kNothing;
  int out = kNone;
  int in = kNone;

  /// Ties are broken by item, so that the best move does not depend on the order of comparisons.
  CUBREED_SHARED bool beats(const Choice& other) const {
    if (rank != other.rank) return rank > other.rank;
    if (score != other.score) return score > other.score;
    return out != other.out ? out < other.out : in < other.in;
  }
};

/// A problem and its population, as pointers into a back end's memory.
struct QuadraticState {
  BreedingPlan plan;
  QuadraticGoal goal;
  int items = 0;
  int groups = 0;
  int caps = 0;
  int patience = 0;         // Local search stops after this many iterations without improvement.
  int most_iterations = 0;  // It also stops after this many in all. Zero turns it off.
  Matrix q;
  const double* diagonal = nullptr;
  const double* merit = nullptr;
  const ItemGroup* group = nullptr;
  const int* least = nullptr;
  const int* most = nullptr;
  const int* start = nullptr;
  const int* cap = nullptr;
  const int* capped = nullptr;

  // These have an entry for each member, followed by one for each island's emigrant.
  PerChain<int> uses;
  double* fitness = nullptr;
  std::uint64_t* hash = nullptr;

  // These have an array for each island.
  PerChain<int> current;
  PerChain<int> best;
  PerChain<double> qx;          // Q times the current uses.
  PerChain<int> enters_from;    // The iteration from which each item may gain uses again.
  PerChain<int> leaves_from;    // The iteration from which it may lose them again.
  PerChain<int> used;           // The number of items in use in each group.
  PerChain<int> load;           // The uses that count in each cap.
  PerChain<Index> destination;  // Where the leading thread tells the others to store a member.

  /// Returns how many uses a move from `out` to `in` transfers, or zero if it would break a bound
  /// or a cap. That is normally one. But if the group `is_full`, with as many items in use as it
  /// may have, an unused item can enter only by taking all of another's uses.
  CUBREED_SHARED int amount(const int* x, const int* loads, int out, int in, bool is_full) const {
    const int amount = is_full && x[in] == 0 ? x[out] : 1;
    for (int k = 0; k < caps; ++k) {
      if (((capped[in] & ~capped[out]) >> k & 1) != 0 && loads[k] + amount > cap[k]) return 0;
    }
    return in != out && x[out] - amount >= least[out] && x[in] + amount <= most[in] ? amount : 0;
  }

  CUBREED_SHARED void add_to_loads(int* loads, int item, int count) const {
    for (int k = 0; k < caps; ++k) loads[k] += (capped[item] >> k & 1) * count;
  }
};

}  // namespace cubreed
