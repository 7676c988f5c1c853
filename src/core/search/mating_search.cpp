#include "core/search/mating_search.h"

#include <algorithm>
#include <cmath>

#include "core/search/host_population.h"

namespace cubreed {
namespace {

/// The figures of a list of matings, or the change in them.
struct Standing {
  double merit = 0;
  double quadratic = 0;
  int breaches = 0;  // Of any rule but the limit.

  Standing operator+(const Standing& other) const {
    return {merit + other.merit, quadratic + other.quadratic, breaches + other.breaches};
  }
};

/// A rough change has no breaches, which cost the most to find. Its merit is NaN for a banned pair.
enum class Detail { kRough, kFull };

/// A list of matings that keeps its standing as it changes. A slot holds one parent of one mating.
class MatingList {
 public:
  MatingList(const MatingProblem& problem, const Genes& genes)
      : problem_(problem),
        rules_(problem.uses),
        parent_(genes.begin(), genes.end()),
        uses_(rules_.q.rows),
        pull_(rules_.q.rows),
        mates_(rules_.q.rows) {
    for (Index i = 0; i < rules_.q.rows; ++i) diagonal_.push_back(rules_.q(i, i));
    for (int slot = 0; slot < slots(); ++slot) enter(slot, 1);
    for (int slot = 0; slot < slots(); slot += 2) {
      now_ = now_ + join(parent_[slot], parent_[slot + 1], 1);
      link(slot, 1);
    }
    for (int i = 0; i < rules_.q.rows; ++i)
      now_ = now_ + Standing{0, uses_[i] * pull_[i], outside(i, uses_[i])};
    now_.breaches += surplus_sires(0);
  }

  int slots() const { return static_cast<int>(parent_.size()); }
  int parent(int slot) const { return parent_[slot]; }
  const Standing& standing() const { return now_; }
  ItemGroup group(int slot) const { return rules_.groups[slot % rules_.groups.size()]; }

  /// Whether giving the slot to another could only do harm.
  bool is_settled(int slot) const {
    return now_.breaches == 0 && rules_.least[parent_[slot]] == rules_.most[parent_[slot]];
  }

  /// With the matings in order, so that equal lists are equal.
  Genes genes() const {
    std::vector<std::pair<int, int>> pairs;
    for (int slot = 0; slot < slots(); slot += 2)
      pairs.emplace_back(std::minmax(parent_[slot], parent_[slot + 1]));
    std::sort(pairs.begin(), pairs.end());
    Genes genes;
    for (const auto& [first, second] : pairs)
      genes.insert(genes.end(), {1.0 * first, 1.0 * second});
    return genes;
  }

  /// The change if another parent took the slot.
  Standing replacing(int slot, int in, Detail detail = Detail::kFull) const {
    return remating(slot, in, detail) + reusing(parent_[slot], in, detail);
  }

  /// The change if two new parents took the slot and its mate's. Its breaches are a guide only.
  Standing recasting(int slot, int in, int mate, Detail detail) const {
    const Matrix& q = rules_.q;
    const int out = parent_[slot];
    const int old_mate = parent_[slot ^ 1];
    const double between = q(in, mate) - q(in, old_mate) - q(mate, out) + q(out, old_mate);
    return join(out, old_mate, -1, detail) + join(in, mate, 1, detail) + reusing(out, in, detail) +
           reusing(old_mate, mate, detail) + Standing{0, 2 * between, 0};
  }

  double value(int slot) const { return problem_.value(parent_[slot], parent_[slot ^ 1]); }

  /// The change if two matings, with no parent in common on either side, traded a parent. Its
  /// breaches can be one off where both pairs, or both new pairs, are the same.
  Standing trading(int slot, int other, Detail detail) const {
    return remating(slot, parent_[other], detail) + remating(other, parent_[slot], detail);
  }

  void replace(int slot, int in) {
    now_ = now_ + replacing(slot, in);
    link(slot, -1);
    enter(slot, -1);
    parent_[slot] = in;
    enter(slot, 1);
    link(slot, 1);
  }

 private:
  bool is_sire(int i) const { return i < rules_.groups[0].last; }
  int surplus_sires(int more) const {
    return std::max(0, sires_ + more - rules_.groups[0].most_used);
  }
  int outside(int i, int uses) const {
    return std::max({0, uses - rules_.most[i], rules_.least[i] - uses});
  }

