#pragma once

#include <map>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "core/bayes/loci.h"
#include "core/bayes/task.h"
#include "core/model/positions.h"

namespace cubreed {

/// Records sorted into groups, on the host: see RecordGroups.
struct Grouping {
  std::vector<int> start;
  std::vector<int> record;
  std::vector<double> weight;

  /// `group` has an entry for each record, or none.
  Grouping(const std::vector<int>& group, Index groups, const std::vector<double>& record_weight)
      : start(groups + 1), record(group.size()), weight(groups) {
    for (const int member_of : group) ++start[member_of + 1];
    std::partial_sum(start.begin(), start.end(), start.begin());
    std::vector<int> next = start;
    for (int row = 0; row < static_cast<int>(group.size()); ++row) {
      record[next[group[row]]++] = row;
      weight[group[row]] += record_weight[row];
    }
  }
};

/// The arrays of a batch that run through the chains of all its tasks.
struct BatchArrays {
  SweepState sweep;
  Effects derived;  // Effects that a term works out from the others, and has the panel score.
  int* iteration = nullptr;
  const int* traced = nullptr;
};

/// The array of chain `first`, and those after it.
template <class T>
PerChain<T> from_chain(PerChain<T> array, int first) {
  return {array.data != nullptr ? array[first] : nullptr, array.stride};
}

/// Gives the terms of one task their place in a back end's memory, and then makes its Chains. All
/// memory starts at zero. Chains are numbered within the task.
template <class Executor>
class TaskMemory {
 public:
  struct ChainMoments {
    PerChain<double> mean;
    PerChain<double> squares;

    Moments operator[](int chain) const { return {mean[chain], squares[chain]}; }
  };

  struct SweepArrays {
    PerChain<float> effect;
    PerChain<double> value;
    PerChain<double> target;
    PerChain<Turn> turn;
  };

  TaskMemory(Executor& executor, const BayesBatch& batch, int task, Positions positions,
             BatchArrays& shared)
      : executor_(executor),
        batch_(batch),
        task_(batch.tasks[task]),
        first_(task * batch.chains),
        positions_(std::move(positions)),
        shared_(shared) {
    saved_["parameter"] = scratch(positions_.parameter_count());
    for (const Positions::Entry& entry : positions_.arrays()) {
      if (saved_.count(entry.kind) == 0) {
        saved_[entry.kind] = scratch(positions_.array_size(entry.kind));
      }
    }
  }

  const Model& model() const { return task_.model; }
  const Positions& positions() const { return positions_; }
  int burn_in() const { return batch_.burn_in; }

  /// Of a term's first parameter of this kind, or -1 if it has none.
  int position(const std::string& term, const std::string& kind) const {
    const Range range = positions_.parameter(term, kind);
    return range.size() > 0 ? static_cast<int>(range.first) : -1;
  }

  /// Data that all chains read.
  template <class T>
  const T* constant(const std::vector<T>& values) {
    return executor_.upload(values);
  }

  RecordGroups group_records(const std::vector<int>& group, Index groups) {
    const Grouping grouping(group, groups, model().weight);
    return {constant(grouping.start), constant(grouping.record), constant(grouping.weight)};
  }

  /// Working space for each chain, which is not saved.
  PerChain<double> scratch(Index count) {
    return executor_.template allocate<double>(batch_.chains, count);
  }

  /// What a term has declared of a saved array.
  PerChain<double> saved(const std::string& term, const std::string& array) const {
    const PerChain<double> whole = saved_.at(array);
    return {whole.data + positions_.in_array(term, array).first, whole.stride};
  }

  ChainMoments moments(const std::string& term, const std::string& name) const {
    return {saved(term, name + "_mean"), saved(term, name + "_squares")};
  }

  PerChain<double> parameters() const { return saved_.at("parameter"); }
  const std::map<std::string, PerChain<double>>& saved_arrays() const { return saved_; }

  ChainRandom random(int chain) const {
    return {task_.key, batch_.first_chain + chain, shared_.iteration + first_ + chain};
  }

