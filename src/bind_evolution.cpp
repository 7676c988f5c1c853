#include <vector>

#include "bindings.h"
#include "core/custom_population.h"
#include "core/mating_search.h"
#include "core/pairing.h"
#include "core/relaxation.h"

using cubreed::Doubles;
using cubreed::Integers;
using cubreed::Population;
using cubreed::Team;
using Rcpp::as;
using Rcpp::List;
using Rcpp::Named;

namespace {

using Maker = std::function<std::unique_ptr<Population>(const cubreed::BreedingPlan&, Team&)>;

/// `plan` is from stop_rules(), breeding_rules() and lay_out() in R/evolve.R, with a seed.
List run(const Maker& make, const List& plan, const cubreed::Job& job) {
  const cubreed::BreedingPlan breeding{cubreed::random_key(as<int>(plan["seed"]), "evolution"),
                                       as<int>(plan["population_size"]),
                                       as<int>(plan["islands"]),
                                       as<int>(plan["tournament"]),
                                       as<double>(plan["crossover"]),
                                       as<double>(plan["mutation"])};
  const cubreed::EvolutionPlan limits{as<double>(plan["target"]), as<double>(plan["generations"]),
                                      as<double>(plan["seconds"]), as<double>(plan["stall"]),
                                      as<int>(plan["migration"])};
  Doubles fitness;
  Doubles solutions;
  const cubreed::Evolution history = cubreed::with_team(job.threads, [&](Team& team) {
    std::unique_ptr<Population> population;
    const auto found = [&]() -> Population& { return *(population = make(breeding, team)); };
    cubreed::Evolution evolution = cubreed::evolve(found, limits, team, job.progress);
    fitness = population->fitness();
    solutions = population->solutions();
    return evolution;
  });
  return List::create(Named("fitness") = fitness, Named("solutions") = solutions,
                      Named("stopped") = history.stopped, Named("best") = history.best,
                      Named("mean") = history.mean, Named("seconds") = history.seconds);
}

/// From search_space() in R/problems.R.
cubreed::QuadraticProblem to_problem(const List& from) {
  cubreed::QuadraticProblem problem{cubreed::matrix_view(from["q"]),
                                    as<Doubles>(from["merit"]),
                                    {as<double>(from["weight"]), as<double>(from["limit"]),
                                     as<double>(from["price"]), as<double>(from["floor"])},
                                    {},
                                    as<Integers>(from["least"]),
                                    as<Integers>(from["most"]),
                                    as<Integers>(from["start"]),
                                    as<bool>(from["scramble"]),
                                    as<bool>(from["local_search"])};
  const auto sizes = as<Integers>(from["group_sizes"]);
  const auto most_used = as<Integers>(from["most_used"]);
  for (int k = 0, first = 0; k < static_cast<int>(sizes.size()); first += sizes[k++]) {
    problem.groups.push_back({first, first + sizes[k], most_used[k]});
  }
  return problem;
}

}  // namespace

// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_evolve_quadratic(const Rcpp::List& space, const Rcpp::List& plan,
                                const Rcpp::List& settings) {
  const cubreed::Job job(settings);
  const cubreed::QuadraticProblem problem = to_problem(space);
  return run([&](const cubreed::BreedingPlan& breeding,
                 Team& team) { return job.backend->quadratic_population(problem, breeding, team); },
             plan, job);
}

// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_evolve_custom(const Rcpp::List& space, const Rcpp::Function& score,
                             const Rcpp::List& plan, const Rcpp::List& settings) {
  const cubreed::CustomProblem problem{
      static_cast<cubreed::CustomProblem::Type>(as<int>(space["code"])),
      as<int>(space["n"]),
      as<int>(space["length"]),
      as<Doubles>(space["lower"]),
      as<Doubles>(space["upper"]),
      [&](const Doubles& solutions) { return as<Doubles>(score(solutions)); }};
  return run([&](const cubreed::BreedingPlan& breeding,
                 Team&) { return cubreed::custom_population(problem, breeding); },
             plan, cubreed::Job(settings));
}

// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_relax(const Rcpp::List& space, double slack) {
  const cubreed::QuadraticProblem problem = to_problem(space);
  const cubreed::Relaxation found =
      cubreed::with_team(1, [&](Team& team) { return cubreed::relax(problem, slack, team); });
  return List::create(Named("uses") = found.uses, Named("surplus") = found.surplus,
                      Named("price") = found.price, Named("bound") = found.bound,
                      Named("lowest") = found.lowest);
}

// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_evolve_matings(const Rcpp::List& space, const Rcpp::List& plan,
                              const Rcpp::List& settings) {
  const cubreed::MatingProblem problem{to_problem(space), cubreed::matrix_view(space["value"]),
                                       as<bool>(space["repeats"]), as<Integers>(space["matings"])};
  return run([&](const cubreed::BreedingPlan& breeding,
                 Team& team) { return cubreed::mating_population(problem, breeding, team); },
             plan, cubreed::Job(settings));
}

// [[Rcpp::export(rng = false)]]
std::vector<int> cpp_pair_up(const Rcpp::NumericMatrix& cost, const std::vector<int>& sire_uses,
                             const std::vector<int>& dam_uses, int most_each) {
  const cubreed::Matrix cells = cubreed::matrix_view(cost);
  return cubreed::with_team(
      1, [&](Team& team) { return cubreed::pair_up(cells, sire_uses, dam_uses, most_each, team); });
}
