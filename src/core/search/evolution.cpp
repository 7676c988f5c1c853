#include "core/search/evolution.h"

#include <algorithm>
#include <climits>
#include <cmath>
#include <numeric>

#include "core/base/stopwatch.h"

namespace cubreed {
namespace {

/// Sums in another order can differ by this share, and are no better for it.
constexpr double kRounding = 1e-12;

bool is_past(double fitness, double mark) {
  return fitness > mark && (!std::isfinite(mark) || fitness - mark > kRounding * std::abs(mark));
}

}  // namespace

Evolution evolve(const std::function<SearchPopulation&()>& make, const EvolutionPlan& plan,
                 Team& team, const std::function<void(double)>& progress) {
  constexpr double kReportSeconds = 0.05;
  const Stopwatch stopwatch;
  SearchPopulation& population = make();
  Evolution result;
  double record = -HUGE_VAL;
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
    if (is_past(best, record)) {
      record = best;
      improved = generation;
    }
    if (generation - improved >= plan.stall) result.stopped = "stall";
    if (seconds >= plan.seconds) result.stopped = "seconds";
    if (generation >= plan.generations || generation == INT_MAX) result.stopped = "generations";
    if (!is_past(plan.target, best)) result.stopped = "target";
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