  SweepArrays sweep() const {
    const SweepState& all = shared_.sweep;
    return {from_chain(all.genetics.effect, first_), from_chain(all.genetics.value, first_),
            from_chain(all.target, first_), from_chain(all.turn, first_)};
  }

  Effects derived_effects() {
    Effects& all = shared_.derived;
    if (all.chains == 0) {
      all = allocate_effects(executor_, batch_.panel, shared_.sweep.genetics.centre,
                             batch_.all_chains());
    }
    return {batch_.chains, from_chain(all.centre, first_), from_chain(all.effect, first_),
            from_chain(all.value, first_)};
  }

  /// As in RecordEffect.
  void add_to_records(PerChain<double> effect, const int* index) {
    record_effects_.emplace_back(effect, index);
  }

  void add_to_breeding_values(PerChain<double> value) {
    breeding_effects_.push_back({{value.data, value.stride}, -1});
  }

  /// Values that are the same in every chain, times the parameter at `multiplier`.
  void add_to_breeding_values(const double* value, int multiplier) {
    breeding_effects_.push_back({{value, 0}, multiplier});
  }

  /// For a term that draws the response.
  void give_each_chain_a_response() { response_ = scratch(model().records()); }

  /// Once every term has been uploaded.
  std::vector<Chain> make_chains(const ChainMoments& breeding_tally) {
    if (response_.data == nullptr) {
      response_ = {executor_.template allocate<double>(1, model().records()).data, 0};
      executor_.overwrite(response_.data, model().response);
    }
    Chain common{};
    common.records = model().records();
    common.weight = constant(model().weight);
    common.record_effect_count = static_cast<int>(record_effects_.size());
    common.parameters = static_cast<int>(positions_.parameter_count());
    common.population = model().population;
    common.breeding_effect_count = static_cast<int>(breeding_effects_.size());
    common.traced_count = static_cast<int>(batch_.traced.size());
    common.traced = shared_.traced;
    common.base_count = static_cast<Index>(task_.base.size());
    common.base = constant(task_.base);
    const PerChain<const RecordEffect> record_effects = upload_record_effects();
    const PerChain<const BreedingEffect> breeding_effects = upload_breeding_effects();
    const PerChain<double> trace = scratch(Index{kRecentDraws} * common.trace_width());
    std::vector<Chain> chains(batch_.chains, common);
    for (int k = 0; k < batch_.chains; ++k) {
      static_cast<ChainRandom&>(chains[k]) = random(k);
      chains[k].response = response_[k];
      chains[k].record_effects = record_effects[k];
      chains[k].parameter = parameters()[k];
      chains[k].breeding_effects = breeding_effects[k];
      chains[k].breeding_tally = breeding_tally[k];
      chains[k].trace = trace[k];
    }
    return chains;
  }

 private:
  PerChain<const RecordEffect> upload_record_effects() {
    std::vector<RecordEffect> all;
    for (int k = 0; k < batch_.chains; ++k) {
      for (const auto& [effect, index] : record_effects_) all.push_back({effect[k], index});
    }
    return {constant(all), static_cast<Index>(record_effects_.size())};
  }

  PerChain<const BreedingEffect> upload_breeding_effects() {
    std::vector<BreedingEffect> all;
    for (int k = 0; k < batch_.chains; ++k) {
      for (const auto& [value, multiplier] : breeding_effects_) {
        all.push_back({value[k], multiplier < 0 ? nullptr : parameters()[k] + multiplier});
      }
    }
    return {constant(all), static_cast<Index>(breeding_effects_.size())};
  }

  Executor& executor_;
  const BayesBatch& batch_;
  const BayesTask& task_;
  int first_;  // The number of the task's first chain in the batch.
  Positions positions_;
  BatchArrays& shared_;
  std::map<std::string, PerChain<double>> saved_;
  PerChain<double> response_;
  std::vector<std::pair<PerChain<double>, const int*>> record_effects_;
  std::vector<std::pair<PerChain<const double>, int>> breeding_effects_;
};

}  // namespace cubreed
