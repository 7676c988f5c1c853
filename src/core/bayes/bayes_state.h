#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "core/base/errors.h"
#include "core/bayes/bayes_chain.h"
#include "core/bayes/bayes_model.h"

namespace cubreed {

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

/// A batch and its chains in an executor's memory. The chains start with every value at zero.
template <class Executor>
class BayesState {
 public:
  BayesState(Executor& executor, const BayesBatch& batch)
      : executor_(executor),
        per_task_(batch.chains),
        traced_slot_(executor.upload(batch.traced_slots)),
        saved_(batch.tasks.size()) {
    term_starts_.reserve(batch.tasks.size());
    make_sweep_state(batch);
    std::vector<Chain> chains;
    for (const BayesTask& task : batch.tasks) add_chains(batch, task, chains);
    sweep_.chains = executor.upload(chains);
  }

  const SweepState& sweep() const { return sweep_; }
  /// For each chain, the first that has the same X'WX.
  const std::vector<int>& gram_owners() const { return gram_owners_; }
  /// Of the markers' additive columns. They are allocated with dominance alone.
  const Effects& substitution() const { return substitution_; }
  /// Each task's first chain, for its sizes. Only `term_start` points to the host's memory.
  const std::vector<Chain>& outlines() const { return outlines_; }

  void set_iteration(int done) {
    executor_.overwrite(iteration_, std::vector<int>(sweep_.genetics.chains, done));
  }

  SavedChains save(int task) {
    SavedChains saved;
    for (const auto& [name, array] : saved_[task]) {
      saved[name] = executor_.download(array.data, per_task_ * array.stride);
    }
    saved["effect"] = download_rows(sweep_.genetics.effect, task, outlines_[task].loci);
    saved["value"] = download_rows(sweep_.genetics.value, task, outlines_[task].individuals);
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
    upload_rows(sweep_.genetics.effect, task, named("effect", outlines_[task].loci));
    upload_rows(sweep_.genetics.value, task, named("value", outlines_[task].individuals));
  }

 private:
  void make_sweep_state(const BayesBatch& batch) {
    const int chains = batch.all_chains();
    sweep_.swept = round_up(batch.swept, kSlotMultiple);
    std::vector<std::vector<double>> centres;
    std::vector<std::vector<double>> weights;
    for (const BayesTask& task : batch.tasks) {
      centres.push_back(batch.panel.centres(task.locus_mean));
      weights.push_back(Grouping(task.record_slot, sweep_.swept, task.weight).weight);
      // The means are over the individuals with records, so the weights settle them too.
      const auto owner =
          std::find(weights.begin(), weights.end(), weights.back()) - weights.begin();
      gram_owners_.insert(gram_owners_.end(), per_task_, static_cast<int>(owner) * per_task_);
    }
    const PerChain<const double> centre = upload_for_chains(centres);
    sweep_.genetics = allocate_effects(executor_, batch.panel, centre, chains);
    if (batch.has_dominance()) {
      substitution_ = allocate_effects(executor_, batch.panel, centre, chains);
    }
    sweep_.slot_weight = upload_for_chains(weights);
    sweep_.target = executor_.template allocate<double>(chains, sweep_.swept);
    if (batch.leaps()) {
      sweep_.turn = executor_.template allocate<Turn>(chains, batch.panel.padded_markers());
    }
    iteration_ = executor_.template allocate<int>(chains, 1).data;
  }

  /// A copy for each chain, unless all are alike, so that the sweep's kernels look nothing up.
  PerChain<const double> upload_for_chains(const std::vector<std::vector<double>>& by_task) {
    if (gram_owners_.back() == 0 && std::is_sorted(gram_owners_.begin(), gram_owners_.end())) {
      return {executor_.upload(by_task.front()), 0};
    }
    const auto chains = static_cast<int>(gram_owners_.size());
    const auto copies =
        executor_.template allocate<double>(chains, static_cast<Index>(by_task.front().size()));
    for (int chain = 0; chain < chains; ++chain) {
      executor_.overwrite(copies[chain], by_task[chain / per_task_]);
    }
    return {copies.data, copies.stride};
  }

  RecordGroups upload_groups(const std::vector<int>& group, Index groups, const BayesTask& task) {
    const Grouping grouping(group, groups, task.weight);
    return {executor_.upload(grouping.start), executor_.upload(grouping.record),
            executor_.upload(grouping.weight)};
  }

