#include <algorithm>
#include <functional>
#include <numeric>
#include <vector>

#include "bindings.h"
#include "core/search/branching.h"
#include "core/search/custom_population.h"
#include "core/search/mating_annealing.h"
#include "core/search/pairing.h"
#include "core/search/quadratic_state.h"
#include "core/search/relaxation.h"

using cubreed::Doubles;
using cubreed::Index;
using cubreed::Input;
using cubreed::Integers;
using cubreed::SearchPopulation;
using cubreed::Team;
using Rcpp::List;
using Rcpp::Named;

namespace {

using Maker = std::function<std::unique_ptr<SearchPopulation>(const cubreed::BreedingPlan&, Team&)>;

/// Runs a search. `given` joins the lists from stop_rules(), breeding_rules() and size_population()
/// in R/mate_evolve.R, and a seed.
List run(const Maker& make, SEXP given, const cubreed::Job& job) {
  const Input plan(given, "settings");
  const int members = plan["population_size"].integer(2);
  const cubreed::BreedingPlan breeding{
      cubreed::random_key(plan["seed"].integer(-INT_MAX), "evolution"),
      members,
      plan["islands"].integer(1, members / 2),
      plan["tournament"].integer(0),
      plan["crossover"].number(),
      plan["mutation"].number()};
  const cubreed::EvolutionPlan limits{plan["target"].number(), plan["generations"].number(),
                                      plan["seconds"].number(), plan["stall"].number(),
                                      plan["migration"].integer(1)};
  Doubles fitness;
  Doubles solutions;
  const cubreed::Evolution history = cubreed::with_team(job.threads, [&](Team& team) {
    std::unique_ptr<SearchPopulation> population;
    const auto found = [&]() -> SearchPopulation& { return *(population = make(breeding, team)); };
    cubreed::Evolution evolution = cubreed::evolve(found, limits, team, job.progress);
    fitness = population->fitness();
    solutions = population->solutions();
    return evolution;
  });
  return List::create(Named("fitness") = fitness, Named("solutions") = solutions,
                      Named("stopped") = history.stopped, Named("best") = history.best,
                      Named("mean") = history.mean, Named("seconds") = history.seconds);
}

Index total(const Integers& counts) {
  return std::accumulate(counts.begin(), counts.end(), Index{0});
}

std::vector<cubreed::ItemGroup> to_groups(const Input& from, Index items) {
  const Integers sizes = from["group_sizes"].integers(0, items);
  const Integers most_used = from["most_used"].integers(0);
  from["group_sizes"].require(
      sizes.empty() || (total(sizes) == items && sizes.size() <= cubreed::kPartitions),
      "does not fit the items");
  from["most_used"].require(most_used.size() >= sizes.size(), "is too short");
  std::vector<cubreed::ItemGroup> groups;
  for (int k = 0, first = 0; k < static_cast<int>(sizes.size()); first += sizes[k++]) {
    groups.push_back({first, first + sizes[k], most_used[k]});
  }
  return groups;
}

/// Reads the list that search_space() in R/mate_problems.R makes.
cubreed::QuadraticProblem to_problem(const Input& from) {
  const cubreed::Matrix q = from["q"].square();
  from["caps"].require(from["caps"].size() <= cubreed::kMostCaps, "is too long");
  const Integers most = from["most"].sized(q.rows).integers(0);
  const Integers start = from["start"].sized(q.rows).integers(0);
  from["start"].require(std::equal(start.begin(), start.end(), most.begin(), std::less_equal{}),
                        "is above the most uses");
  return {q,
          from["merit"].sized(q.rows).finite(),
          {from["weight"].number(), from["limit"].number(), from["price"].number(),
           from["floor"].number()},
          to_groups(from, q.rows),
          from["least"].sized(q.rows).integers(0),
          most,
          start,
          from["scramble"].flag(),
          from["local_search"].flag(),
          from["caps"].integers(0),
          from["capped"].sized(q.rows).integers(0)};
}

/// Reads the list that custom_problem() in R/mate_problems.R makes.
cubreed::CustomProblem to_custom_problem(const Input& from, const Rcpp::Function& score) {
  using Type = cubreed::CustomProblem::Type;
  const auto type = static_cast<Type>(from["code"].integer(0, static_cast<int>(Type::kReal)));
  const int items = from["n"].integer(1);
  const int length = from["length"].integer(type == Type::kSubset ? 1 : items, items);
  return {type,
          items,
          length,
          from["lower"].sized(items).finite(),
          from["upper"].sized(items).finite(),
          [&score, length](const Doubles& solutions) {
            const Rcpp::RObject scores = score(solutions);
            const Index count = static_cast<Index>(solutions.size()) / length;
            return Input(scores, "fitness").sized(count).numbers();
          }};
}

/// Reads the list that mating_space() in R/mate_choose_mates.R makes.
cubreed::MatingProblem to_mating_problem(const Input& from) {
  const Index parents = from["q"].square().rows;
  const Input matings = from["matings"].filled();
  const Index groups = from["group_sizes"].size();
  from["group_sizes"].require(groups == 1 || groups == 2, "does not have one or two groups");
  matings.require(matings.size() % 2 == 0, "is not in pairs");
  return {to_problem(from), from["value"].sized(parents * parents).square(), from["repeats"].flag(),
          matings.indices(parents)};
}

}  // namespace

// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_evolve_quadratic(SEXP space, SEXP plan, SEXP settings) {
  const cubreed::Job job(settings);
  const cubreed::QuadraticProblem problem = to_problem({space, "problem"});
  return run([&](const cubreed::BreedingPlan& breeding,
                 Team& team) { return job.backend->quadratic_population(problem, breeding, team); },
             plan, job);
}

// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_evolve_custom(SEXP space, const Rcpp::Function& score, SEXP plan, SEXP settings) {
  const cubreed::CustomProblem problem = to_custom_problem({space, "problem"}, score);
  return run([&](const cubreed::BreedingPlan& breeding,
                 Team&) { return cubreed::custom_population(problem, breeding); },
             plan, cubreed::Job(settings));
}

// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_relax(SEXP space, double slack) {
  const cubreed::QuadraticProblem problem = to_problem({space, "problem"});
  const cubreed::Relaxation found =
      cubreed::with_team(1, [&](Team& team) { return cubreed::relax(problem, slack, team); });
  return List::create(Named("uses") = found.uses, Named("surplus") = found.surplus,
                      Named("price") = found.price, Named("bound") = found.bound,
                      Named("lowest") = found.lowest);
}

// `relaxed` has the `uses`, the `price` and the `cap_prices` of the continuous relaxation.
// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_branch(SEXP space, SEXP relaxed, SEXP settings) {
  const Input items(space, "problem");
  const cubreed::QuadraticProblem problem = to_problem(items);
  items["group_sizes"].filled();
  const Input from(relaxed, "relaxed");
  const Input given(settings, "settings");
  const cubreed::BranchingPlan plan{
      from["uses"].sized(problem.q.rows).finite(),
      from["price"].number(),
      from["cap_prices"].sized(static_cast<Index>(problem.caps.size())).finite(),
      given["slack"].number(),
      given["nodes"].number(),
      given["seconds"].number()};
  const cubreed::Branched found =
      cubreed::with_team(1, [&](Team& team) { return cubreed::branch(problem, plan, team); });
  return List::create(Named("uses") = found.uses, Named("bound") = found.bound,
                      Named("nodes") = found.nodes);
}

// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_anneal_matings(SEXP space, SEXP settings, int threads) {
  const Input from(space, "problem");
  const cubreed::MatingProblem problem = to_mating_problem(from);
  cubreed::HerdLimits herds;
  if (!from["herd"].is_null()) {
    from["group_sizes"].sized(2);
    herds = {from["herd"].sized(problem.value.rows).indices(from["herd_sires"].size()),
             from["herd_sires"].integers(1)};
  }
  const Input given(settings, "settings");
  const cubreed::AnnealingPlan plan{
      cubreed::random_key(given["seed"].integer(-INT_MAX), "annealing"), given["moves"].number(),
      given["seconds"].number()};
  const cubreed::Annealed found = cubreed::with_team(
      threads, [&](Team& team) { return cubreed::anneal_matings(problem, herds, plan, team); });
  return List::create(Named("parents") = found.parents, Named("keeps_rules") = found.keeps_rules);
}

// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_evolve_matings(SEXP space, SEXP plan, SEXP settings) {
  const cubreed::MatingProblem problem = to_mating_problem({space, "problem"});
  return run([&](const cubreed::BreedingPlan& breeding,
                 Team& team) { return cubreed::mating_population(problem, breeding, team); },
             plan, cubreed::Job(settings));
}

// [[Rcpp::export(rng = false)]]
std::vector<int> cpp_pair_up(SEXP cost, SEXP sire_uses, SEXP dam_uses, int most_each) {
  const cubreed::Matrix cells = cubreed::matrix_view(cost);
  const Integers sires = Input(sire_uses, "sire_uses").sized(cells.rows).integers(0);
  const Input given(dam_uses, "dam_uses");
  const Integers dams = given.sized(cells.columns).integers(0);
  given.require(total(dams) == total(sires), "does not have the sires' total");
  return cubreed::with_team(
      1, [&](Team& team) { return cubreed::pair_up(cells, sires, dams, most_each, team); });
}
