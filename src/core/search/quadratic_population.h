#pragma once

#include <algorithm>
#include <vector>

#include "core/search/evolution.h"
#include "core/search/quadratic_breeding.h"
#include "core/search/quadratic_search.h"

// The genetic algorithm for a QuadraticProblem, written once for both back ends. Each step runs on
// all the islands at once, as step(island, thread_group); quadratic_state.h describes thread
// groups.
namespace cubreed {

/// The operations that the steps perform on one island's working solution, its current uses.
template <class ThreadGroup>
struct Island {
  const QuadraticState& s;
  int which;
  const ThreadGroup& thread_group;

  CUBREED_SHARED Range members() const { return s.plan.island(which); }
  CUBREED_SHARED int* current() const { return s.current[which]; }

  CUBREED_SHARED void load(const int* uses) const {
    thread_group.each(s.items, [&](int i) { current()[i] = uses[i]; });
  }

  /// Runs `change(breeder)` on the current uses, on the leading thread only.
  template <class Change>
  CUBREED_SHARED void vary(RandomStream random, const Change& change) const {
    if (thread_group.leads()) {
      Breeder breeder(s, which, random);
      change(breeder);
      for (int g = 0; g < s.groups; ++g) s.used[which][g] = breeder.count_used(s.group[g]);
    }
    thread_group.sync();
  }

  /// Stores the current uses as member `place`. If that is -1, they replace the island's worst
  /// member, unless they are worse still or their hash shows them to be a copy of a member.
  CUBREED_SHARED void store(double fitness, Index place = -1) const {
    if (thread_group.leads()) {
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
      *s.destination[which] = place;
    }
    thread_group.sync();
    const auto member = static_cast<int>(*s.destination[which]);
    if (member >= 0) thread_group.each(s.items, [&](int i) { s.uses[member][i] = current()[i]; });
  }
};

/// Creates member number `turn` of each island, by mutating the problem's starting uses.
struct CreateMembers {
  QuadraticState s;
  int turn;
  bool scramble;

  template <class ThreadGroup>
  CUBREED_SHARED void operator()(int which, const ThreadGroup& thread_group) const {
    const Island<ThreadGroup> island{s, which, thread_group};
    const Index member = island.members().first + turn;
    if (member >= island.members().last) return;
    island.load(s.start);
    island.vary(s.plan.stream(Purpose::kFirstMembers, 0, member), [&](Breeder& breeder) {
      if (scramble || member > 0) breeder.mutate(scramble ? 4 : 0.02);
    });
    island.store(QuadraticSearch<ThreadGroup>(s, which, thread_group).evaluate(), member);
  }
};

/// Breeds one child on each island. With local search, the first generations instead improve the
/// initial members, one in each generation.
struct BreedChild {
  QuadraticState s;
  int generation;

  template <class ThreadGroup>
  CUBREED_SHARED void operator()(int which, const ThreadGroup& thread_group) const {
    const Island<ThreadGroup> island{s, which, thread_group};
    const Range members = island.members();
    const bool is_initial = s.most_iterations > 0 && generation < members.size();
    RandomStream random = s.plan.stream(Purpose::kBreeding, generation, which);
    const Index parent =
        is_initial ? members.first + generation : select_parent(s.plan, s.fitness, members, random);
    const Index mate = select_parent(s.plan, s.fitness, members, random);
    const bool crosses = !is_initial && random.uniform() < s.plan.crossover;
    const bool mutates = !is_initial && random.uniform() < s.plan.mutation;
    // Local search would undo a small mutation, so the fraction is log-uniform from 0.02 to 0.5.
    const double fraction = s.most_iterations > 0 ? 0.5 * pow(0.04, random.uniform()) : 0;
    island.load(s.uses[static_cast<int>(parent)]);
    island.vary(random, [&](Breeder& breeder) {
      if (crosses) breeder.cross(s.uses[static_cast<int>(mate)]);
      if (mutates) breeder.mutate(fraction);
    });
    const double fitness = QuadraticSearch<ThreadGroup>(s, which, thread_group)
                               .improve(s.plan.stream(Purpose::kSearch, generation, which));
    island.store(fitness, is_initial ? parent : -1);
  }
};

/// Migration runs twice, so that no island reads what another is writing. First each island copies
/// its best member to its emigrant's place, and then each admits the previous island's emigrant.
struct Migrate {
  QuadraticState s;
  bool arriving;

  template <class ThreadGroup>
  CUBREED_SHARED void operator()(int which, const ThreadGroup& thread_group) const {
    const Island<ThreadGroup> island{s, which, thread_group};
    const int before = (which + s.plan.islands - 1) % s.plan.islands;
    const Index from =
        arriving ? s.plan.members + before : best_member(s.fitness, island.members());
    island.load(s.uses[static_cast<int>(from)]);
    island.store(s.fitness[from], arriving ? -1 : s.plan.members + which);
  }
};

/// A back end supplies its Algebra, and a ThreadGroup whose static run(executor, islands, step)
/// runs a step on every island.
template <class BackendAlgebra, class ThreadGroup>
class QuadraticPopulation final : public SearchPopulation {
 public:
  template <class Device>
  QuadraticPopulation(const Device& device, const QuadraticProblem& problem,
                      const BreedingPlan& plan, Team& team)
      : algebra_(device, team) {
    upload(problem, plan);
    allocate();
    for (int turn = 0; turn < ceil_div(plan.members, plan.islands); ++turn) {
      run(CreateMembers{s_, turn, problem.scramble});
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
    ThreadGroup::run(algebra_.executor(), s_.plan.islands, step);
  }

  void upload(const QuadraticProblem& problem, const BreedingPlan& plan) {
    // A child's local search scores at most this many moves, so that an interrupt never waits long.
    constexpr Index kMostScores = 100'000'000;
    auto& executor = algebra_.executor();
    s_.plan = plan;
    s_.goal = problem.goal;
    s_.items = static_cast<int>(problem.q.rows);
    s_.groups = static_cast<int>(problem.groups.size());
    s_.patience = s_.groups == 0 ? std::min(2000, 2 * s_.items + 20) : std::min(300, s_.items + 20);
    s_.most_iterations =
        problem.local_search
            ? static_cast<int>(
                  ceil_div(kMostScores, Index{s_.items} * (s_.groups == 0 ? 2 : kPartitions)))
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
    s_.caps = static_cast<int>(problem.caps.size());
    s_.cap = executor.upload(problem.caps);
    s_.capped = executor.upload(problem.capped);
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
    s_.qx = executor.template allocate<double>(islands, room);
    s_.used = executor.template allocate<int>(islands, kPartitions);
    s_.load = executor.template allocate<int>(islands, round_up(kMostCaps, 16));
    s_.destination = executor.template allocate<Index>(islands, 1);
  }

  BackendAlgebra algebra_;
  QuadraticState s_;
};

}  // namespace cubreed
