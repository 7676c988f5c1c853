#pragma once

#include <any>
#include <deque>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "core/bayes/task.h"
#include "core/bayes/terms/marker_state.h"
#include "core/model/positions.h"
#include "core/sparse/lists.h"

namespace cubreed {

/// Sums the records' weights in each group. `group` has an entry for each record, or none.
inline std::vector<double> group_weights(const std::vector<int>& group, Index groups,
                                         const std::vector<double>& record_weight) {
  std::vector<double> weight(groups);
  for (std::size_t record = 0; record < group.size(); ++record)
    weight[group[record]] += record_weight[record];
  return weight;
}

/// What one sweep works on.
struct SweptArrays {
  SweepState state;
  SweepPlan plan;
  PerChain<float> latent;  // With one column, they are the effects.
  Effects derived;  // Effects that a term works out from the others, and has the panel score.
  // On the host.
  std::vector<CorrelatedLoci> loci;  // By Markov chain.
  SweptColumns columns;              // Of the first task.
};

/// The arrays of a batch that run through the chains of all its tasks.
struct BatchArrays {
  std::vector<SweptArrays> sweeps;
  int* iteration = nullptr;
  const int* traced = nullptr;
  std::deque<std::any> on_host;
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

  /// Each chain has one column after another.
  struct SweepArrays {
    int columns;
    Index individuals;
    Index slots;
    Index swept;
    PerChain<float> effect;
    PerChain<float> latent;
    PerChain<double> value;
    PerChain<double> target;
    PerChain<Turn> turn;
    PerChain<const double> weight;  // By chain and column.
  };

  /// `sweeps` are the task's own.
  TaskMemory(Executor& executor, const BayesBatch& batch, int task, Positions positions,
             const std::vector<SweptColumns>& sweeps, BatchArrays& shared)
      : executor_(executor),
        batch_(batch),
        task_(batch.tasks[task]),
        model_(&task_.model),
        key_(task_.key),
        first_(task * batch.chains),
        positions_(std::move(positions)),
        sweeps_(sweeps),
        shared_(shared) {
    saved_["parameter"] = scratch(positions_.parameter_count());
    for (const Positions::Entry& entry : positions_.arrays()) {
      if (saved_.count(entry.kind) == 0) {
        saved_[entry.kind] = scratch(positions_.array_size(entry.kind));
      }
    }
  }

  /// The same memory for a part of the model, whose `name` gives it random numbers of its own.
  TaskMemory within(const Model& part, const std::string& name) const {
    TaskMemory own = *this;
    own.model_ = &part;
    own.key_.label ^= random_key(0, name).label;
    own.record_effects_.clear();
    return own;
  }

  const Model& model() const { return *model_; }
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

  /// Data that the host reads while it queues steps.
  template <class T>
  const T* on_host(const std::vector<T>& values) {
    return std::any_cast<std::vector<T>>(&shared_.on_host.emplace_back(values))->data();
  }

  /// What `make()` gave when any term first asked for this `name`.
  template <class Make>
  auto once(const std::string& name, const Make& make) {
    if (made_.count(name) == 0) made_.emplace(name, make());
    return std::any_cast<decltype(make())>(made_.at(name));
  }

  RecordGroups group_records(const std::vector<int>& group, Index groups) {
    const sparse::Lists records = sparse::members_by_group(group, groups);
    return {constant(records.int_starts()), constant(records.items),
            constant(group_weights(group, groups, model().weight))};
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
    return {key_, batch_.first_chain + chain, shared_.iteration + first_ + chain};
  }

  int sweep_number(const MarkerTerm& loci) const {
    int number = 0;
    while (sweeps_[number].loci != &loci) ++number;
    return number;
  }

  SweepArrays sweep(int number) const {
    const SweepState& all = shared_.sweeps[number].state;
    const int columns = all.columns;
    return {columns,
            static_cast<Index>(batch_.panel.rows.size()),
            batch_.panel.slots(),
            all.swept,
            own_chains(all.genetics.effect, columns),
            own_chains(shared_.sweeps[number].latent, columns),
            own_chains(all.genetics.value, columns),
            own_chains(all.target, columns),
            own_chains(all.turn, columns),
            from_chain(all.slot_weight, first_ * columns)};
  }

  /// Hands a sweep the loci of the task's next chain.
  void add_loci(int number, const CorrelatedLoci& loci) {
    shared_.sweeps[number].loci.push_back(loci);
  }

  Effects derived_effects(int number) {
    const SweepState& state = shared_.sweeps[number].state;
    Effects& all = shared_.sweeps[number].derived;
    if (all.chains == 0) {
      all = allocate_effects(executor_, batch_.panel, state.genetics.centre, state.genetics.chains);
    }
    return {batch_.chains,
            {},
            own_chains(all.effect, state.columns),
            own_chains(all.value, state.columns)};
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

  /// Chains that have the records and the parameters alone, once every term has been uploaded.
  std::vector<Chain> make_views() {
    if (response_.data == nullptr) {
      response_ = {executor_.template allocate<double>(1, model().records()).data, 0};
      executor_.overwrite(response_.data, model().response);
    }
    Chain common{};
    common.records = model().records();
    common.weight = constant(model().weight);
    common.record_effect_count = static_cast<int>(record_effects_.size());
    common.parameters = static_cast<int>(positions_.parameter_count());
    const PerChain<const RecordEffect> record_effects = upload_record_effects();
    std::vector<Chain> chains(batch_.chains, common);
    for (int k = 0; k < batch_.chains; ++k) {
      static_cast<ChainRandom&>(chains[k]) = random(k);
      chains[k].response = response_[k];
      chains[k].record_effects = record_effects[k];
      chains[k].parameter = parameters()[k];
    }
    return chains;
  }

  std::vector<Chain> make_chains(const ChainMoments& breeding_tally) {
    std::vector<Chain> chains = make_views();
    const auto traced = static_cast<int>(batch_.traced.size());
    const int* base = constant(task_.base);
    const PerChain<const BreedingEffect> breeding_effects = upload_breeding_effects();
    const PerChain<double> trace = scratch(Index{kRecentDraws} * (chains[0].parameters + traced));
    for (int k = 0; k < batch_.chains; ++k) {
      chains[k].population = model().population;
      chains[k].breeding_effects = breeding_effects[k];
      chains[k].breeding_effect_count = static_cast<int>(breeding_effects_.size());
      chains[k].traced_count = traced;
      chains[k].traced = shared_.traced;
      chains[k].base_count = static_cast<Index>(task_.base.size());
      chains[k].base = base;
      chains[k].breeding_tally = breeding_tally[k];
      chains[k].trace = trace[k];
    }
    return chains;
  }

 private:
  /// The task's part of an array that has `columns` for each chain.
  template <class T>
  PerChain<T> own_chains(PerChain<T> array, int columns) const {
    return {from_chain(array, first_ * columns).data, array.stride * columns};
  }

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
  const Model* model_;
  RandomKey key_;
  int first_;  // The number of the task's first chain in the batch.
  Positions positions_;
  const std::vector<SweptColumns>& sweeps_;
  BatchArrays& shared_;
  std::map<std::string, std::any> made_;
  std::map<std::string, PerChain<double>> saved_;
  PerChain<double> response_;
  std::vector<std::pair<PerChain<double>, const int*>> record_effects_;
  std::vector<std::pair<PerChain<const double>, int>> breeding_effects_;
};

}  // namespace cubreed
