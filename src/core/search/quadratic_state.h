#pragma once

#include <cstdint>

#include "core/genotypes/panel.h"
#include "core/search/quadratic_problem.h"
#include "core/search/selection.h"

// An island is worked by a crew: one CPU thread, or a block of GPU threads that all run the same
// code with the same random numbers. A crew has
//   leads()                true for one of its threads;
//   sync()                 a barrier, after which all see what each has written;
//   share(count, f)        calls f(i) for every i below count, always on the same thread;
//   each(count, f)         does that, and then syncs;
//   sum(count, f)          gives all threads the sum of f(i), in a fixed order;
//   best_of_squads(f)      gives all threads the best Choice of f(number, squad), over kSquads.
// A squad's best(first, last, stride, f) gives the best Choice of f(i). Its
// best_screened(first, last, may_beat, f) may skip any i that cannot beat a score that it has.
namespace cubreed {

constexpr int kSquads = 16;

/// A move of uses from one item to another. For a flip, one of the two is kNone.
struct Choice {
  static constexpr int kNone = -1;
  enum Rank : int { kNothing, kAllowed, kRecord };

  double score = 0;
  int rank = kNothing;
  int out = kNone;
  int in = kNone;

  /// A total order, so that the best does not depend on the order of comparing.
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
  int patience = 0;    // Steps of local search without a record.
  int most_steps = 0;  // And in all.
  Matrix q;
  const double* diagonal = nullptr;
  const double* merit = nullptr;
  const ItemGroup* group = nullptr;
  const int* least = nullptr;
  const int* most = nullptr;
  const int* start = nullptr;

  // By member, and then for each island's emigrant.
  PerChain<int> uses;
  double* fitness = nullptr;
  std::uint64_t* hash = nullptr;

  // By island.
  PerChain<int> current;
  PerChain<int> best;
  PerChain<double> pull;      // Q times the current uses.
  PerChain<int> enters_from;  // The step from which an item may gain uses again.
  PerChain<int> leaves_from;
  PerChain<int> used;      // By group.
  PerChain<Index> notice;  // From the leader to its crew.

  /// How many uses a move takes, or zero if it breaks a rule. In a group that has all the items it
  /// may use, a new one can only take all of another's.
  CUBREED_SHARED int amount(const int* x, int out, int in, bool is_full) const {
    const int amount = is_full && x[in] == 0 ? x[out] : 1;
    return in != out && x[out] - amount >= least[out] && x[in] + amount <= most[in] ? amount : 0;
  }
};

}  // namespace cubreed
