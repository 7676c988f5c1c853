#include "core/search/mating_annealing.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/base/stopwatch.h"
#include "core/search/mating_list.h"

// Simulated annealing (Kirkpatrick, Gelatt and Vecchi 1983) on a list of matings. A move costs the
// same however long the list is, so it suits lists that are too long for the tabu search. It can
// also move all of a sire's matings in a herd at once, which a limit on the herd's sires needs.
namespace cubreed {
namespace {

/// The sires that each herd uses, and how often.
class HerdSires {
 public:
  struct Use {
    int sire;
    int matings;
  };

  explicit HerdSires(const HerdLimits& limits) : limits_(limits), uses_(limits.most_sires.size()) {}

  bool is_limited() const { return !uses_.empty(); }
  int herd(int dam) const { return limits_.herd[dam]; }
  int most(int dam) const { return limits_.most_sires[herd(dam)]; }
  const std::vector<Use>& of(int dam) const { return uses_[herd(dam)]; }
  bool is_over(int dam) const {
    return is_limited() && static_cast<int>(of(dam).size()) > most(dam);
  }

  /// Whether the dam's herd could give one mating of the sire `out` to the sire `in`.
  bool has_room(int dam, int out, int in) const {
    const auto makes_room = [=](Use use) {
      return use.sire == in || (use.sire == out && use.matings == 1);
    };
    return !is_limited() || static_cast<int>(of(dam).size()) < most(dam) ||
           std::any_of(of(dam).begin(), of(dam).end(), makes_room);
  }

  void count(int sire, int dam, int sign) {
    if (!is_limited()) return;
    std::vector<Use>& uses = uses_[herd(dam)];
    const auto own = std::find_if(uses.begin(), uses.end(), [=](Use u) { return u.sire == sire; });
    if (own == uses.end()) return uses.push_back({sire, 1});
    if ((own->matings += sign) == 0) uses.erase(own);
  }

 private:
  const HerdLimits& limits_;
  std::vector<std::vector<Use>> uses_;
};

HerdSires count_sires(const HerdLimits& limits, const std::vector<int>& parents) {
  HerdSires herds(limits);
  for (std::size_t at = 0; at < parents.size(); at += 2)
    herds.count(parents[at], parents[at + 1], 1);
  return herds;
}

/// Each herd keeps the sires that it uses most, and these take the other sires' matings in turn.
std::vector<int> within_limits(const HerdLimits& limits, std::vector<int> parents) {
  const HerdSires herds = count_sires(limits, parents);
  for (std::size_t at = 0; at < parents.size(); at += 2) {
    if (!herds.is_over(parents[at + 1])) continue;
    std::vector<HerdSires::Use> kept = herds.of(parents[at + 1]);
    std::stable_sort(kept.begin(), kept.end(),
                     [](auto a, auto b) { return a.matings > b.matings; });
    kept.resize(herds.most(parents[at + 1]));
    const auto is_own = [&](HerdSires::Use use) { return use.sire == parents[at]; };
    if (std::none_of(kept.begin(), kept.end(), is_own))
      parents[at] = kept[at / 2 % kept.size()].sire;
  }
  return parents;
}

constexpr int kFavourites = 16;

/// Each parent's most valuable mates, end to end.
std::vector<int> favourite_mates(const MatingProblem& problem, Team& team) {
  const Matrix& value = problem.value;
  std::vector<int> favourites(value.rows * kFavourites);
  team.for_each(value.rows, [&](Index i) {
    const auto& groups = problem.uses.groups;
    const ItemGroup mates = i < groups.front().last ? groups.back() : groups.front();
    std::vector<int> order(mates.last - mates.first);
    std::iota(order.begin(), order.end(), mates.first);
    const auto worth = [&](int k) {
      return std::pair(std::isnan(value(k, i)) ? 1 : -value(k, i), k);
    };
    const auto count = std::min<Index>(kFavourites, static_cast<Index>(order.size()));
    std::partial_sort(order.begin(), order.begin() + count, order.end(),
                      [&](int a, int b) { return worth(a) < worth(b); });
    for (int k = 0; k < kFavourites; ++k) favourites[i * kFavourites + k] = order[k % count];
  });
  return favourites;
}

/// The weights of a list's energy, in units of the range of one mating's value.
struct Climate {
  double temperature = 0;
  double violation = 0;
  double price = 0;
  double limit = HUGE_VAL;  // Passing it counts as a violation.
};

class Annealer {
 public:
  Annealer(const MatingProblem& problem, const HerdLimits& limits, const std::vector<int>& start,
           const std::vector<int>& favourites)
      : goal_(problem.uses.goal),
        list_(problem, Genes(start.begin(), start.end())),
        herds_(count_sires(limits, start)),
        favourites_(favourites),
        best_(start) {
    for (int k = 0; k < kChances; ++k) exponentials_[k] = -std::log((k + 0.5) / kChances);
    remember();
  }

  double quadratic() const { return list_.totals().quadratic; }
  Annealed result() const {
    const bool has_best = best_merit_ > -HUGE_VAL;
    return {has_best ? best_ : list_.parents(), has_best};
  }