  /// What moving one use does, apart from the pairs.
  Standing reusing(int out, int in, Detail detail) const {
    const double quadratic =
        2 * (pull_[in] - pull_[out]) + diagonal_[in] + diagonal_[out] - 2 * rules_.q(in, out);
    if (detail == Detail::kRough) return {0, quadratic, 0};
    const int sires = is_sire(in) ? (uses_[in] == 0) - (uses_[out] == 1) : 0;
    const int breaches = outside(in, uses_[in] + 1) - outside(in, uses_[in]) +
                         outside(out, uses_[out] - 1) - outside(out, uses_[out]) +
                         surplus_sires(sires) - surplus_sires(0);
    return {0, quadratic, breaches};
  }

  /// What adding (`sign` 1) or removing (-1) one mating of a pair does.
  Standing join(int a, int b, int sign, Detail detail = Detail::kFull) const {
    const double value = problem_.value(a, b);
    if (detail == Detail::kRough) return {sign * value, 0, 0};
    if (std::isnan(value)) return {0, 0, sign};
    if (problem_.repeats) return {sign * value, 0, 0};
    if (mates_[a].size() > mates_[b].size()) std::swap(a, b);
    return {sign * value, 0,
            std::count(mates_[a].begin(), mates_[a].end(), b) > (sign < 0 ? 1 : 0) ? sign : 0};
  }

  Standing remating(int slot, int in, Detail detail) const {
    return join(parent_[slot], parent_[slot ^ 1], -1, detail) +
           join(in, parent_[slot ^ 1], 1, detail);
  }

  void enter(int slot, int sign) {
    const int i = parent_[slot];
    sires_ -= is_sire(i) && uses_[i] > 0;
    uses_[i] += sign;
    sires_ += is_sire(i) && uses_[i] > 0;
    if (rules_.goal.limit == HUGE_VAL) return;  // Then x'Qx has no price.
    const double* column = &rules_.q(0, i);
    for (Index k = 0; k < rules_.q.rows; ++k) pull_[k] += sign * column[k];
  }

  /// A parent that is mated to itself is listed once.
  void link(int slot, int sign) {
    const int pair[2] = {parent_[slot], parent_[slot ^ 1]};
    for (int side = 0; side < (pair[0] == pair[1] ? 1 : 2); ++side) {
      std::vector<int>& mates = mates_[pair[side]];
      if (sign > 0) mates.push_back(pair[1 - side]);
      if (sign < 0) mates.erase(std::find(mates.begin(), mates.end(), pair[1 - side]));
    }
  }

  const MatingProblem& problem_;
  const QuadraticProblem& rules_;
  std::vector<int> parent_;
  std::vector<int> uses_;
  std::vector<double> pull_;
  std::vector<double> diagonal_;
  std::vector<std::vector<int>> mates_;
  int sires_ = 0;
  Standing now_;
};

/// Tabu search. Mending a breach comes before any merit; the limit has a price, as in
/// QuadraticSearch.
class MatingSearch {
 public:
  MatingSearch(const MatingProblem& problem, const Genes& genes, RandomStream& random)
      : goal_(problem.uses.goal),
        list_(problem, genes),
        random_(random),
        free_from_(list_.slots()),
        price_(goal_) {}

  double fitness(const Standing& standing) const {
    return standing.breaches > 0 ? goal_.floor - kBreach * standing.breaches
                                 : goal_.fitness(standing.merit, standing.quadratic);
  }

  double fitness() const { return fitness(list_.standing()); }

  /// `favourite` is each parent's most valuable mate.
  Genes improve(const std::vector<int>& favourite) {
    Genes best = list_.genes();
    record_ = fitness();
    const int patience = 20 + std::min(300, 2 * list_.slots());
    for (int last_record = 0; step_ - last_record < patience && step_ < 10 * patience; ++step_) {
      Move move = best_move();
      consider_new_pairs(favourite, move);
      make(move);
      price_.adjust(list_.standing().quadratic);
      if (fitness() <= record_ + kMargin) continue;
      record_ = fitness();
      last_record = step_;
      best = list_.genes();
    }
    return best;
  }

 private:
  static constexpr double kBreach = 1e3;
  static constexpr double kMargin = 1e-13;
  static constexpr int kSlotsAtOnce = 8;

  struct Move {
    double score = -HUGE_VAL;
    int slot = -1;
    int parent = -1;
    int other_slot = -1;  // For a trade, or a new pair.
    int other_parent = -1;
  };

  /// Where no rule is broken, a move's breaches can only lower its score.
  bool is_hopeless(const Standing& rough, bool is_tabu, const Move& best) const {
    const Standing reached = list_.standing() + rough;
    return reached.breaches == 0 &&
           (is_tabu || rough.merit - price_.value() * rough.quadratic <= best.score) &&
           fitness(reached) <= record_ + kMargin;
  }

