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

struct Markers : TraitMarkers {
  using Spec = MarkerTerm;

  static void declare(const Spec& spec, Positions& positions) { declare_loci(spec, 1, positions); }

  template <class Memory>
  static auto upload(const Spec& spec, Memory& memory) {
    const auto loci = upload_loci(spec, 0, kRescalingSums, memory);
    const std::vector<int>& individual = memory.model().individual;
    const PerChain<double> value = memory.sweep(0).value;
    memory.add_to_records(value, memory.constant(individual));
    if (spec.is_additive) memory.add_to_breeding_values(value);
    std::vector<int> recorded = individual;
    recorded.erase(std::unique(recorded.begin(), recorded.end()), recorded.end());
    const TraitMarkers common{{},
                              spec.is_additive,
                              memory.constant(recorded),
                              memory.group_records(individual, recorded.back() + 1),
                              nullptr};
    const auto rescaling = memory.scratch(1);
    return [=, &memory, count = static_cast<Index>(recorded.size())](int k) {
      Markers own{common};
      static_cast<MarkerState&>(own) = loci(memory.random(k), k);
      own.recorded_count = count;
      own.rescaling = rescaling[k];
      memory.add_loci(0, own.loci);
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
    make_passes<JudgeJointMove>(run, 0);
  }

  template <class Runner>
  static void finish_iteration(Runner& run) {
    run.each(ApplyRescaling{});
    if (run.engine().passes(0).learns) run.each(LearnVisits{});
  }

  template <class Runner>
  static void prepare_to_keep(Runner& run) {
    if (run.any([](const Markers& t) { return t.is_additive; })) run.engine().score_unrecorded(0);
  }

  CUBREED_SHARED void start(const Chain& /*c*/) const { start_loci(); }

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
    review_when_due();
  }

  CUBREED_SHARED Index tally_count() const { return locus_count; }

  CUBREED_SHARED void tally(const Chain& c, Index locus, double reciprocal) const {
    const double effect = loci.effect[locus];
    const int mean = loci.sets[loci.set_of(locus)].common_mean;
    included[locus] += effect == 0 ? 0 : 1;
    effect_tally.add(locus, mean < 0 ? effect : effect + c.parameter[mean], reciprocal);
  }

 private:
  CUBREED_SHARED const LocusSet& set_of_sum(Index k) const {
    int set = loci.set_count - 1;
    while (k < loci.sets[set].first_sum) --set;
    return loci.sets[set];
  }
};

}  // namespace cubreed
