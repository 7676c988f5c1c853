#include "core/search/mating_search.h"

#include <algorithm>
#include <cmath>

#include "core/search/mating_list.h"

// A genetic algorithm with tabu search (Glover 1989) on lists of matings. With x the number of
// times that each parent is used, it solves
//   maximise sum over matings of value(a, b)    subject to x'Qx <= limit,
// and to the rules: each parent's bounds on x, the caps on sires and on carriers, and the pairs
// that may not mate or may not be repeated.
namespace cubreed {
namespace {

/// Tabu search on one list of matings. Removing a violation outweighs any merit. The limit on x'Qx
/// is enforced through a price that adapts, as in QuadraticSearch.
class MatingSearch {
 public:
  MatingSearch(const MatingProblem& problem, const Genes& genes, RandomStream& random)
      : goal_(problem.uses.goal),
        list_(problem, genes),
        random_(random),
        free_from_(list_.positions()),
        price_(goal_) {}

  double fitness(const Totals& totals) const {
    return totals.violations > 0 ? goal_.floor - kViolationPenalty * totals.violations
                                 : goal_.fitness(totals.merit, totals.quadratic);
  }

  double fitness() const { return fitness(list_.totals()); }

  /// Returns the best list found. `favourite` gives each parent's most valuable mate.
  Genes improve(const std::vector<int>& favourite) {
    Genes best = list_.genes();
    incumbent_ = fitness();
    const int patience = 20 + std::min(300, 2 * list_.positions());
    for (int last_improvement = 0;
         iteration_ - last_improvement < patience && iteration_ < 10 * patience; ++iteration_) {
      Move move = best_move();
      consider_new_pairs(favourite, move);
      make(move);
      price_.adjust(list_.totals().quadratic);
      if (fitness() <= incumbent_ + kMargin) continue;
      incumbent_ = fitness();
      last_improvement = iteration_;
      best = list_.genes();
    }
    return best;
  }

 private:
  static constexpr double kViolationPenalty = 1e3;
  static constexpr double kMargin = 1e-13;
  static constexpr int kPositionsAtOnce = 8;

  struct Move {
    double score = -HUGE_VAL;
    int position = -1;
    int parent = -1;
    int other_position = -1;  // Set if the move is a swap or a new pair.
    int other_parent = -1;
  };

  /// Returns whether a move can be rejected from its rough evaluation. While no rule is broken,
  /// counting the move's violations could only lower its score.
  bool is_hopeless(const Totals& rough, bool is_tabu, const Move& best) const {
    const Totals reached = list_.totals() + rough;
    return reached.violations == 0 &&
           (is_tabu || rough.merit - price_.value() * rough.quadratic <= best.score) &&
           fitness(reached) <= incumbent_ + kMargin;
  }

  /// Keeps the move in `best` if it scores higher. `change_in(detail)` evaluates it. A move that
  /// gives the best list so far outranks all others, even if it is tabu.
  template <class Change>
  void consider(Move move, const Change& change_in, bool is_tabu, Move& best) const {
    if (is_hopeless(change_in(Detail::kRough), is_tabu, best)) return;
    const Totals change = change_in(Detail::kFull);
    const double reached = fitness(list_.totals() + change);
    if (reached > incumbent_ + kMargin && reached > goal_.floor) {
      move.score = kViolationPenalty * kViolationPenalty + reached;
    } else if (!is_tabu) {
      move.score =
          change.merit - price_.value() * change.quadratic - kViolationPenalty * change.violations;
    }
    if (move.score > best.score) best = move;
  }

  /// Returns the best replacement or swap at a few consecutive positions, chosen at random.
  __attribute__((flatten)) Move best_move() {
    Move best;
    const auto first = static_cast<int>(random_.below(list_.positions()));
    for (int k = 0; k < std::min(kPositionsAtOnce, list_.positions()); ++k) {
      const int position = (first + k) % list_.positions();
      const bool is_tabu = iteration_ < free_from_[position];
      const ItemGroup group = list_.group(position);
      for (int in = group.first; in < group.last && !list_.is_fixed(position); ++in) {
        const auto change = [&](Detail detail) { return list_.replacing(position, in, detail); };
        if (in != list_.parent(position))
          consider({-HUGE_VAL, position, in}, change, is_tabu, best);
      }
      for (int other = 0; other < list_.positions(); ++other) {
        const int in = list_.parent(other);
        if (other / 2 == position / 2 || in < group.first || in >= group.last ||
            in == list_.parent(position) || list_.parent(other ^ 1) == list_.parent(position ^ 1))
          continue;
        const auto change = [&](Detail detail) { return list_.swapping(position, other, detail); };
        consider({-HUGE_VAL, position, in, other, list_.parent(position)}, change,
                 is_tabu || iteration_ < free_from_[other], best);
      }
    }
    return best;
  }

