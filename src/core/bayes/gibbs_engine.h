#pragma once

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "core/bayes/batch_state.h"
#include "core/bayes/chain_steps.h"
#include "core/bayes/engines.h"
#include "core/bayes/term_steps.h"

// The Gibbs sampler. An iteration draws each term's effects given all else, and then each term's
// parameters given its effects.
namespace cubreed {

/// `Device` names what a back end supplies: see core/bayes/engines.h.
template <class Device>
class GibbsEngine final : public BayesEngine {
 public:
  template <class Handle>
  GibbsEngine(const Handle& device, const BayesBatch& batch, Team& team)
      : chains_(batch.all_chains()),
        per_task_(batch.chains),
        burn_in_(batch.burn_in),
        slots_(batch.panel.slots()),
        executor_(device, team),
        state_(executor_, batch) {
    int most_chains = 0;
    for (const SweptArrays& own : state_.sweeps()) {
      most_chains = std::max(most_chains, own.state.genetics.chains);
    }
    if (most_chains > 0) panel_.emplace(executor_, batch.panel, most_chains);
    make_sweeps();
    routes_.resize(sweeps_.size());
    passes_.resize(sweeps_.size());
    for (const RandomColumnsTerm* term : batch.tasks.front().model.all<RandomColumnsTerm>()) {
      turns_ = std::max(turns_, term->columns());
    }
    const Index sums = largest_shape(SumForParameters{state_.terms().on_host(), {}}).segments;
    sums_ = executor_.template allocate<double>(chains_, sums);
    each([](const Terms& terms) { return StartChain{terms}; });
  }

  void restore(const std::vector<SavedChains>& tasks, int done) override {
    for (int task = 0; task < chains_ / per_task_; ++task) state_.restore(task, tasks[task]);
    state_.set_iteration(done);
    done_ = done;
    run_terms([](auto kind, auto& run) { decltype(kind)::Type::after_restoring(run); });
  }

  void iterate() override {
    executor_.repeat(plan_iteration(), [this] {
      run_terms([](auto kind, auto& run) { decltype(kind)::Type::begin_iteration(run); });
      run_terms([](auto kind, auto& run) { decltype(kind)::Type::draw_effects(run); });
      run_terms([](auto kind, auto& run) { decltype(kind)::Type::draw_last_effects(run); });
      sum([this](const Terms& terms) { return SumForParameters{terms, sums_}; });
      each([this](const Terms& terms) { return DrawParameters{terms, sums_}; });
      run_terms([](auto kind, auto& run) { decltype(kind)::Type::finish_iteration(run); });
    });
    ++done_;
  }

  void rebuild_values() override {
    for (const SweptArrays& own : state_.sweeps()) score(own.state.genetics, {0, own.state.swept});
  }

  void keep(int draw) override {
    run_terms([](auto kind, auto& run) { decltype(kind)::Type::prepare_to_keep(run); });
    sum([](const Terms& terms) { return MeasureGeneticVariance{terms.chains}; });
    each([draw](const Terms& terms) { return KeepDraw{terms, draw}; });
  }

  std::vector<double> parameters(int task) override {
    const Chain& first = first_chain(task);
    return executor_.download(first.parameter, Index{per_task_} * first.parameters);
  }

  void snap_effects() override {
    executor_.snap(state_.all_effects().data, state_.all_effects().stride);
  }

  const float* snapped_effects() override { return executor_.snapshot(); }

  std::vector<double> recent_traces(int task) override {
    const Chain& first = first_chain(task);
    return executor_.download(first.trace, Index{per_task_} * kRecentDraws * first.trace_width());
  }

  SavedChains save(int task) override { return state_.save(task); }

  // The rest is for the terms, through their TermRunner.

  const Terms& terms_on_host() const { return state_.terms().on_host(); }
  /// Counts the iterations, round the columns of the widest term.
  int turn() const { return done_ % turns_; }

  Passes passes(int sweep) const { return passes_[sweep]; }
  void sweep(int number, Pass pass) { sweeps_[number].run(pass); }

  /// A sweep keeps X a current only for the individuals with records.
  void score_unrecorded(int sweep) {
    const SweepState& state = state_.sweeps()[sweep].state;
    if (slots_ > state.swept) score(state.genetics, {state.swept, slots_});
  }

  void score_derived_effects(int sweep) { score(state_.sweeps()[sweep].derived, {0, slots_}); }

  /// Scores them for the individuals with records alone, all with the centres of one `column`.
  void score_derived_as(int sweep, int column) {
    const SweptArrays& own = state_.sweeps()[sweep];
    Effects derived = own.derived;
    derived.centre = {derived.centre[column], 0};
    score(derived, {0, own.state.swept});
  }

