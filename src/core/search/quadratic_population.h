#pragma once

#include <algorithm>
#include <vector>

#include "core/search/evolution.h"
#include "core/search/quadratic_breeding.h"
#include "core/search/quadratic_search.h"

// The genetic algorithm on a quadratic problem, written once for both back ends. Each step is run
// for every island at once, as step(island, crew).
namespace cubreed {

/// What the steps do to one island.
template <class Crew>
struct Island {
  const QuadraticState& s;
  int which;
  const Crew& crew;

  CUBREED_SHARED Range members() const { return s.plan.island(which); }
  CUBREED_SHARED int* current() const { return s.current[which]; }

  CUBREED_SHARED void load(const int* uses) const {
    crew.each(s.items, [&](int i) { current()[i] = uses[i]; });
  }

  /// Has the leader alone run `change(breeder)` on the current uses.
  template <class Change>
  CUBREED_SHARED void vary(RandomStream random, const Change& change) const {
    if (crew.leads()) {
      Breeder breeder(s, current(), random);
      change(breeder);
      for (int g = 0; g < s.groups; ++g) s.used[which][g] = breeder.count_used(s.group[g]);
    }
    crew.sync();
  }

  /// The current uses become member `place`, or else the one that they would replace.
  CUBREED_SHARED void settle(double fitness, Index place = -1) const {
    if (crew.leads()) {
      std::uint64_t hash = 14695981039346656037U;
      for (int i = 0; i < s.items; ++i)
        hash = (hash ^ static_cast<unsigned>(current()[i])) * 1099511628211U;
      if (place < 0)
        place = replaced_member(s.fitness, members(), fitness,
                                [&](Index k) { return s.hash[k] == hash; });
      if (place >= 0) {
        s.fitness[place] = fitness;
        s.hash[place] = hash;
      }
      *s.notice[which] = place;
    }
    crew.sync();
    const auto member = static_cast<int>(*s.notice[which]);
    if (member >= 0) crew.each(s.items, [&](int i) { s.uses[member][i] = current()[i]; });
  }
};

/// Makes each island's member number `turn`.
struct FoundMembers {
  QuadraticState s;
  int turn;
  bool scramble;

  template <class Crew>
  CUBREED_SHARED void operator()(int which, const Crew& crew) const {
    const Island<Crew> island{s, which, crew};
    const Index member = island.members().first + turn;
    if (member >= island.members().last) return;
    island.load(s.start);
    island.vary(s.plan.stream(Purpose::kFirstMembers, 0, member), [&](Breeder& breeder) {
      if (scramble || member > 0) breeder.mutate(scramble ? 4 : 0.02);
    });
    island.settle(QuadraticSearch<Crew>(s, which, crew).evaluate(), member);
  }
};

/// One child for each island. With local search, the first generations improve the founders.
struct BreedChild {
  QuadraticState s;
  int generation;

  template <class Crew>
  CUBREED_SHARED void operator()(int which, const Crew& crew) const {
    const Island<Crew> island{s, which, crew};
    const Range members = island.members();
    const bool is_founder = s.most_steps > 0 && generation < members.size();
    RandomStream random = s.plan.stream(Purpose::kBreeding, generation, which);
    const Index parent =
        is_founder ? members.first + generation : select_parent(s.plan, s.fitness, members, random);
    const Index mate = select_parent(s.plan, s.fitness, members, random);
    const bool crosses = !is_founder && random.uniform() < s.plan.crossover;
    const bool mutates = !is_founder && random.uniform() < s.plan.mutation;
    // Local search undoes small changes, so it needs some large ones.
    const double share = s.most_steps > 0 ? 0.5 * pow(0.04, random.uniform()) : 0;
    island.load(s.uses[static_cast<int>(parent)]);
    island.vary(random, [&](Breeder& breeder) {
      if (crosses) breeder.cross(s.uses[static_cast<int>(mate)]);
      if (mutates) breeder.mutate(share);
    });
    const double fitness = QuadraticSearch<Crew>(s, which, crew)
                               .improve(s.plan.stream(Purpose::kSearch, generation, which));
    island.settle(fitness, is_founder ? parent : -1);
  }
};

/// Migration has two steps, so that no island reads what another is writing.
struct Migrate {
  QuadraticState s;
  bool arriving;

