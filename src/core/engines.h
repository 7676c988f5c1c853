#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "core/backend.h"
#include "core/bayes_steps.h"
#include "core/bayes_tally.h"
#include "core/quadratic_population.h"

// The engines, put together from the three parts that a back end supplies:
//   Executor  owns memory and runs the shared steps (core/bayes_steps.h);
//   Panel     holds the genotypes; score(effects, slots) sets the values of those slots, whose
//             ends are multiples of kSlotMultiple, to X a;
//   Sweep     run() visits every locus once, and keeps the values of the swept slots current.
namespace cubreed {

template <class Parts>
class GibbsEngine final : public BayesEngine {
 public:
  template <class Device>
  GibbsEngine(const Device& device, const BayesModel& model, int chains, Team& team)
      : chains_(chains),
        slots_(model.panel.slots()),
        executor_(device, team),
        state_(make_state(executor_, model, chains_)),
        tally_(make_tally(executor_, model, state_, chains)),
        panel_(executor_, model.panel, chains_),
        sweep_(executor_, panel_, state_) {
    for (const FactorTerm& term : model.terms) term_levels_.push_back(term.levels);
    executor_.each(chains_, 1, StartChain{state_});
  }

  void iterate() override {
    executor_.repeat([this] {
      draw_coefficients();
      draw_levels();
      executor_.each(chains_, state_.recorded, CollapseRecords{state_});
      sweep_.run();
      const SumShape shape{state_.parameters, std::max(state_.records, state_.markers)};
      executor_.sum(chains_, shape, SumForParameters{state_});
      executor_.each(chains_, 1, DrawParameters{state_});
    });
  }

  void rebuild_values() override { panel_.score(state_.genetics, {0, state_.swept}); }

  void keep(int draw) override {
    const double share = 1.0 / draw;
    if (slots_ > state_.swept) panel_.score(state_.genetics, {state_.swept, slots_});
    executor_.each(chains_, state_.markers, KeepEffects{state_.genetics, tally_, share});
    executor_.each(chains_, tally_.individuals,
                   KeepValues{state_.genetics.value, tally_.value, share});
    executor_.each(chains_, tally_.location.stride, KeepLocations{state_, tally_, share});
    executor_.each(chains_, tally_.trace_width, KeepTraces{state_, tally_, draw});
  }

  std::vector<double> parameters() override { return download(state_.parameter); }

  std::vector<float> effects() override { return download(state_.genetics.effect); }

  std::vector<double> recent_traces() override { return download(tally_.trace); }

  ChainTallies tallies() override {
    return {download(tally_.effect), download(tally_.included), download(tally_.value),
            download(tally_.location)};
  }

 private:
  template <class T>
  std::vector<T> download(PerChain<T> array) {
    return executor_.download(array.data, chains_ * array.stride);
  }

  void draw_coefficients() {
    if (state_.coefficients == 0) return;
    executor_.each(chains_, state_.records, StoreWeightedResiduals{state_});
    executor_.sum(chains_, {state_.coefficients, state_.records}, DrawCoefficients{state_});
    executor_.each(chains_, state_.records, ApplyCoefficients{state_});
  }

  void draw_levels() {
    int first = 0;
    for (int term = 0; term < state_.terms; ++term) {
      const int levels = term_levels_[term];
      executor_.sum(chains_, {levels, state_.records / levels}, DrawLevels{state_, term, first});
      if (state_.flat_terms > 0 && term >= state_.flat_terms) {
        executor_.sum(chains_, {1, levels}, DrawShift{state_, term});
        executor_.each(chains_, state_.flat_levels + levels, ApplyShift{state_, first});
      }
      first += levels;
    }
  }

  int chains_;
  Index slots_;
  std::vector<int> term_levels_;
  typename Parts::Executor executor_;
  BayesState state_;
  BayesTally tally_;
  typename Parts::Panel panel_;
  typename Parts::Sweep sweep_;
};

template <class Parts>
class ScoringEngine final : public ValueEngine {
 public:
  template <class Device>
  ScoringEngine(const Device& device, const PanelSource& source,
                const std::vector<double>& marker_mean, int chains, Team& team)
      : slots_(source.slots()),
        executor_(device, team),
        effects_(allocate_effects(executor_, source, marker_mean, chains)),
        moments_(
            executor_.template allocate<Moments>(chains, static_cast<Index>(source.rows.size()))),
        panel_(executor_, source, chains) {}

  void add(const std::vector<float>& effects, int draw) override {
    executor_.overwrite(effects_.effect.data, effects);
    panel_.score(effects_, {0, slots_});
    executor_.each(effects_.chains, moments_.stride,
                   KeepValues{effects_.value, moments_, 1.0 / draw});
  }

  std::vector<Moments> moments() override {
    return executor_.download(moments_.data, effects_.chains * moments_.stride);
  }

 private:
  Index slots_;
  typename Parts::Executor executor_;
  Effects effects_;
  PerChain<Moments> moments_;
  typename Parts::Panel panel_;
};

/// `Parts::Device` is whatever its executor needs to know beyond the team. `Parts::Algebra` and
/// `Parts::Products` are engines in themselves.
template <class Parts>
class AssembledBackend final : public Backend {
 public:
  explicit AssembledBackend(typename Parts::Device device) : device_(device) {}

  double sweep_bytes(const GenotypeShape& shape, double missing_calls, int chains) const override {
    GenotypeShape padded = shape;
    padded.individuals = round_up(shape.individuals, kSlotMultiple);
    padded.markers = round_up(shape.markers, kMarkerMultiple);
    return static_cast<double>(padded.column_bytes() * padded.markers) +
           Parts::Sweep::bytes(padded, missing_calls, chains);
  }

  std::unique_ptr<BayesEngine> bayes_engine(const BayesModel& model, int chains,
                                            Team& team) const override {
    return std::make_unique<GibbsEngine<Parts>>(device_, model, chains, team);
  }

  std::unique_ptr<ValueEngine> value_engine(const PanelSource& source,
                                            const std::vector<double>& marker_mean, int chains,
                                            Team& team) const override {
    return std::make_unique<ScoringEngine<Parts>>(device_, source, marker_mean, chains, team);
  }

  std::unique_ptr<ProductEngine> product_engine(Index tile, Team& team) const override {
    return std::make_unique<typename Parts::Products>(device_, tile, team);
  }

  std::unique_ptr<Algebra> algebra(Team& team) const override {
    return std::make_unique<typename Parts::Algebra>(device_, team);
  }

  std::unique_ptr<Population> quadratic_population(const QuadraticProblem& problem,
                                                   const BreedingPlan& plan,
                                                   Team& team) const override {
    return std::make_unique<QuadraticPopulation<Parts>>(device_, problem, plan, team);
  }

 private:
  typename Parts::Device device_;
};

}  // namespace cubreed
