#pragma once

#include <cmath>

#include "core/base/random.h"

// Selection and replacement in a steady-state genetic algorithm, in which each child replaces one
// member. They apply to any kind of solution, on either back end.
namespace cubreed {

struct BreedingPlan {
  RandomKey key;
  int members = 0;
  int islands = 1;
  int tournament = 2;    // How many members compete to be a parent; zero means roulette.
  double crossover = 1;  // The chance that a child has two parents.
  double mutation = 1;   // The chance that it is then changed at random.

  CUBREED_SHARED Range island(int which) const {
    return {Index{members} * which / islands, Index{members} * (which + 1) / islands};
  }

  CUBREED_SHARED RandomStream stream(Purpose purpose, int generation, Index index) const {
    return {key, 0, generation, purpose, index};
  }
};

CUBREED_SHARED inline Index best_member(const double* fitness, Range island) {
  Index best = island.first;
  for (Index k = island.first; k < island.last; ++k) best = fitness[k] > fitness[best] ? k : best;
  return best;
}

CUBREED_SHARED inline Index worst_member(const double* fitness, Range island) {
  Index worst = island.first;
  for (Index k = island.first; k < island.last; ++k)
    worst = fitness[k] <= fitness[worst] ? k : worst;
  return worst;
}

/// Roulette selection: a member's chance of being chosen grows linearly with its lead over the
/// worst member of finite fitness, which keeps a small chance. If all are equally fit, all have the
/// same chance.
CUBREED_SHARED inline Index spin_roulette(const double* fitness, Range island,
                                          RandomStream& random) {
  const double top = fitness[best_member(fitness, island)];
  double bottom = top;
  for (Index k = island.first; k < island.last; ++k) {
    if (fitness[k] > -HUGE_VAL && fitness[k] < bottom) bottom = fitness[k];
  }
  const auto weight = [&](Index k) {
    if (fitness[k] == top) return 1.0 + 1.0 / static_cast<double>(island.size());
    if (fitness[k] < bottom) return 0.0;
    return (fitness[k] / 2 - bottom / 2) / (top / 2 - bottom / 2) +
           1.0 / static_cast<double>(island.size());
  };
  double total = 0;
  for (Index k = island.first; k < island.last; ++k) total += weight(k);
  double left = total * random.uniform();
  Index chosen = island.first;
  while (chosen + 1 < island.last && (left -= weight(chosen)) >= 0) ++chosen;
  return chosen;
}

CUBREED_SHARED inline Index select_parent(const BreedingPlan& plan, const double* fitness,
                                          Range island, RandomStream& random) {
  if (plan.tournament == 0) return spin_roulette(fitness, island, random);
  Index winner = island.first + random.below(island.size());
  for (int round = 1; round < plan.tournament; ++round) {
    const Index rival = island.first + random.below(island.size());
    if (fitness[rival] > fitness[winner]) winner = rival;
  }
  return winner;
}

/// Returns the member that a newcomer replaces, which is the island's worst. Returns -1 if that
/// member is fitter than the newcomer, or if `is_copy_of(member)` is true for any member.
template <class IsCopy>
CUBREED_SHARED Index replaced_member(const double* fitness, Range island, double newcomer,
                                     const IsCopy& is_copy_of) {
  const Index worst = worst_member(fitness, island);
  if (newcomer < fitness[worst]) return -1;
  for (Index k = island.first; k < island.last; ++k) {
    if (is_copy_of(k)) return -1;
  }
  return worst;
}

}  // namespace cubreed
