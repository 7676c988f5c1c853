#pragma once

#include <algorithm>
#include <vector>

#include "core/bayes/moves/joint_sparsity.h"
#include "core/bayes/moves/rescaling.h"
#include "core/bayes/moves/sparse_visits.h"

// The marker effects. A record has its individual's value X a, where X holds the centred codes of
// the loci. The back end's sweep draws the effects one locus at a time (docs/sweep.md), and each
// set's prior (priors/marker_prior.h) then draws its own parameters.
namespace cubreed {

struct Markers : MarkerState {
  using Spec = MarkerTerm;

  static void declare(const Spec& spec, Positions& positions) {
    for (const Spec::Set& set : spec.sets) {
      positions.add_parameters(set.name, "scale");
      positions.add_parameters(set.name, "mixture_weight", set.prior.classes);
      declare_moments(positions, set.name, "effect", set.loci.size());
      positions.add_to_array(set.name, "included", set.loci.size());
      if (!spec.schedule.is_sparse()) continue;
      positions.add_to_array(set.name, "visit_weight", set.loci.size());
      positions.add_to_array(set.name, "sparsity_walk", SparsityWalk::kNumbers);
    }
    if (spec.schedule.is_sparse()) positions.add_to_array(spec.sets.front().name, "crowding", 1);
  }

  template <class Memory>
  static auto upload(const Spec& spec, Memory& memory) {
    const Markers common = upload_constants(spec, memory);
    const auto sweep = memory.sweep();
    memory.add_to_records(sweep.value, memory.constant(memory.model().individual));
    if (spec.is_additive) memory.add_to_breeding_values(sweep.value);
    const bool moves = spec.schedule.joint_interval > 0;
    const auto held_effect = memory.scratch(moves ? spec.loci() : 0);
    const auto held_value = memory.scratch(moves ? memory.model().population : 0);
    const auto small = memory.scratch(2 + common.loci.set_count);
    // The sets are consecutive in these arrays.
    const auto tally = memory.moments(spec.sets.front().name, "effect");
    const auto included = memory.saved(spec.sets.front().name, "included");
    const auto if_sparse = [&](const char* array) {
      return spec.schedule.is_sparse() ? memory.saved(spec.sets.front().name, array)
                                       : PerChain<double>{};
    };
    const auto visit_weight = if_sparse("visit_weight");
    const auto walks = if_sparse("sparsity_walk");
    const auto crowding = if_sparse("crowding");
    return [=, &memory](int k) {
      Markers own = common;
      static_cast<ChainRandom&>(own.loci) = memory.random(k);
      own.loci.parameter = memory.parameters()[k];
      own.loci.effect = sweep.effect[k];
      own.loci.visit_weight = visit_weight[k];
      own.loci.crowding = crowding[k];
      own.walks = walks[k];
      own.value = sweep.value[k];
      own.target = sweep.target[k];
      own.turn = sweep.turn[k];
      own.held_effect = held_effect[k];
      own.held_value = held_value[k];
      own.is_refused = small[k];
      own.rescaling = small[k] + 1;
      own.loci.odds_factor = small[k] + 2;
      own.effect_tally = tally[k];
      own.included = included[k];
      return own;
    };
  }

  /// Sums each individual's records into the target that the markers have to explain.
  struct CollapseRecords {
    CUBREED_SHARED static Index count(const Chain&, const Markers& t) { return t.recorded_count; }
    CUBREED_SHARED void operator()(const Chain& c, const Markers& t, Index i) const {
      const int individual = t.recorded[i];
      const RecordGroups& groups = t.by_individual;
      double total = groups.weight[individual] * t.value[individual];
      for (int at = groups.start[individual]; at < groups.start[individual + 1]; ++at) {
        const int record = groups.record[at];
        total += c.weight[record] * c.residual_of(record);
      }
      t.target[individual] = total;
    }
  };

  /// The rescaling uses the sweep's target again, so no other effect may change between the two.
  template <class Runner>
  static void draw_last_effects(Runner& run) {
    run.each(CollapseRecords{});
    const Passes passes = run.engine().passes();
    if (passes.swaps) run.engine().sweep(Pass::kSwaps);
    if (!is_joint(passes.sweep)) return run.engine().sweep(passes.sweep);
    run.each(ProposeJointMove{});
    run.engine().sweep(passes.sweep);
    run.sum(JudgeJointMove{});
    run.each(UndoRefusedMove{});
  }

  template <class Runner>
  static void finish_iteration(Runner& run) {
    run.each(ApplyRescaling{});
    if (run.engine().passes().learns) run.each(LearnVisits{});
  }

  template <class Runner>
  static void prepare_to_keep(Runner& run) {
    if (run.any([](const Markers& t) { return t.is_additive; })) run.engine().score_unrecorded();
  }