  void run(const Climate& climate, Index moves, RandomStream random) {
    climate_ = climate;
    for (Index k = 0; k < moves; ++k) {
      const RandomStream::Words drawn = random.words();
      allowed_ = climate.temperature * exponentials_[drawn.d % kChances];
      const int position = pick(drawn.a, list_.positions());
      if (herds_.is_limited() && drawn.c % 4 == 0) {
        move_within_herd(position & ~1, drawn.b, drawn.c / 4);
      } else if (drawn.c % 4 == 1 && !list_.is_fixed(position)) {
        const int in = any_parent(position, drawn.b);
        replace_pair(position, in, favourite(in, drawn.c));
      } else {
        move_parent(position, drawn.b, drawn.c / 4);
      }
    }
  }

 private:
  static constexpr int kChances = 4096;

  struct Change {
    int position;
    int parent;
  };

  static int pick(std::uint32_t bits, std::size_t count) {
    return static_cast<int>(std::uint64_t{bits} * count >> 32);
  }

  /// A position at which the same group stands as at this one.
  int like(int position, std::uint32_t bits) const {
    const int other = pick(bits, list_.positions());
    return list_.has_two_groups() ? (other & ~1) | (position & 1) : other;
  }

  int any_parent(int position, std::uint32_t bits) const {
    const ItemGroup group = list_.group(position);
    return group.first + pick(bits, group.last - group.first);
  }

  /// The rank follows the square of a uniform number, so the best are the likeliest.
  int favourite(int parent, std::uint32_t bits) const {
    const int rank = pick(static_cast<std::uint32_t>(pick(bits, bits / 2)) * 2, kFavourites);
    return favourites_[parent * kFavourites + rank];
  }

  bool has_room(int sire_position, int in) const {
    return herds_.has_room(list_.parent(sire_position + 1), list_.parent(sire_position), in);
  }

  /// The newcomer is a favourite of the mate, one that is in use, or anyone. It either replaces the
  /// parent, or changes places with it.
  void move_parent(int position, std::uint32_t which, std::uint32_t kind) {
    const bool swaps = (kind & 1) != 0 || list_.is_fixed(position);
    const unsigned source = kind >> 1 & 3;
    const int in = source == 0   ? favourite(list_.parent(position ^ 1), which)
                   : source == 1 ? any_parent(position, which)
                                 : list_.parent(like(position, which));
    if (in == list_.parent(position)) return;
    if (!swaps) return replace(position, in);
    const std::vector<int>& places = list_.positions_of(in);
    if (places.empty()) return;
    const int other = places[pick(kind << 2, places.size())];
    if (other / 2 == position / 2 || list_.parent(other ^ 1) == list_.parent(position ^ 1)) return;
    const int own = position & ~1;
    const int theirs = other & ~1;
    if (!has_room(own, list_.parent(theirs)) || !has_room(theirs, list_.parent(own))) return;
    if (is_hopeless([&](Detail detail) { return list_.swapping(position, other, detail); })) return;
    changes_ = {{position, in}, {other, list_.parent(position)}};
    attempt();
  }

  /// A dam of a herd that has no room for her mate takes one of the herd's sires.
  void replace(int position, int in) {
    const int mate = list_.parent(position ^ 1);
    if (position % 2 == 0 && !has_room(position, in)) return;
    if (position % 2 == 1 && !herds_.has_room(in, -1, mate)) {
      return replace_pair(position, in, herds_.of(in)[++turn_ % herds_.of(in).size()].sire);
    }
    if (is_hopeless([&](Detail detail) { return list_.replacing(position, in, detail); })) return;
    changes_ = {{position, in}};
    attempt();
  }

  void replace_pair(int position, int in, int mate) {
    if (is_hopeless(
            [&](Detail detail) { return list_.replacing_pair(position, in, mate, detail); }))
      return;
    changes_ = {{position, in}, {position ^ 1, mate}};
    attempt();
  }

  /// Gives all of a sire's matings in a herd to another, and perhaps the same the other way round.
  void move_within_herd(int position, std::uint32_t which, std::uint32_t kind) {
    const int other = like(position, which);
    const int out = list_.parent(position);
    const int in = kind % 4 == 0 ? any_parent(position, which) : list_.parent(other);
    if (in == out) return;
    changes_.clear();
    hand_over(position, in);
    const auto given = static_cast<int>(changes_.size());
    if (kind % 4 > 1) hand_over(other, out);
    const int net = 2 * given - static_cast<int>(changes_.size());
    const auto change_in = [&](Detail detail) {
      Totals sum = net > 0   ? list_.moving_use(out, in, detail, net)
                   : net < 0 ? list_.moving_use(in, out, detail, -net)
                             : Totals{};
      for (const Change change : changes_)
        sum = sum + list_.changing_mate(change.position, change.parent, detail);
      return sum;
    };
    if (!is_hopeless(change_in)) attempt();
  }

