#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <type_traits>
#include <vector>

#include "core/base/errors.h"
#include "core/bayes/task_memory.h"
#include "core/bayes/term_table.h"
#include "core/bayes/terms/kinds.h"

namespace cubreed {

/// A batch and its chains in an executor's memory. The chains start with every value at zero.
template <class Executor>
class BatchState {
 public:
  BatchState(Executor& executor, const BayesBatch& batch)
      : executor_(executor),
        per_task_(batch.chains),
        chains_(batch.all_chains()),
        loci_(batch.panel.genotypes.markers),
        population_(static_cast<Index>(batch.panel.rows.size())) {
    std::vector<std::vector<SweptColumns>> sweeps;  // By task.
    sweeps.reserve(batch.tasks.size());
    for (const BayesTask& task : batch.tasks) {
      sweeps.push_back(swept_columns(task.model, round_up(batch.swept, kSlotMultiple)));
    }
    allocate_shared(batch, sweeps);
    std::vector<Chain> chains;
    for (int task = 0; task < static_cast<int>(batch.tasks.size()); ++task) {
      const std::vector<Chain> own = upload_task(batch, task, sweeps[task]);
      chains.insert(chains.end(), own.begin(), own.end());
    }
    terms_.upload(executor, std::move(chains));
    for (SweptArrays& sweep : shared_.sweeps) {
      std::vector<Loci> loci;
      for (const Loci& own : sweep.loci) loci.insert(loci.end(), sweep.state.columns, own);
      sweep.state.loci = executor.upload(loci);
      sweep.state.correlated = executor.upload(sweep.loci);
    }
  }

  const TermStore<SampledKinds>& terms() const { return terms_; }
  const std::vector<SweptArrays>& sweeps() const { return shared_.sweeps; }
  /// The effects of every sweep in turn, as one array whose length is its stride.
  PerChain<float> all_effects() const { return all_effects_; }

  void set_iteration(int done) {
    executor_.overwrite(shared_.iteration, std::vector<int>(chains_, done));
  }

  SavedChains save(int task) {
    SavedChains saved;
    for (const auto& [name, array] : saved_[task]) {
      saved[name] = executor_.download(array.data, per_task_ * array.stride);
    }
    for_each_padded(task, [&](const std::string& name, auto array, int rows, Index count) {
      const auto padded = executor_.download(array.data, rows * array.stride);
      std::vector<double>& own = saved[name];
      own.resize(rows * count);
      for (int k = 0; k < rows; ++k) std::copy_n(&padded[k * array.stride], count, &own[k * count]);
    });
    return saved;
  }

  void restore(int task, const SavedChains& saved) {
    const auto named = [&](const std::string& name, Index count) -> const std::vector<double>& {
      const auto found = saved.find(name);
      if (found == saved.end() || static_cast<Index>(found->second.size()) != count) {
        throw DamagedError("The saved chains do not match their model.");
      }
      return found->second;
    };
    for (const auto& [name, array] : saved_[task]) {
      executor_.overwrite(array.data, named(name, per_task_ * array.stride));
    }
    for_each_padded(task, [&](const std::string& name, auto array, int rows, Index count) {
      const std::vector<double>& own = named(name, rows * count);
      std::vector<std::remove_pointer_t<decltype(array.data)>> padded(rows * array.stride);
      for (int k = 0; k < rows; ++k) std::copy_n(&own[k * count], count, &padded[k * array.stride]);
      executor_.overwrite(array.data, padded);
    });
  }

 private:
  void allocate_shared(const BayesBatch& batch,
                       const std::vector<std::vector<SweptColumns>>& sweeps) {
    const Index padded = batch.panel.padded_markers();
    Index rows = 0;
    for (const SweptColumns& own : sweeps.front()) rows += Index{chains_} * own.count();
    all_effects_ = executor_.template allocate<float>(1, rows * padded);
    rows = 0;
    for (std::size_t number = 0; number < sweeps.front().size(); ++number) {
      SweptArrays& own = shared_.sweeps.emplace_back();
      own.columns = sweeps.front()[number];
      own.state.columns = own.columns.count();
      own.state.genetics.chains = chains_ * own.state.columns;
      own.state.genetics.effect =
          from_chain<float>({all_effects_.data, all_effects_.stride > 0 ? padded : 0}, rows);
      rows += own.state.genetics.chains;
      upload_columns(batch, sweeps, number, own);
      allocate_sweep(batch, *own.columns.loci, own);
    }
    shared_.iteration = executor_.template allocate<int>(chains_, 1).data;
    shared_.traced = executor_.upload(batch.traced);
  }