  CUBREED_SHARED void start(const Chain& c) const {
    for (int set = 0; set < loci.set_count; ++set) {
      const int first = loci.sets[set].first_parameter;
      const MarkerPrior& prior = loci.sets[set].prior;
      // A sparse sweep is slow while many loci are in.
      const double most_included = walks != nullptr ? fmin(0.5, 5000 / prior.markers) : 0.5;
      prior.start(c.parameter + first, most_included,
                  [&](int k) { return c.stream(Purpose::kStart, first + k); });
      loci.odds_factor[set] = 1;
    }
    review_crowding();
  }

  /// The sums of the rescaling, and then one for each parameter of each set's prior.
  CUBREED_SHARED SumShape sums(const Chain& /*c*/) const { return {sum_count, largest_set}; }

  CUBREED_SHARED Index sum_length(const Chain& /*c*/, Index k) const {
    if (k < kRescalingSums) return recorded_count;
    const LocusSet& set = set_of_sum(k);
    // Class 0 needs no sum, since its loci are those that no other class has.
    return k - set.first_sum == MarkerPrior::kWeights ? 0 : set.loci.size();
  }

  /// Most loci are out and add nothing, so finding their set for each would take most of the time.
  friend CUBREED_SHARED double add_addends(const Chain& c, const Markers& t, Index k, Range range,
                                           Index stride) {
    double total = 0;
    if (k < kRescalingSums) {
      for (Index i = range.first; i < range.last; i += stride) total += rescaling_addend(t, k, i);
      return total;
    }
    const LocusSet& set = t.set_of_sum(k);
    const float* effect = t.loci.effect + set.loci.first;
    for (Index i = range.first; i < range.last; i += stride) {
      if (effect[i] == 0) continue;
      // Each of the set's sums makes the same draws for a locus.
      total += set.prior.statistic(static_cast<int>(k) - set.first_sum,
                                   c.parameter + set.first_parameter, effect[i],
                                   c.stream(Purpose::kLocusTotal, set.loci.first + i));
    }
    return total;
  }

  CUBREED_SHARED void draw_parameters(const Chain& c, const double* sum) const {
    for (int set = 0; set < loci.set_count; ++set) {
      const int first = loci.sets[set].first_parameter;
      loci.sets[set].prior.draw(c.parameter + first, sum + loci.sets[set].first_sum,
                                [&](int k) { return c.stream(Purpose::kParameter, first + k); });
    }
    *rescaling = draw_rescaling(loci, sum);
    for (int set = 0; set < loci.set_count; ++set) {
      loci.prior_parameters(set)[MarkerPrior::kScale] *= square(*rescaling);
    }
    if ((*c.iteration + 1) % SweepSchedule::kReviewInterval == 0) review_crowding();
  }

  CUBREED_SHARED Index tally_count() const { return locus_count; }

  CUBREED_SHARED void tally(const Chain& c, Index locus, double reciprocal) const {
    const double effect = loci.effect[locus];
    const int mean = loci.sets[loci.set_of(locus)].common_mean;
    included[locus] += effect == 0 ? 0 : 1;
    effect_tally.add(locus, mean < 0 ? effect : effect + c.parameter[mean], reciprocal);
  }

 private:
  /// All that is the same in every chain.
  template <class Memory>
  static Markers upload_constants(const Spec& spec, Memory& memory) {
    Markers common{};
    common.sum_count = kRescalingSums;
    std::vector<LocusSet> sets;
    for (const Spec::Set& set : spec.sets) {
      sets.push_back({set.prior, set.loci, memory.position(set.name, "scale"), common.sum_count,
                      memory.position(set.name, "common_mean")});
      common.sum_count += set.prior.parameters();
      common.largest_set = std::max(common.largest_set, set.loci.size());
    }
    std::vector<int> varies = spec.varies;
    varies.resize(round_up(spec.loci(), kMarkerMultiple));
    const std::vector<int>& individual = memory.model().individual;
    std::vector<int> recorded = individual;
    recorded.erase(std::unique(recorded.begin(), recorded.end()), recorded.end());
    common.loci.sets = memory.constant(sets);
    common.loci.set_count = static_cast<int>(sets.size());
    common.loci.varies = memory.constant(varies);
    common.loci.swap_interval = spec.schedule.swap_interval;
    common.joint_interval = spec.schedule.joint_interval;
    common.burn_in = memory.burn_in();
    common.locus_count = spec.loci();
    common.is_additive = spec.is_additive;
    common.recorded_count = static_cast<Index>(recorded.size());
    common.recorded = memory.constant(recorded);
    common.by_individual = memory.group_records(individual, recorded.back() + 1);
    return common;
  }

  CUBREED_SHARED void review_crowding() const {
    if (loci.crowding == nullptr) return;
    double expected = 0;
    for (int set = 0; set < loci.set_count; ++set) {
      const double prob_zero = loci.prior_parameters(set)[MarkerPrior::kWeights];
      expected += (1 - prob_zero) * static_cast<double>(loci.sets[set].loci.size());
    }
    *loci.crowding = expected / static_cast<double>(locus_count);
  }

  CUBREED_SHARED const LocusSet& set_of_sum(Index k) const {
    int set = loci.set_count - 1;
    while (k < loci.sets[set].first_sum) --set;
    return loci.sets[set];
  }
};

}  // namespace cubreed