  template <class Crew>
  CUBREED_SHARED void operator()(int which, const Crew& crew) const {
    const Island<Crew> island{s, which, crew};
    const int before = (which + s.plan.islands - 1) % s.plan.islands;
    const Index from =
        arriving ? s.plan.members + before : best_member(s.fitness, island.members());
    island.load(s.uses[static_cast<int>(from)]);
    island.settle(s.fitness[from], arriving ? -1 : s.plan.members + which);
  }
};

/// `Parts::Crews::run(executor, islands, step)` runs a step.
template <class Parts>
class QuadraticPopulation final : public SearchPopulation {
 public:
  template <class Device>
  QuadraticPopulation(const Device& device, const QuadraticProblem& problem,
                      const BreedingPlan& plan, Team& team)
      : algebra_(device, team) {
    upload(problem, plan);
    allocate();
    for (int turn = 0; turn < ceil_div(plan.members, plan.islands); ++turn) {
      run(FoundMembers{s_, turn, problem.scramble});
      algebra_.executor().wait();
    }
  }

  void breed(int generation) override { run(BreedChild{s_, generation}); }

  void migrate() override {
    run(Migrate{s_, false});
    run(Migrate{s_, true});
  }

  std::vector<double> fitness() override {
    return algebra_.executor().download(s_.fitness, s_.plan.members);
  }

  std::vector<double> solutions() override {
    const std::vector<int> uses =
        algebra_.executor().download(s_.uses.data, s_.plan.members * s_.uses.stride);
    return {uses.begin(), uses.end()};
  }

 private:
  template <class Step>
  void run(const Step& step) {
    Parts::Crews::run(algebra_.executor(), s_.plan.islands, step);
  }

  void upload(const QuadraticProblem& problem, const BreedingPlan& plan) {
    // A child takes no more than this many moves' scores, so that an interrupt never waits long.
    constexpr Index kMostScores = 100'000'000;
    auto& executor = algebra_.executor();
    s_.plan = plan;
    s_.goal = problem.goal;
    s_.items = static_cast<int>(problem.q.rows);
    s_.groups = static_cast<int>(problem.groups.size());
    s_.patience = s_.groups == 0 ? std::min(2000, 2 * s_.items + 20) : std::min(300, s_.items + 20);
    s_.most_steps = problem.local_search
                        ? static_cast<int>(ceil_div(
                              kMostScores, Index{s_.items} * (s_.groups == 0 ? 2 : kSquads)))
                        : 0;
    std::vector<double> diagonal(s_.items);
    for (int i = 0; i < s_.items; ++i) diagonal[i] = problem.q(i, i);
    s_.q = algebra_.adopt(problem.q);
    s_.diagonal = executor.upload(diagonal);
    s_.merit = executor.upload(problem.merit);
    s_.group = executor.upload(problem.groups);
    s_.least = executor.upload(problem.least);
    s_.most = executor.upload(problem.most);
    s_.start = executor.upload(problem.start);
  }

  void allocate() {
    auto& executor = algebra_.executor();
    const int islands = s_.plan.islands;
    const int places = s_.plan.members + islands;
    const Index room = round_up(s_.items, 16);  // Keeps islands on cache lines of their own.
    s_.uses = executor.template allocate<int>(places, s_.items);
    s_.fitness = executor.template allocate<double>(1, places).data;
    s_.hash = executor.template allocate<std::uint64_t>(1, places).data;
    for (PerChain<int>* array : {&s_.current, &s_.best, &s_.enters_from, &s_.leaves_from}) {
      *array = executor.template allocate<int>(islands, room);
    }
    s_.pull = executor.template allocate<double>(islands, room);
    s_.used = executor.template allocate<int>(islands, kSquads);
    s_.notice = executor.template allocate<Index>(islands, 1);
  }

  typename Parts::Algebra algebra_;
  QuadraticState s_;
};

}  // namespace cubreed