  void upload_records(const BayesTask& task, TaskView& view) {
    std::vector<int> recorded = task.record_slot;
    recorded.erase(std::unique(recorded.begin(), recorded.end()), recorded.end());
    view.records = static_cast<Index>(task.response.size());
    view.recorded = static_cast<Index>(recorded.size());
    view.coefficients = task.coefficients;
    view.record_slot = executor_.upload(task.record_slot);
    view.recorded_slot = executor_.upload(recorded);
    view.by_slot = upload_groups(task.record_slot, sweep_.swept, task);
    view.weight = executor_.upload(task.weight);
    view.basis = executor_.upload(task.basis);
    view.to_fixed_effects = executor_.upload(task.to_fixed_effects);
  }

  void upload_terms(const BayesTask& task, TaskView& view) {
    std::vector<int>& term_start = term_starts_.emplace_back(1, 0);
    std::vector<int> record_level;
    for (const FactorTerm& term : task.terms) {
      for (const int level : term.level) record_level.push_back(term_start.back() + level);
      term_start.push_back(term_start.back() + term.levels);
    }
    view.terms = static_cast<int>(task.terms.size());
    view.flat_terms = task.flat_terms();
    view.flat_levels = task.flat_levels();
    view.levels = term_start.back();
    view.record_level = executor_.upload(record_level);
    view.term_start = executor_.upload(term_start);
    view.by_level = upload_groups(record_level, view.levels, task);
  }

  void upload_priors(const BayesTask& task, TaskView& view) {
    view.sets = static_cast<int>(task.marker_priors.size());
    view.first_random = kFirstOfPriors;
    for (int set = 0; set < view.sets; ++set) {
      view.marker_prior[set] = task.marker_priors[set];
      view.first_of_prior[set] = view.first_random;
      view.first_random += task.marker_priors[set].parameters();
    }
    view.residual_prior = task.residual_prior;
    view.random_prior = executor_.upload(task.random_priors);
    view.first_threshold = view.first_random + task.random_terms();
    view.parameters = view.first_threshold + static_cast<int>(task.categories.start.size());
  }

  void upload_categories(const BayesTask& task, TaskView& view) {
    const Categories& categories = task.categories;
    view.categories = static_cast<int>(categories.start.size()) + 2;
    view.category = executor_.upload(categories.of_record);
    view.by_category = upload_groups(categories.of_record, view.categories, task);
    view.offset = executor_.upload(categories.offset);
    view.threshold_start = executor_.upload(categories.start);
    view.threshold_step = executor_.upload(categories.step);
  }

  void upload_dominance(const DominanceTerms& dominance, TaskView& view) {
    view.tilt = executor_.upload(dominance.tilt);
    view.direction_base = dominance.direction_base;
    view.direction_slope = executor_.upload(dominance.direction_slope);
    view.direction_breeding_value = executor_.upload(dominance.direction_breeding_value);
    view.direction_genetic_value = executor_.upload(dominance.direction_genetic_value);
  }

  TaskView upload_task(const BayesBatch& batch, const BayesTask& task) {
    TaskView view{};
    upload_records(task, view);
    upload_terms(task, view);
    upload_priors(task, view);
    if (!task.categories.of_record.empty()) upload_categories(task, view);
    if (view.has_dominance()) upload_dominance(task.dominance, view);
    std::vector<int> varies = task.locus_varies;
    varies.resize(batch.panel.padded_markers());
    view.locus_varies = executor_.upload(varies);
    view.key = task.key;
    view.loci = batch.panel.genotypes.markers;
    view.markers = view.loci / view.sets;
    view.individuals = static_cast<Index>(batch.panel.rows.size());
    view.traced = static_cast<int>(batch.traced_slots.size());
    view.traced_slot = traced_slot_;
    return view;
  }