  /// `make(terms)` gives the step. It is made once on the host's copy of the terms, for its size.
  template <class Make>
  void each(const Make& make) {
    const auto on_host = make(state_.terms().on_host());
    Index count = 0;
    for (int chain = 0; chain < chains_; chain += per_task_) {
      count = std::max(count, on_host.count(chain));
    }
    executor_.each(chains_, count, make(state_.terms().on_device()));
  }

  template <class Make>
  void sum(const Make& make) {
    const SumShape shape = largest_shape(make(state_.terms().on_host()));
    if (shape.segments > 0) executor_.sum(chains_, shape, make(state_.terms().on_device()));
  }

  /// Whether `test(terms, chain)` holds for the first chain of any task.
  template <class Test>
  bool any_task(const Test& test) const {
    bool holds = false;
    for (int chain = 0; chain < chains_; chain += per_task_) {
      holds = holds || test(state_.terms().on_host(), chain);
    }
    return holds;
  }

 private:
  /// Columns that are alike share their coupled counts, in whichever sweep they are.
  void make_sweeps() {
    struct Made {
      const SweptColumns* columns;
      int column;
      DenseCounts counts;
    };
    std::vector<Made> made;
    for (const SweptArrays& own : state_.sweeps()) {
      SweepState state = own.state;
      for (int k = 0; k < state.columns && own.columns.coupling[k].pedigree != nullptr; ++k) {
        const auto alike = std::find_if(made.begin(), made.end(), [&](const Made& other) {
          return own.columns.is_like(k, *other.columns, other.column);
        });
        state.coupled[k] = alike != made.end() ? alike->counts
                                               : panel_->coupled_counts(own.columns.coupling[k],
                                                                        state.genetics.centre[k]);
        made.push_back({&own.columns, k, state.coupled[k]});
      }
      sweeps_.emplace_back(executor_, *panel_, state, own.plan);
    }
  }

  /// Chooses the passes, and returns a number that iterations with the same work have in common.
  int plan_iteration() {
    std::vector<int> work{turn()};
    for (std::size_t k = 0; k < sweeps_.size(); ++k) {
      const SweepSchedule& schedule = state_.sweeps()[k].plan.schedule;
      const bool is_reviewed = done_ % SweepSchedule::kReviewInterval == 0;
      if (!has_routes_ || (is_reviewed && schedule.joint_interval > 0)) {
        routes_[k] = sweeps_[k].choose_route();
      }
      passes_[k] =
          schedule.after(done_, burn_in_, state_.sweeps()[k].state.columns, first_chain(0).key);
      work.push_back(passes_[k].number(routes_[k]));
    }
    has_routes_ = true;
    return work_numbers_.emplace(work, static_cast<int>(work_numbers_.size())).first->second;
  }

  void score(const Effects& effects, Range slots) {
    if (panel_) panel_->score(effects, slots);
  }

  const Chain& first_chain(int task) const {
    return state_.terms().on_host().chains[task * per_task_];
  }

  template <class Step>
  SumShape largest_shape(const Step& on_host) const {
    SumShape largest{0, 0};
    for (int chain = 0; chain < chains_; chain += per_task_) {
      const SumShape own = on_host.shape(chain);
      largest = {std::max(largest.segments, own.segments),
                 std::max(largest.typical_length, own.typical_length)};
    }
    return largest;
  }

  /// Calls `job(TypeTag<Kind>, runner)` for each term, in the order of the kinds.
  template <class Job>
  void run_terms(const Job& job) {
    SampledKinds::for_each([&](auto kind) {
      using Kind = typename decltype(kind)::Type;
      const Terms& terms = state_.terms().on_host();
      for (int which = 0; which < terms.of_kind<Kind>().most; ++which) {
        TermRunner<GibbsEngine, Kind> run(*this, which);
        job(kind, run);
      }
    });
  }

  int chains_;
  int per_task_;
  int burn_in_;
  int done_ = 0;
  int turns_ = 1;
  // By sweep.
  std::vector<Passes> passes_;
  std::vector<int> routes_;
  bool has_routes_ = false;
  std::map<std::vector<int>, int> work_numbers_;
  Index slots_;
  typename Device::Executor executor_;
  BatchState<typename Device::Executor> state_;
  std::optional<typename Device::Panel> panel_;
  std::deque<typename Device::Sweep> sweeps_;
  PerChain<double> sums_;  // Behind the parameters.
};

}  // namespace cubreed