  void hand_over(int position, int in) {
    const int herd = herds_.herd(list_.parent(position + 1));
    for (const int own : list_.positions_of(list_.parent(position))) {
      if (herds_.herd(list_.parent(own + 1)) == herd) changes_.push_back({own, in});
    }
  }

  double energy(const Totals& totals) const {
    const int violations = totals.violations + (totals.quadratic > climate_.limit ? 1 : 0);
    return (climate_.price * totals.quadratic - totals.merit) * list_.positions() / 2 +
           climate_.violation * violations;
  }

  template <class ChangeIn>
  bool is_hopeless(const ChangeIn& change_in) const {
    const Totals& now = list_.totals();
    const auto fails = [&](Detail detail) {
      return !(energy(now + change_in(detail)) - energy(now) <= allowed_);
    };
    return (now.violations == 0 && fails(Detail::kRough)) || fails(Detail::kFull);
  }

  /// Leaves in `change` the parent that it put out.
  void apply(Change& change) {
    const int first = change.position & ~1;
    herds_.count(list_.parent(first), list_.parent(first + 1), -1);
    const int out = list_.parent(change.position);
    if (out != change.parent) list_.replace(change.position, change.parent);
    change.parent = out;
    herds_.count(list_.parent(first), list_.parent(first + 1), 1);
  }

  void attempt() {
    const double before = energy(list_.totals());
    for (Change& change : changes_) apply(change);
    const auto is_over = [&](Change change) {
      return herds_.is_over(list_.parent(change.position | 1));
    };
    if (energy(list_.totals()) - before > allowed_ ||
        std::any_of(changes_.begin(), changes_.end(), is_over)) {
      std::for_each(changes_.rbegin(), changes_.rend(), [&](Change& change) { apply(change); });
    }
    list_.settle();
    remember();
  }

  void remember() {
    const Totals& totals = list_.totals();
    if (totals.violations > 0 || totals.quadratic > goal_.limit ||
        totals.merit <= best_merit_ + 1e-13) {
      return;
    }
    best_ = list_.parents();
    best_merit_ = totals.merit;
  }

  const QuadraticGoal& goal_;
  MatingList list_;
  HerdSires herds_;
  const std::vector<int>& favourites_;
  double exponentials_[kChances];
  Climate climate_;
  double allowed_ = 0;  // The rise in energy that the move in hand may make.
  std::vector<Change> changes_;
  std::size_t turn_ = 0;
  std::vector<int> best_;
  double best_merit_ = -HUGE_VAL;
};

constexpr int kStages = 4000;

/// What the coolings and the descent of one call share.
struct Run {
  const MatingProblem& problem;
  const HerdLimits& herds;
  const AnnealingPlan& plan;
  Team& team;
  Stopwatch stopwatch;
  std::vector<int> favourites;

  void stage(Annealer& annealer, const Climate& climate, int attempt, int number) const {
    annealer.run(climate, static_cast<Index>(plan.moves / kStages),
                 RandomStream(plan.key, 0, number, Purpose::kSearch, attempt));
    team.poll();
  }

  /// The temperature falls from that of the `first` climate, and the cost of a violation rises. The
  /// limit on x'Qx has only a price.
  Annealed cool(const Climate& first, int attempt) const {
    constexpr double kCoolest = 2.5e-4;
    Annealer annealer(problem, herds, within_limits(herds, problem.start), favourites);
    LimitPrice price(problem.uses.goal);
    for (int number = 0; number < kStages; ++number) {
      const double done = std::max(1.0 * number / kStages, stopwatch.seconds() / plan.seconds);
      if (done >= 1) break;
      const Climate climate{first.temperature * std::pow(kCoolest / first.temperature, done),
                            first.violation * std::pow(100 / first.violation, done), price.value()};
      stage(annealer, climate, attempt, number);
      price.adjust(annealer.quadratic());
    }
    return annealer.result();
  }

  /// Keeps the limit itself, and so uses up what room is left within it.
  Annealed descend(const std::vector<int>& start) const {
    Annealer annealer(problem, herds, start, favourites);
    for (int number = 0; number < kStages / 20 && stopwatch.seconds() < plan.seconds; ++number) {
      stage(annealer, {0, 1e6, 0, problem.uses.goal.limit}, 0, kStages + number);
    }
    return annealer.result();
  }
};

}  // namespace

// Herds leave few ways from one good list to another, so with them a rule may at first be broken
// for a gain. If that cannot be mended, it starts again so hot that the rules count for more than
// merit.
Annealed anneal_matings(const MatingProblem& problem, const HerdLimits& herds,
                        const AnnealingPlan& plan, Team& team) {
  const Run run{problem, herds, plan, team, {}, favourite_mates(problem, team)};
  const bool has_herds = !herds.herd.empty();
  Annealed cooled = run.cool({0.05, has_herds ? 0.2 : 2}, 0);
  for (int attempt = 1; attempt < 5 && has_herds && !cooled.keeps_rules; ++attempt) {
    cooled = run.cool({2.0 * attempt, 2.0 * attempt}, attempt);
  }
  return cooled.keeps_rules ? run.descend(cooled.parents) : cooled;
}

}  // namespace cubreed