  /// Tries each parent with its favourite mate in place of the poorest of a few random matings.
  /// Replacing one parent at a time could miss a good pair of which neither parent is in use.
  __attribute__((flatten)) void consider_new_pairs(const std::vector<int>& favourite, Move& best) {
    auto position = static_cast<int>(random_.below(list_.positions()));
    for (int k = 1; k < kPositionsAtOnce; ++k) {
      const auto rival = static_cast<int>(random_.below(list_.positions()));
      if (list_.value(rival) < list_.value(position)) position = rival;
    }
    const auto is_old = [&](int i) {
      return i == list_.parent(position) || i == list_.parent(position ^ 1);
    };
    const ItemGroup group = list_.group(position);
    for (int in = group.first; in < group.last && !list_.is_fixed(position); ++in) {
      const int mate = favourite[in];
      if (mate < 0 || is_old(in) || is_old(mate)) continue;
      const auto change = [&](Detail detail) {
        return list_.replacing_pair(position, in, mate, detail);
      };
      consider({-HUGE_VAL, position, in, position ^ 1, mate}, change,
               iteration_ < free_from_[position], best);
    }
  }

  void make(const Move& move) {
    if (move.position < 0) return;
    const int free_from =
        iteration_ + 2 + static_cast<int>(random_.below(std::min(8, 1 + list_.positions() / 3)));
    if (move.other_position >= 0) {
      list_.replace(move.other_position, move.other_parent);
      free_from_[move.other_position] = free_from;
    }
    list_.replace(move.position, move.parent);
    list_.settle();
    free_from_[move.position] = free_from;
  }

  const QuadraticGoal& goal_;
  MatingList list_;
  RandomStream& random_;
  std::vector<int> free_from_;  // For each position, the iteration at which it stops being tabu.
  LimitPrice price_;
  double incumbent_ = 0;
  int iteration_ = 0;
};

class MatingPopulation final : public HostPopulation {
 public:
  MatingPopulation(const MatingProblem& problem, const BreedingPlan& plan, Team& team)
      : HostPopulation(plan), problem_(problem), team_(team) {
    for (Index i = 0; i < problem.value.columns; ++i) {
      double top = -HUGE_VAL;
      favourite_.push_back(-1);
      for (int mate = 0; mate < problem.value.rows; ++mate) {
        if (problem.value(mate, i) > top) top = problem.value(favourite_[i] = mate, i);
      }
    }
    const Genes start(problem.start.begin(), problem.start.end());
    RandomStream random = plan.stream(Purpose::kFirstMembers, 0, 0);
    members_.assign(plan.members, start);
    fitness_.assign(plan.members, MatingSearch(problem, start, random).fitness());
  }

  /// Breeds one child on each island.
  void breed(int generation) override {
    team_.for_each(plan_.islands, [&](Index which) {
      RandomStream random = plan_.stream(Purpose::kBreeding, generation, which);
      const Range island = plan_.island(static_cast<int>(which));
      const Genes child =
          MatingSearch(problem_, make_child(island, random), random).improve(favourite_);
      admit(child, MatingSearch(problem_, child, random).fitness(), island);
    });
  }

 private:
  /// One-point crossover, then mutation. The lists are sorted, so the start of one and the end of
  /// another mostly have different sires.
  Genes make_child(Range island, RandomStream& random) const {
    Genes child = parent(island, random);
    const Genes& mate = parent(island, random);
    const auto positions = static_cast<Index>(child.size());
    const Index cut =
        random.uniform() < plan_.crossover ? 2 * random.below(positions / 2 + 1) : positions;
    std::copy(mate.begin() + cut, mate.end(), child.begin() + cut);
    const Index changes =
        random.uniform() < plan_.mutation ? 1 + random.below(std::min<Index>(positions, 16)) : 0;
    for (Index k = 0; k < changes; ++k) {
      const Index position = random.below(positions);
      const ItemGroup group = problem_.uses.groups[position % problem_.uses.groups.size()];
      child[position] = static_cast<double>(group.first + random.below(group.last - group.first));
    }
    return child;
  }

  const MatingProblem& problem_;
  Team& team_;
  std::vector<int> favourite_;
};

}  // namespace

std::unique_ptr<SearchPopulation> mating_population(const MatingProblem& problem,
                                                    const BreedingPlan& plan, Team& team) {
  return std::make_unique<MatingPopulation>(problem, plan, team);
}

}  // namespace cubreed
