#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "core/base/errors.h"
#include "core/bayes/task_memory.h"
#include "core/bayes/term_table.h"
#include "core/bayes/terms/kinds.h"

namespace cubreed {

/// The tasks of a batch all have the same.
inline const SweepSchedule& schedule_of(const BayesTask& task) {
  return task.model.only<MarkerTerm>().schedule;
}

/// A batch and its chains in an executor's memory. The chains start with every value at zero.
template <class Executor>
class BatchState {
 public:
  BatchState(Executor& executor, const BayesBatch& batch)
      : executor_(executor),
        per_task_(batch.chains),
        loci_(batch.panel.genotypes.markers),
        population_(static_cast<Index>(batch.panel.rows.size())) {
    allocate_shared(batch);
    std::vector<Chain> chains;
    for (int task = 0; task < static_cast<int>(batch.tasks.size()); ++task) {
      const std::vector<Chain> own = upload_task(batch, task);
      chains.insert(chains.end(), own.begin(), own.end());
    }
    terms_.upload(executor, std::move(chains));
    std::vector<Loci> loci(batch.all_chains());
    for (int chain = 0; chain < batch.all_chains(); ++chain) {
      loci[chain] = terms_.on_host().template of_kind<Markers>().at(chain, 0).loci;
    }
    shared_.sweep.loci = executor.upload(loci);
  }

  const TermStore<SampledKinds>& terms() const { return terms_; }
  const SweepState& sweep() const { return shared_.sweep; }
  const Effects& derived_effects() const { return shared_.derived; }
  const SweepPlan& plan() const { return plan_; }

  void set_iteration(int done) {
    executor_.overwrite(shared_.iteration, std::vector<int>(plan_.gram_owners.size(), done));
  }

  SavedChains save(int task) {
    SavedChains saved;
    for (const auto& [name, array] : saved_[task]) {
      saved[name] = executor_.download(array.data, per_task_ * array.stride);
    }
    saved["effect"] = download_unpadded(sweep().genetics.effect, task, loci_);
    saved["value"] = download_unpadded(sweep().genetics.value, task, population_);
    return saved;
  }

  void restore(int task, const SavedChains& saved) {
    const auto named = [&](const std::string& name, Index count) -> const std::vector<double>& {
      const auto found = saved.find(name);
      if (found == saved.end() || static_cast<Index>(found->second.size()) != per_task_ * count) {
        throw DamagedError("The saved chains do not match their model.");
      }
      return found->second;
    };
    for (const auto& [name, array] : saved_[task]) {
      executor_.overwrite(array.data, named(name, array.stride));
    }
    upload_padded(sweep().genetics.effect, task, named("effect", loci_));
    upload_padded(sweep().genetics.value, task, named("value", population_));
  }

 private:
  void allocate_shared(const BayesBatch& batch) {
    const int chains = batch.all_chains();
    SweepState& state = shared_.sweep;
    state.swept = round_up(batch.swept, kSlotMultiple);
    std::vector<std::vector<double>> centres;
    std::vector<std::vector<double>> weights;
    for (const BayesTask& task : batch.tasks) {
      const Model& model = task.model;
      centres.push_back(batch.panel.centres(model.only<MarkerTerm>().mean));
      weights.push_back(Grouping(model.individual, state.swept, model.weight).weight);
      int owner = 0;
      while (weights[owner] != weights.back() || centres[owner] != centres.back()) ++owner;
      plan_.gram_owners.insert(plan_.gram_owners.end(), per_task_, owner * per_task_);
    }
    state.genetics = allocate_effects(executor_, batch.panel, upload_for_chains(centres), chains);
    state.slot_weight = upload_for_chains(weights);
    state.target = executor_.template allocate<double>(chains, state.swept);
    plan_.schedule = schedule_of(batch.tasks.front());
    for (const auto& set : batch.tasks.front().model.only<MarkerTerm>().sets) {
      plan_.set_ends.push_back(set.loci.last);
    }
    if (plan_.schedule.joint_interval > 0) {
      state.turn = executor_.template allocate<Turn>(chains, batch.panel.padded_markers());
    }
    shared_.iteration = executor_.template allocate<int>(chains, 1).data;
    shared_.traced = executor_.upload(batch.traced);
  }

  /// A copy for each chain, unless all are alike, so that the sweep's kernels look nothing up.
  PerChain<const double> upload_for_chains(const std::vector<std::vector<double>>& by_task) {
    if (*std::max_element(plan_.gram_owners.begin(), plan_.gram_owners.end()) == 0) {
      return {executor_.upload(by_task.front()), 0};
    }
    const auto chains = static_cast<int>(plan_.gram_owners.size());
    const auto copies =
        executor_.template allocate<double>(chains, static_cast<Index>(by_task.front().size()));
    for (int chain = 0; chain < chains; ++chain) {
      executor_.overwrite(copies[chain], by_task[chain / per_task_]);
    }
    return {copies.data, copies.stride};
  }

  std::vector<Chain> upload_task(const BayesBatch& batch, int task) {
    const Model& model = batch.tasks[task].model;
    TaskMemory<Executor> memory(executor_, batch, task, chain_positions(model), shared_);
    for_each_term(model, [&](auto kind, const auto& spec) {
      const auto for_chain = decltype(kind)::Type::upload(spec, memory);
      for (int k = 0; k < per_task_; ++k) terms_.add(task * per_task_ + k, for_chain(k));
    });
    saved_.push_back(memory.saved_arrays());
    return memory.make_chains(memory.moments(kBreedingValues, "value"));
  }

  /// The first `count` elements of each of a task's chains.
  template <class T>
  std::vector<double> download_unpadded(PerChain<T> array, int task, Index count) {
    const std::vector<T> padded =
        executor_.download(array[task * per_task_], per_task_ * array.stride);
    std::vector<double> rows(per_task_ * count);
    for (int k = 0; k < per_task_; ++k) {
      std::copy_n(&padded[k * array.stride], count, &rows[k * count]);
    }
    return rows;
  }

  template <class T>
  void upload_padded(PerChain<T> array, int task, const std::vector<double>& rows) {
    const Index count = static_cast<Index>(rows.size()) / per_task_;
    std::vector<T> padded(per_task_ * array.stride);
    for (int k = 0; k < per_task_; ++k) {
      std::copy_n(&rows[k * count], count, &padded[k * array.stride]);
    }
    executor_.overwrite(array[task * per_task_], padded);
  }

  Executor& executor_;
  int per_task_;  // Chains.
  Index loci_;
  Index population_;
  BatchArrays shared_;
  SweepPlan plan_;
  TermStore<SampledKinds> terms_;
  std::vector<std::map<std::string, PerChain<double>>> saved_;  // By task.
};

}  // namespace cubreed
