#include "core/bayes_driver.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>
#include <string>
#include <utility>

#include "core/eigen.h"
#include "core/errors.h"
#include "core/stopwatch.h"
#include "core/thinned_store.h"

namespace cubreed {
namespace {

constexpr int kRebuildInterval = 64;  // Iterations.
constexpr int kStoredDraws = 1000;
constexpr int kMostDrawsAtOnce = 16;

/// Pools the moments of `chains` chains of `draws` draws each.
PooledMoments pool(const std::vector<Moments>& moments, int chains, int draws) {
  const auto count = static_cast<Index>(moments.size()) / chains;
  Eigen::ArrayXXd mean(count, chains);
  Eigen::ArrayXXd squares(count, chains);
  for (Index at = 0; at < count * chains; ++at) {
    mean(at) = moments[at].mean;
    squares(at) = moments[at].squares;
  }
  const Eigen::ArrayXd grand = mean.rowwise().mean();
  const Eigen::ArrayXd variance =
      (squares + draws * (mean.colwise() - grand).square()).rowwise().sum() /
      (static_cast<double>(chains) * draws - 1);
  return {to_vector(grand), to_vector(variance)};
}

void summarise(ChainTallies tallies, const ChainPlan& plan, BayesResult& result) {
  result.effect = pool(tallies.effect, plan.chains, plan.kept());
  result.value = pool(tallies.value, plan.chains, plan.kept());
  result.location = pool(tallies.location, plan.chains, plan.kept());
  const auto markers = static_cast<Index>(result.effect.mean.size());
  const Eigen::Map<Eigen::ArrayXXi> included(tallies.included.data(), markers, plan.chains);
  const Eigen::ArrayXd inclusion = included.cast<double>().rowwise().mean() / plan.kept();
  result.inclusion.assign(inclusion.data(), inclusion.data() + markers);
}

/// Waits for the engine, and checks that its chains are still sound.
void synchronise(BayesEngine& engine, int iteration) {
  for (const double parameter : engine.parameters()) {
    if (std::isfinite(parameter)) continue;
    throw NumericalError("A variance stopped being finite by iteration " +
                         std::to_string(iteration) + ".");
  }
}

/// Says when to wait for the engine: about every 50 ms of its work, so that a GPU has a queue to
/// work on, and an interrupt never finds a long one.
class Pacer {
 public:
  bool is_due() { return ++queued_ >= batch_; }

  void waited() {
    constexpr double kSeconds = 0.05;
    const double fitting = queued_ * kSeconds / std::max(stopwatch_.lap(), 1e-6);
    batch_ = static_cast<int>(std::clamp(fitting, 1.0, 2.0 * batch_));
    queued_ = 0;
  }

 private:
  Stopwatch stopwatch_;
  int batch_ = 1;
  int queued_ = 0;
};

/// Collects the traces and the stored draws on the host.
class Recorder {
 public:
  Recorder(BayesEngine& engine, const BayesModel& model, const ChainPlan& plan)
      : engine_(engine),
        panel_(model.panel),
        chains_(plan.chains),
        traced_(static_cast<Index>(model.traced_slots.size())),
        values_(kStoredDraws, plan.kept()),
        effects_(std::max(1, kStoredDraws / plan.chains), plan.kept()) {}

  void keep() {
    engine_.keep(++kept_);
    effects_.offer(kept_, [this] { return compressed_effects(); });
    if (kept_ % kRecentDraws == 0) fetch_traces();
  }

  const Traces& traces() {
    fetch_traces();
    traces_.values = joined(values_.draws());
    return traces_;
  }

  std::vector<StoredDraw> take_draws() { return joined(std::move(effects_.draws())); }

 private:
  template <class T>
  static std::vector<T> joined(std::vector<std::vector<T>> parts) {
    std::vector<T> whole;
    for (std::vector<T>& part : parts)
      std::move(part.begin(), part.end(), std::back_inserter(whole));
    return whole;
  }

