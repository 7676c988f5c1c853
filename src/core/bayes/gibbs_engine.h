#pragma once

#include <algorithm>
#include <vector>

#include "core/bayes/bayes_state.h"
#include "core/bayes/bayes_steps.h"
#include "core/bayes/bayes_tally.h"
#include "core/bayes/engines.h"
#include "core/bayes/leap_steps.h"
#include "core/bayes/liability_steps.h"

namespace cubreed {

/// Makes a step that takes a Chain into one that takes its number.
template <class Step>
struct OverChains {
  const Chain* chains;
  Step step;

  CUBREED_SHARED void operator()(int chain, Index i) const {
    if (i < step.count(chains[chain])) step(chains[chain], i);
  }
  CUBREED_SHARED SumShape shape(int chain) const { return step.shape(chains[chain]); }
  CUBREED_SHARED Index length(int chain, Index segment) const {
    return step.length(chains[chain], segment);
  }
  CUBREED_SHARED double term(int chain, Index segment, Index i) const {
    return step.term(chains[chain], segment, i);
  }
  CUBREED_SHARED void finish(int chain, Index segment, double total) const {
    step.finish(chains[chain], segment, total);
  }
};

/// `Parts` are those of core/bayes/scoring_engine.h.
template <class Parts>
class GibbsEngine final : public BayesEngine {
 public:
  template <class Device>
  GibbsEngine(const Device& device, const BayesBatch& batch, Team& team)
      : chains_(batch.all_chains()),
        per_task_(batch.chains),
        leaps_(batch.leaps()),
        slots_(batch.panel.slots()),
        executor_(device, team),
        state_(executor_, batch),
        panel_(executor_, batch.panel, chains_),
        sweep_(executor_, panel_, state_.sweep(), state_.gram_owners()) {
    for (const Chain& task : state_.outlines()) most_terms_ = std::max(most_terms_, task.terms);
    each(StartChain{});
  }

  void restore(const std::vector<SavedChains>& tasks, int done) override {
    for (int task = 0; task < chains_ / per_task_; ++task) state_.restore(task, tasks[task]);
    state_.set_iteration(done);
    done_ = done;
    each(ApplyCoefficients{});
  }

  void iterate() override {
    const Pass pass = leaps_ ? pass_with_leaps(state_.outlines().front().key, done_) : Pass::kPlain;
    executor_.repeat(static_cast<int>(pass), [this, pass] {
      draw_liabilities();
      draw_locations();
      draw_loci(pass);
      sum(SumForParameters{});
      each(DrawParameters{});
      each(ApplyRescaling{});
    });
    ++done_;
  }

  void rebuild_values() override {
    panel_.score(state_.sweep().genetics, {0, state_.sweep().swept});
  }

  void keep(int draw) override {
    find_breeding_values();
    sum(MeasureGeneticVariances{});
    each(KeepDraw{draw});
  }

  std::vector<double> parameters(int task) override {
    const Chain& first = state_.outlines()[task];
    return executor_.download(first.parameter, Index{per_task_} * first.parameters);
  }

  void snap_effects() override {
    const PerChain<float> effect = state_.sweep().genetics.effect;
    executor_.snap(effect.data, chains_ * effect.stride);
  }

  const float* snapped_effects() override { return executor_.snapshot(); }

  std::vector<double> recent_traces(int task) override {
    const Chain& first = state_.outlines()[task];
    return executor_.download(first.tally.trace,
                              Index{per_task_} * kRecentDraws * first.trace_width());
  }

  SavedChains save(int task) override { return state_.save(task); }

 private:
  template <class Step>
  void each(const Step& step) {
    Index count = 0;
    for (const Chain& task : state_.outlines()) count = std::max(count, step.count(task));
    executor_.each(chains_, count, OverChains<Step>{state_.sweep().chains, step});
  }

  template <class Step>
  void sum(const Step& step) {
    SumShape largest{0, 0};
    for (const Chain& task : state_.outlines()) {
      const SumShape own = step.shape(task);
      largest = {std::max(largest.segments, own.segments),
                 std::max(largest.typical_length, own.typical_length)};
    }
    if (largest.segments == 0) return;
    executor_.sum(chains_, largest, OverChains<Step>{state_.sweep().chains, step});
  }

  void draw_liabilities() {
    each(ProposeThresholds{});
    sum(AcceptThresholds{0});
    sum(AcceptThresholds{1});
    each(DrawLiabilities{});
  }

  void draw_locations() {
    each(StoreWeightedResiduals{});
    sum(DrawCoefficients{});
    each(ApplyCoefficients{});
    for (int term = 0; term < most_terms_; ++term) {
      sum(DrawLevels{term});
      sum(DrawShift{term});
      each(ApplyShift{term});
    }
  }

  void draw_loci(Pass pass) {
    each(CollapseRecords{});
    if (pass == Pass::kPlain) return sweep_.run(pass);
    each(ProposeLeap{});
    sweep_.run(pass);
    sum(JudgeLeap{});
    each(UndoRefusedLeap{});
  }

  void find_breeding_values() {
    const SweepState& swept = state_.sweep();
    if (state_.outlines().front().has_dominance()) {
      each(FindSubstitutionEffects{});
      panel_.score(state_.substitution(), {0, slots_});
    } else if (slots_ > swept.swept) {
      panel_.score(swept.genetics, {swept.swept, slots_});
    }
  }

  int chains_;
  int per_task_;
  bool leaps_;
  int done_ = 0;
  int most_terms_ = 0;
  Index slots_;
  typename Parts::Executor executor_;
  BayesState<typename Parts::Executor> state_;
  typename Parts::Panel panel_;
  typename Parts::Sweep sweep_;
};

}  // namespace cubreed