  void add_chains(const BayesBatch& batch, const BayesTask& task, std::vector<Chain>& chains) {
    const auto first = static_cast<int>(chains.size());
    const TaskView view = upload_task(batch, task);
    chains.resize(first + per_task_);
    // Gives each of the task's chains an array, which is saved if it has a name.
    const auto give = [&](auto pointer_of, Index count, const std::string& name = "") {
      const PerChain<double> array = executor_.template allocate<double>(per_task_, count);
      for (int k = 0; k < per_task_; ++k) pointer_of(chains[first + k]) = array[k];
      if (!name.empty()) saved_[first / per_task_].emplace_back(name, array);
    };
    const auto give_moments = [&](Moments Tally::*moments, Index count, const std::string& name) {
      give(
          [=](Chain & c) -> auto& { return (c.tally.*moments).mean; }, count, name + "_mean");
      give(
          [=](Chain & c) -> auto& { return (c.tally.*moments).squares; }, count, name + "_squares");
    };
    give(std::mem_fn(&Chain::parameter), view.parameters, "parameter");
    give(std::mem_fn(&Chain::coefficient), view.coefficients, "coefficient");
    give(std::mem_fn(&Chain::level), view.levels, "level");
    give_moments(&Tally::effect, view.loci, "effect");
    give_moments(&Tally::substitution, view.loci - view.markers, "substitution");
    give_moments(&Tally::value, view.individuals, "value");
    give_moments(&Tally::location, view.coefficients + view.levels, "location");
    give(
        [](Chain & c) -> auto& { return c.tally.included; }, view.loci, "included");
    give(
        [](Chain & c) -> auto& { return c.tally.trace; }, Index{kRecentDraws} * view.trace_width());
    give(std::mem_fn(&Chain::basis_fit), view.records);
    give(std::mem_fn(&Chain::residual), view.records);
    give(std::mem_fn(&Chain::total), view.parameters);
    give(std::mem_fn(&Chain::shift), 1);
    give(std::mem_fn(&Chain::rescaling), 1);
    give(std::mem_fn(&Chain::odds_factor), view.sets);
    give(std::mem_fn(&Chain::held_effect), batch.leaps() ? view.loci : 0);
    give(std::mem_fn(&Chain::held_value), batch.leaps() ? view.individuals : 0);
    give(std::mem_fn(&Chain::leap_refused), 1);
    const auto response =
        executor_.template allocate<double>(view.categories > 0 ? per_task_ : 1, view.records);
    executor_.overwrite(response.data, task.response);
    for (int k = 0; k < per_task_; ++k) {
      Chain& chain = chains[first + k];
      static_cast<TaskView&>(chain) = view;
      chain.number = batch.first_chain + k;
      chain.response = response[view.categories > 0 ? k : 0];
      share_sweep_state(first + k, chain);
    }
    outlines_.emplace_back(chains[first]).term_start = term_starts_.back().data();
  }

  void share_sweep_state(int index, Chain& chain) const {
    chain.iteration = iteration_ + index;
    chain.effect = sweep_.genetics.effect[index];
    chain.value = sweep_.genetics.value[index];
    chain.target = sweep_.target[index];
    chain.turn = sweep_.turn[index];
    chain.substitution = substitution_.effect[index];
    chain.substituted_value = substitution_.value[index];
  }

  /// The first `count` elements of each of a task's chains.
  template <class T>
  std::vector<double> download_rows(PerChain<T> array, int task, Index count) {
    const std::vector<T> padded =
        executor_.download(array[task * per_task_], per_task_ * array.stride);
    std::vector<double> rows(per_task_ * count);
    for (int k = 0; k < per_task_; ++k) {
      std::copy_n(&padded[k * array.stride], count, &rows[k * count]);
    }
    return rows;
  }

  template <class T>
  void upload_rows(PerChain<T> array, int task, const std::vector<double>& rows) {
    const Index count = static_cast<Index>(rows.size()) / per_task_;
    std::vector<T> padded(per_task_ * array.stride);
    for (int k = 0; k < per_task_; ++k) {
      std::copy_n(&rows[k * count], count, &padded[k * array.stride]);
    }
    executor_.overwrite(array[task * per_task_], padded);
  }

  Executor& executor_;
  int per_task_;  // Chains.
  const int* traced_slot_;
  SweepState sweep_;
  Effects substitution_;
  int* iteration_ = nullptr;  // By chain.
  std::vector<int> gram_owners_;
  std::vector<std::vector<int>> term_starts_;  // By task.
  std::vector<Chain> outlines_;
  std::vector<std::vector<std::pair<std::string, PerChain<double>>>> saved_;  // By task.
};

}  // namespace cubreed