  /// Columns that are alike have the same X'WX, in whichever task they are.
  void upload_columns(const BayesBatch& batch, const std::vector<std::vector<SweptColumns>>& sweeps,
                      std::size_t number, SweptArrays& own) {
    std::vector<std::vector<double>> centres;  // By task and column.
    std::vector<std::vector<double>> weights;
    const int columns = own.state.columns;
    for (const std::vector<SweptColumns>& of_task : sweeps) {
      std::vector<int> owners;
      for (int k = 0; k < columns; ++k) {
        centres.push_back(batch.panel.centres(of_task[number].mean[k]));
        weights.push_back(of_task[number].weight[k]);
        int owner = 0;
        while (!of_task[number].is_like(k, sweeps[owner / columns][number], owner % columns))
          ++owner;
        owners.push_back(owner / columns * per_task_ * columns + owner % columns);
      }
      for (int chain = 0; chain < per_task_; ++chain) {
        own.plan.gram_owners.insert(own.plan.gram_owners.end(), owners.begin(), owners.end());
      }
    }
    own.state.genetics.centre = upload_for_chains(centres, own);
    own.state.slot_weight = upload_for_chains(weights, own);
  }

  void allocate_sweep(const BayesBatch& batch, const MarkerTerm& loci, SweptArrays& own) {
    SweepState& state = own.state;
    const int rows = state.genetics.chains;
    const Index padded = batch.panel.padded_markers();
    state.swept = round_up(batch.swept, kSlotMultiple);
    state.genetics.value = executor_.template allocate<double>(rows, batch.panel.slots());
    state.target = executor_.template allocate<double>(rows, state.swept);
    own.latent = state.columns > 1 ? executor_.template allocate<float>(rows, padded)
                                   : state.genetics.effect;
    own.plan.schedule = loci.schedule;
    for (const auto& set : loci.sets) own.plan.set_ends.push_back(set.loci.last);
    if (loci.schedule.joint_interval > 0)
      state.turn = executor_.template allocate<Turn>(rows, padded);
  }

  /// A copy for each chain, unless all are alike, so that the sweep's kernels look nothing up.
  PerChain<const double> upload_for_chains(const std::vector<std::vector<double>>& by_column,
                                           const SweptArrays& sweep) {
    const std::vector<int>& owners = sweep.plan.gram_owners;
    if (*std::max_element(owners.begin(), owners.end()) == 0) {
      return {executor_.upload(by_column.front()), 0};
    }
    const int columns = sweep.state.columns;
    const auto rows = static_cast<int>(owners.size());
    const auto copies =
        executor_.template allocate<double>(rows, static_cast<Index>(by_column.front().size()));
    for (int row = 0, first = 0; row < rows; first += columns) {
      for (int chain = 0; chain < per_task_; ++chain) {
        for (int k = 0; k < columns; ++k) executor_.overwrite(copies[row++], by_column[first + k]);
      }
    }
    return {copies.data, copies.stride};
  }

  std::vector<Chain> upload_task(const BayesBatch& batch, int task,
                                 const std::vector<SweptColumns>& sweeps) {
    const Model& model = batch.tasks[task].model;
    TaskMemory<Executor> memory(executor_, batch, task, chain_positions(model), sweeps, shared_);
    for_each_term(model, [&](auto kind, const auto& spec) {
      const auto for_chain = decltype(kind)::Type::upload(spec, memory);
      for (int k = 0; k < per_task_; ++k) terms_.add(task * per_task_ + k, for_chain(k));
    });
    saved_.push_back(memory.saved_arrays());
    return memory.make_chains(memory.moments(kBreedingValues, "value"));
  }

  /// Calls `job(name, array, rows, count)` for each array of the sweeps that a task saves. It saves
  /// the first `count` elements of each row.
  template <class Job>
  void for_each_padded(int task, const Job& job) const {
    int number = 0;
    for (const SweptArrays& own : shared_.sweeps) {
      const std::string suffix = ++number > 1 ? " " + std::to_string(number) : "";
      const int rows = per_task_ * own.state.columns;
      job("effect" + suffix, from_chain(own.state.genetics.effect, task * rows), rows, loci_);
      job("value" + suffix, from_chain(own.state.genetics.value, task * rows), rows, population_);
      if (own.state.columns > 1)
        job("latent" + suffix, from_chain(own.latent, task * rows), rows, loci_);
    }
  }

  Executor& executor_;
  int per_task_;  // Chains.
  int chains_;
  Index loci_;
  Index population_;
  BatchArrays shared_;
  PerChain<float> all_effects_;
  TermStore<SampledKinds> terms_;
  std::vector<std::map<std::string, PerChain<double>>> saved_;  // By task.
};

}  // namespace cubreed