  /// `change_in(detail)` gives what the move does.
  template <class Change>
  void consider(Move move, const Change& change_in, bool is_tabu, Move& best) const {
    if (is_hopeless(change_in(Detail::kRough), is_tabu, best)) return;
    const Standing change = change_in(Detail::kFull);
    const double reached = fitness(list_.standing() + change);
    if (reached > record_ + kMargin && reached > goal_.floor) {
      move.score = kBreach * kBreach + reached;
    } else if (!is_tabu) {
      move.score = change.merit - price_.value() * change.quadratic - kBreach * change.breaches;
    }
    if (move.score > best.score) best = move;
  }

  /// Among all the moves of a few slots.
  __attribute__((flatten)) Move best_move() {
    Move best;
    const auto first = static_cast<int>(random_.below(list_.slots()));
    for (int k = 0; k < std::min(kSlotsAtOnce, list_.slots()); ++k) {
      const int slot = (first + k) % list_.slots();
      const bool is_tabu = step_ < free_from_[slot];
      const ItemGroup group = list_.group(slot);
      for (int in = group.first; in < group.last && !list_.is_settled(slot); ++in) {
        const auto change = [&](Detail detail) { return list_.replacing(slot, in, detail); };
        if (in != list_.parent(slot)) consider({-HUGE_VAL, slot, in}, change, is_tabu, best);
      }
      for (int other = 0; other < list_.slots(); ++other) {
        const int in = list_.parent(other);
        if (other / 2 == slot / 2 || in < group.first || in >= group.last ||
            in == list_.parent(slot) || list_.parent(other ^ 1) == list_.parent(slot ^ 1))
          continue;
        const auto change = [&](Detail detail) { return list_.trading(slot, other, detail); };
        consider({-HUGE_VAL, slot, in, other, list_.parent(slot)}, change,
                 is_tabu || step_ < free_from_[other], best);
      }
    }
    return best;
  }

  /// In place of the poorest of a few matings: a good pair need not share a parent with any in use.
  __attribute__((flatten)) void consider_new_pairs(const std::vector<int>& favourite, Move& best) {
    auto slot = static_cast<int>(random_.below(list_.slots()));
    for (int k = 1; k < kSlotsAtOnce; ++k) {
      const auto rival = static_cast<int>(random_.below(list_.slots()));
      if (list_.value(rival) < list_.value(slot)) slot = rival;
    }
    const auto is_old = [&](int i) {
      return i == list_.parent(slot) || i == list_.parent(slot ^ 1);
    };
    const ItemGroup group = list_.group(slot);
    for (int in = group.first; in < group.last && !list_.is_settled(slot); ++in) {
      const int mate = favourite[in];
      if (mate < 0 || is_old(in) || is_old(mate)) continue;
      const auto change = [&](Detail detail) { return list_.recasting(slot, in, mate, detail); };
      consider({-HUGE_VAL, slot, in, slot ^ 1, mate}, change, step_ < free_from_[slot], best);
    }
  }

  void make(const Move& move) {
    if (move.slot < 0) return;
    const int free_from =
        step_ + 2 + static_cast<int>(random_.below(std::min(8, 1 + list_.slots() / 3)));
    if (move.other_slot >= 0) {
      list_.replace(move.other_slot, move.other_parent);
      free_from_[move.other_slot] = free_from;
    }
    list_.replace(move.slot, move.parent);
    free_from_[move.slot] = free_from;
  }

  const QuadraticGoal& goal_;
  MatingList list_;
  RandomStream& random_;
  std::vector<int> free_from_;  // By slot: the step from which it may change again.
  LimitPrice price_;
  double record_ = 0;
  int step_ = 0;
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

  /// One child for each island.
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
  /// Lists are in order, so one parent's start and the other's end mostly have different sires.
  Genes make_child(Range island, RandomStream& random) const {
    Genes child = parent(island, random);
    const Genes& mate = parent(island, random);
    const auto slots = static_cast<Index>(child.size());
    const Index cut = random.uniform() < plan_.crossover ? 2 * random.below(slots / 2 + 1) : slots;
    std::copy(mate.begin() + cut, mate.end(), child.begin() + cut);
    const Index changes =
        random.uniform() < plan_.mutation ? 1 + random.below(std::min<Index>(slots, 16)) : 0;
    for (Index k = 0; k < changes; ++k) {
      const Index slot = random.below(slots);
      const ItemGroup group = problem_.uses.groups[slot % problem_.uses.groups.size()];
      child[slot] = static_cast<double>(group.first + random.below(group.last - group.first));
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
