#include "core/search/evolution.h"

#include <algorithm>
#include <climits>
#include <cmath>
#include <numeric>

#include "core/base/stopwatch.h"

namespace cubreed {
namespace {

/// Adding in another order can change a fitness by this fraction, which is not an improvement.
constexpr double kRounding = 1e-12;

bool exceeds(double fitness, double mark) {
  return fitness > mark && (!std::isfinite(mark) || fitness - mark > kRounding * std::abs(mark));
}

}  // namespace

Evolution evolve(const std::function<SearchPopulation&()>& make, const EvolutionPlan& plan,
                 Team& team, const std::function<void(double)>& progress) {
  constexpr double kReportSeconds = 0.05;
  const Stopwatch stopwatch;
  SearchPopulation& population = make();
  Evolution result;
  double incumbent = -HUGE_VAL;
  double reported = 0;
  for (int generation = 0, improved = 0;; ++generation) {
    const std::vector<double> fitness = population.fitness();
    const double best = *std::max_element(fitness.begin(), fitness.end());
    const double seconds = stopwatch.seconds();
    result.best.push_back(best);
    const auto add = [&](double mean, double one) {
      return mean + one / static_cast<double>(fitness.size());
    };
    result.mean.push_back(std::accumulate(fitness.begin(), fitness.end(), 0.0, add));
    result.seconds.push_back(seconds);
    if (exceeds(best, incumbent)) {
      incumbent = best;
      improved = generation;
    }
    if (generation - improved >= plan.stall) result.stopped = "stall";
    if (seconds >= plan.seconds) result.stopped = "seconds";
    if (generation >= plan.generations || generation == INT_MAX) result.stopped = "generations";
    if (!exceeds(plan.target, best)) result.stopped = "target";
    if (!result.stopped.empty()) return result;
    team.poll();
    if (seconds > reported + kReportSeconds) {
      reported = seconds;
      progress(std::max({generation / plan.generations, seconds / plan.seconds,
                         generation / (improved + plan.stall)}));
    }
    population.breed(generation);
    if ((generation + 1) % plan.migration == 0) population.migrate();
  }
}

}  // namespace cubreed
