#include "core/bayes/driver.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>

#include "core/base/errors.h"
#include "core/base/stopwatch.h"
#include "core/bayes/terms/kinds.h"

namespace cubreed {
namespace {

constexpr int kRebuildInterval = 64;  // Iterations.

/// Waits for the engine, and checks that its chains are still sound.
void synchronise(BayesEngine& engine, int tasks, int iteration) {
  for (int task = 0; task < tasks; ++task) {
    for (const double parameter : engine.parameters(task)) {
      if (std::isfinite(parameter)) continue;
      throw NumericalError("A variance stopped being finite by iteration " +
                           std::to_string(iteration) + ".");
    }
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
  Recorder(BayesEngine& engine, const BayesBatch& batch, const ChainPlan& plan, Team& team)
      : engine_(engine),
        batch_(batch),
        plan_(plan),
        team_(team),
        tasks_(static_cast<int>(batch.tasks.size())),
        kept_(plan.kept_by(plan.done)),
        fetched_(kept_),
        sweeps_(swept_columns(batch.tasks.front().model, batch.swept)),
        columns_(stored_columns(sweeps_)),
        outputs_(tasks_) {}

  void keep() {
    engine_.keep(++kept_);
    has_unstored_ = kept_ % plan_.draw_stride == 0 && columns_ > 0;
    if (has_unstored_) engine_.snap_effects();
    if (kept_ % kRecentDraws == 0) fetch_traces();
  }

  /// It is apart from keep(), so that a GPU can be given its next iteration first.
  void store_draws() {
    if (!std::exchange(has_unstored_, false)) return;
    const float* effects = engine_.snapped_effects();
    std::vector<StoredDraw> draws(Index{batch_.all_chains()} * columns_);
    team_.for_each(static_cast<Index>(draws.size()), [&](Index k) {
      draws[k] = stored_draw(effects, k / columns_, static_cast<int>(k % columns_));
    });
    for (std::size_t k = 0; k < draws.size(); ++k) {
      outputs_[k / columns_ / batch_.chains].draws.push_back(std::move(draws[k]));
    }
  }

  std::vector<TaskOutput> finish() {
    store_draws();
    fetch_traces();
    for (int task = 0; task < tasks_; ++task) outputs_[task].chains = engine_.save(task);
    return std::move(outputs_);
  }

 private:
  StoredDraw stored_draw(const float* effects, Index chain, int column) const {
    const Index padded = batch_.panel.padded_markers();
    std::vector<float> total(batch_.panel.genotypes.markers);
    for (const SweptColumns& sweep : sweeps_) {
      const int own = column - sweep.first_stored;
      if (own >= 0 && own < sweep.count()) {
        const float* first = effects + (chain * sweep.count() + own) * padded;
        std::transform(total.begin(), total.end(), first, total.begin(), std::plus<>());
      }
      effects += padded * batch_.all_chains() * sweep.count();
    }
    return compress_draw(total.data(), batch_.panel.genotypes.markers);
  }

  void fetch_traces() {
    const auto traced = static_cast<Index>(batch_.traced.size());
    for (int task = 0; task < tasks_; ++task) {
      TaskOutput& output = outputs_[task];
      const std::vector<double> recent = engine_.recent_traces(task);
      const Index width = static_cast<Index>(recent.size()) / batch_.chains / kRecentDraws;
      for (int draw = fetched_; draw < kept_; ++draw) {
        for (Index chain = 0; chain < batch_.chains; ++chain) {
          const double* row = &recent[(chain * kRecentDraws + draw % kRecentDraws) * width];
          output.parameters.insert(output.parameters.end(), row, row + width - traced);
          if ((draw + 1) % plan_.trace_stride != 0) continue;
          output.values.insert(output.values.end(), row + width - traced, row + width);
        }
      }
    }
    fetched_ = kept_;
  }

  BayesEngine& engine_;
  const BayesBatch& batch_;
  ChainPlan plan_;
  Team& team_;
  int tasks_;
  int kept_;
  int fetched_;
  bool has_unstored_ = false;
  std::vector<SweptColumns> sweeps_;
  int columns_;  // Of a stored draw.
  std::vector<TaskOutput> outputs_;
};

}  // namespace

BayesResult run_chains(const Backend& backend, const BayesBatch& batch,
                       std::vector<SavedChains> saved, const ChainPlan& plan, Team& team,
                       const std::function<void(int)>& progress) {
  const auto tasks = static_cast<int>(batch.tasks.size());
  Timing timing;
  Stopwatch stopwatch;
  const std::unique_ptr<BayesEngine> engine = backend.bayes_engine(batch, team);
  if (plan.done > 0) engine->restore(saved, plan.done);
  saved.clear();
  synchronise(*engine, tasks, plan.done);
  timing.setup = stopwatch.lap();
  Recorder recorder(*engine, batch, plan, team);
  Pacer pacer;
  int done = plan.done;
  while (done < plan.iterations) {
    engine->iterate();
    recorder.store_draws();
    if (++done % kRebuildInterval == 0) engine->rebuild_values();
    if (plan.kept_by(done) > plan.kept_by(done - 1)) recorder.keep();
    if (!pacer.is_due() && done != plan.burn_in && done != plan.iterations) continue;
    synchronise(*engine, tasks, done);
    pacer.waited();
    team.poll();
    progress(done);
    (done <= plan.burn_in ? timing.burn_in : timing.sampling) += stopwatch.lap();
    if (timing.burn_in + timing.sampling >= plan.seconds) break;
  }
  return {done, recorder.finish(), timing};
}

}  // namespace cubreed
