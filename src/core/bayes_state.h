#pragma once

#include <cstddef>
#include <numeric>
#include <vector>

#include "core/bayes_model.h"

namespace cubreed {

/// Positions among a chain's parameters. The variances of the random terms follow.
enum Parameter : int { kGenetic, kResidual, kMarker, kProbZero, kFirstRandomVariance };

/// Welford's running mean and sum of squared deviations.
struct Moments {
  double mean;
  double squares;

  /// `share` is one over the number of values, this one included.
  CUBREED_SHARED void add(double value, double share) {
    const double deviation = value - mean;
    mean += deviation * share;
    squares += deviation * (value - mean);
  }
};

/// The records of each group, in a back end's memory.
struct RecordGroups {
  const int* start = nullptr;  // By group, and one past the last.
  const int* record = nullptr;
};

/// A model and its chains, as pointers into a back end's memory. Kernels take it by value.
/// Whatever depends on the trait is a PerChain, so no kernel assumes that chains share a trait.
struct BayesState {
  RandomKey key;
  Index markers = 0;
  Index records = 0;
  Index recorded = 0;  // Individuals with records.
  Index swept = 0;     // Slots that the sweep visits: `recorded`, padded.
  int coefficients = 0;
  int terms = 0;
  int flat_terms = 0;  // 0 or 1.
  int flat_levels = 0;
  int levels = 0;  // Of all terms, numbered in one sequence.
  int parameters = 0;
  MarkerPrior marker_prior;
  VariancePrior residual_prior;

  // The layout of the records.
  const int* record_slot = nullptr;
  const int* record_level = nullptr;  // Records by terms, column-major.
  const int* term_start = nullptr;    // Each term's first level, and one past the last.
  RecordGroups by_slot;
  RecordGroups by_level;

  // The trait.
  PerChain<const VariancePrior> term_prior;
  PerChain<const int> marker_varies;
  PerChain<const double> response;
  PerChain<const double> weight;
  PerChain<const double> slot_weight;  // Summed over an individual's records.
  PerChain<const double> level_weight;
  PerChain<const double> basis;
  PerChain<const double> to_fixed_effects;

  // The chains' current values.
  Effects genetics;
  PerChain<int> iteration;  // How many are complete.
  PerChain<double> parameter;
  PerChain<double> coefficient;
  PerChain<double> level;

  // Working space.
  PerChain<double> basis_fit;  // By record: basis * coefficients.
  PerChain<double> residual;   // By record, while coefficients are drawn.
  PerChain<double> target;     // By slot: the sweep's residual is target - slot_weight * value.
  PerChain<double> total;      // By parameter: the sum that its update needs.
  PerChain<double> shift;

  CUBREED_SHARED RandomStream stream(int chain, Purpose purpose, Index index) const {
    return {key, chain, *iteration[chain], purpose, index};
  }

  CUBREED_SHARED LocusSampler locus_sampler(int chain) const {
    const double* now = parameter[chain];
    return {key, chain, *iteration[chain], {now[kResidual], now[kMarker], now[kProbZero]}};
  }

  CUBREED_SHARED int variance_of(int term) const {
    return kFirstRandomVariance + term - flat_terms;
  }

  /// The record less every effect. It is never carried from step to step, so it cannot drift.
  CUBREED_SHARED double residual_of(int chain, Index record) const {
    double rest = response[chain][record] - basis_fit[chain][record];
    for (int term = 0; term < terms; ++term) {
      rest -= level[chain][record_level[term * records + record]];
    }
    return rest - genetics.value[chain][record_slot[record]];
  }
};

/// Records sorted into groups, on the host.
struct Grouping {
  std::vector<int> start;
  std::vector<int> record;
  std::vector<double> weight;  // Of each group.

  /// `group` has an entry for each record, or several such runs end to end.
  Grouping(const std::vector<int>& group, Index groups, const std::vector<double>& record_weight)
      : start(groups + 1), record(group.size()), weight(groups) {
    for (const int member_of : group) ++start[member_of + 1];
    std::partial_sum(start.begin(), start.end(), start.begin());
    std::vector<int> next = start;
    for (std::size_t at = 0; at < group.size(); ++at) {
      const auto row = static_cast<int>(at % record_weight.size());
      record[next[group[at]]++] = row;
      weight[group[at]] += record_weight[row];
    }
  }
};

template <class Executor>
void upload_terms(Executor& executor, const BayesModel& model, BayesState& state) {
  std::vector<int> term_start{0};
  std::vector<int> record_level;
  for (const FactorTerm& term : model.terms) {
    for (const int level : term.level) record_level.push_back(term_start.back() + level);
    term_start.push_back(term_start.back() + term.levels);
  }
  const Grouping by_level(record_level, term_start.back(), model.weight);
  state.terms = static_cast<int>(model.terms.size());
  state.flat_terms = model.flat_terms();
  state.flat_levels = model.flat_levels();
  state.levels = term_start.back();
  state.parameters = state.variance_of(state.terms);
  state.record_level = executor.upload(record_level);
  state.term_start = executor.upload(term_start);
  state.term_prior = {executor.upload(model.term_priors), 0};
  state.by_level = {executor.upload(by_level.start), executor.upload(by_level.record)};
  state.level_weight = {executor.upload(by_level.weight), 0};
}

template <class Executor>
void upload_records(Executor& executor, const BayesModel& model, BayesState& state) {
  state.records = static_cast<Index>(model.response.size());
  state.recorded = model.recorded;
  state.swept = round_up(model.recorded, kSlotMultiple);
  state.coefficients = model.coefficients;
  const Grouping by_slot(model.record_slot, state.swept, model.weight);
  state.record_slot = executor.upload(model.record_slot);
  state.by_slot = {executor.upload(by_slot.start), executor.upload(by_slot.record)};
  state.slot_weight = {executor.upload(by_slot.weight), 0};
  state.response = {executor.upload(model.response), 0};
  state.weight = {executor.upload(model.weight), 0};
  state.basis = {executor.upload(model.basis), 0};
  state.to_fixed_effects = {executor.upload(model.to_fixed_effects), 0};
}

/// Copies the model to the executor's memory, with chains whose effects are all zero.
template <class Executor>
BayesState make_state(Executor& executor, const BayesModel& model, int chains) {
  BayesState state;
  state.key = model.key;
  state.markers = model.panel.genotypes.markers;
  state.marker_prior = model.marker_prior;
  state.residual_prior = model.residual_prior;
  std::vector<int> varies = model.marker_varies;
  varies.resize(model.panel.padded_markers());
  state.marker_varies = {executor.upload(varies), 0};
  upload_records(executor, model, state);
  upload_terms(executor, model, state);

  const auto doubles = [&](Index count) {
    return executor.template allocate<double>(chains, count);
  };
  state.genetics = allocate_effects(executor, model.panel, model.marker_mean, chains);
  state.iteration = executor.template allocate<int>(chains, 1);
  state.parameter = doubles(state.parameters);
  state.coefficient = doubles(state.coefficients);
  state.level = doubles(state.levels);
  state.basis_fit = doubles(state.records);
  state.residual = doubles(state.records);
  state.target = doubles(state.swept);
  state.total = doubles(state.parameters);
  state.shift = doubles(1);
  return state;
}

}  // namespace cubreed