  std::vector<StoredDraw> compressed_effects() {
    const std::vector<float> effects = engine_.effects();
    std::vector<StoredDraw> draws(chains_);
    for (int chain = 0; chain < chains_; ++chain) {
      draws[chain] =
          compress_draw(&effects[chain * panel_.padded_markers()], panel_.genotypes.markers);
    }
    return draws;
  }

  void fetch_traces() {
    const std::vector<double> recent = engine_.recent_traces();
    const Index width = static_cast<Index>(recent.size()) / chains_ / kRecentDraws;
    for (; fetched_ < kept_; ++fetched_) {
      std::vector<double> values;
      for (Index chain = 0; chain < chains_; ++chain) {
        const double* row = &recent[(chain * kRecentDraws + fetched_ % kRecentDraws) * width];
        traces_.parameters.insert(traces_.parameters.end(), row, row + width - traced_);
        values.insert(values.end(), row + width - traced_, row + width);
      }
      values_.offer(fetched_ + 1, [&] { return values; });
    }
  }

  BayesEngine& engine_;
  const PanelSource& panel_;
  int chains_;
  Index traced_;
  int kept_ = 0;
  int fetched_ = 0;
  Traces traces_;
  ThinnedStore<std::vector<double>> values_;
  ThinnedStore<std::vector<StoredDraw>> effects_;
};

}  // namespace

BayesResult run_chains(const Backend& backend, const BayesModel& model, ChainPlan plan, Team& team,
                       const ChainMonitor& monitor) {
  BayesResult result;
  Stopwatch stopwatch;
  const std::unique_ptr<BayesEngine> engine = backend.bayes_engine(model, plan.chains, team);
  synchronise(*engine, 0);
  result.timing.setup = stopwatch.lap();
  Recorder recorder(*engine, model, plan);
  Pacer pacer;
  for (int done = 0; done < plan.iterations;) {
    engine->iterate();
    if (++done % kRebuildInterval == 0) engine->rebuild_values();
    if (done > plan.burn_in && (done - plan.burn_in) % plan.thin == 0) recorder.keep();
    if (pacer.is_due() || done == plan.burn_in || done == plan.iterations) {
      synchronise(*engine, done);
      pacer.waited();
      team.poll();
      monitor.progress(done);
    }
    if (done == plan.burn_in) result.timing.burn_in = stopwatch.lap();
    if (done == plan.iterations) {
      result.timing.sampling += stopwatch.lap();
      plan.iterations = std::max(done, monitor.review(recorder.traces()));
      stopwatch.lap();
    }
  }
  summarise(engine->tallies(), plan, result);
  result.draws = recorder.take_draws();
  return result;
}

std::vector<double> value_variances(const Backend& backend, const GenotypeView& genotypes,
                                    const std::vector<double>& marker_mean,
                                    const std::vector<StoredDrawView>& stored, Team& team) {
  PanelSource source{genotypes, std::vector<int>(genotypes.individuals)};
  std::iota(source.rows.begin(), source.rows.end(), 0);
  // Draws are scored in equal batches, as though they came from that many chains.
  const auto draws = static_cast<int>(stored.size());
  int chains = std::min(draws, kMostDrawsAtOnce);
  while (draws % chains != 0) --chains;
  const auto engine = backend.value_engine(source, marker_mean, chains, team);
  for (int batch = 0; batch < draws / chains; ++batch) {
    std::vector<float> effects(chains * source.padded_markers());
    for (int chain = 0; chain < chains; ++chain) {
      float* into = &effects[chain * source.padded_markers()];
      if (!stored[batch * chains + chain].expand(genotypes.markers, into)) {
        throw NumericalError("The fit's stored draws do not match its markers.");
      }
    }
    engine->add(effects, batch + 1);
    team.poll();
  }
  return pool(engine->moments(), chains, draws / chains).variance;
}

}  // namespace cubreed
