#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "core/bayes/correlated_rule.h"
#include "core/bayes/mixed/coupling.h"
#include "core/bayes/moves/sparsity_walk.h"
#include "core/bayes/terms/term.h"
#include "core/model/model.h"

// The data and the state of marker effects, which their moves share. They belong to the marker term
// (markers.h), or to a term of a mixed model (core/bayes/mixed/random_spec.h).
namespace cubreed {

/// The effects of all the panel's loci, in sets that each have their own prior.
struct MarkerTerm : Term {
  static constexpr const char* kKind = "markers";

  struct Set {
    std::string name;  // Its parameters and effects are listed under it.
    Range loci;
    MarkerPrior prior;
  };

  std::vector<Set> sets;
  // By locus.
  std::vector<double> mean;
  std::vector<int> varies;
  /// Whether X a adds to the breeding values. If not, another term works those out from the loci.
  bool is_additive = true;
  SweepSchedule schedule;

  Index loci() const { return static_cast<Index>(mean.size()); }

  template <class Input>
  void read(const Input& from, const Model& /*model*/) {
    for (const Input& set : from["sets"].filled().elements()) {
      const Index first = loci();
      const auto means = set["mean"].filled().finite();
      const auto flags = set["varies"].sized(set["mean"].size()).integers(0, 1);
      mean.insert(mean.end(), means.begin(), means.end());
      varies.insert(varies.end(), flags.begin(), flags.end());
      sets.push_back({set["name"].text(), {first, loci()}, MarkerPrior::read(set["prior"])});
    }
    is_additive = from["is_additive"].flag();
    schedule = SweepSchedule::read(from["schedule"]);
    const bool estimates = std::any_of(sets.begin(), sets.end(),
                                       [](const Set& set) { return set.prior.estimate_weights; });
    from["schedule"].require(estimates == (schedule.joint_interval > 0),
                             "does not suit the priors");
  }
};

/// The effects that one Sweep draws, on the host.
struct SweptColumns {
  const MarkerTerm* loci;
  // By column.
  std::vector<std::vector<double>> mean;    // By locus: what its counts are centred on.
  std::vector<std::vector<double>> weight;  // By slot. It is zero where the slots are coupled.
  std::vector<Coupling> coupling;
  /// The place of its first column among those of a stored draw. Sweeps of one place are added up.
  int first_stored = 0;

  int count() const { return static_cast<int>(mean.size()); }

  /// Whether column k has the same centres and weights as a column of `other`.
  bool is_like(int k, const SweptColumns& other, int its_column) const {
    return weight[k] == other.weight[its_column] && mean[k] == other.mean[its_column] &&
           coupling[k].weight == other.coupling[its_column].weight;
  }
};

struct MarkerState : SampledTerm {
  CorrelatedLoci loci;
  int sweep_number;
  Index locus_count;
  Index largest_set;
  int sum_count;
  Index recorded_count;  // The individuals with records.

  // These have one column after another.
  double* value;   // By individual: X a.
  double* target;  // As in SweepState.
  const Turn* turn;
  Index effect_count;  // Up to the last column's last locus,
  Index value_count;   // and its last individual.

  // For a joint sparsity move: the state before it, and whether it must be undone.
  double* held_effect;
  double* held_value;
  double* is_refused;
  double* walks;  // Each set's SparsityWalk. It is null where every sweep is full.
  int joint_interval;
  int burn_in;

  Moments effect_tally;
  double* included;  // By column and locus: the kept draws in which it had an effect.

  static void declare_loci(const MarkerTerm& spec, int columns, Positions& positions) {
    for (const MarkerTerm::Set& set : spec.sets) {
      positions.add_parameters(set.name, "scale");
      positions.add_parameters(set.name, "mixture_weight", set.prior.classes);
      declare_moments(positions, set.name, "effect", columns * set.loci.size());
      positions.add_to_array(set.name, "included", columns * set.loci.size());
      if (!spec.schedule.is_sparse()) continue;
      positions.add_to_array(set.name, "visit_weight", set.loci.size());
      positions.add_to_array(set.name, "sparsity_walk", SparsityWalk::kNumbers);
    }
    if (spec.schedule.is_sparse()) positions.add_to_array(spec.sets.front().name, "crowding", 1);
  }

  /// `first_sum` is the place of the priors' sums among the term's.
  template <class Memory>
  static auto upload_loci(const MarkerTerm& spec, int sweep_number, int first_sum, Memory& memory) {
    const auto sweep = memory.sweep(sweep_number);
    MarkerState common = upload_sets(spec, first_sum, memory);
    common.sweep_number = sweep_number;
    common.loci.columns = sweep.columns;
    common.loci.stride = round_up(spec.loci(), kMarkerMultiple);
    common.effect_count = (sweep.columns - 1) * common.loci.stride + spec.loci();
    common.value_count = (sweep.columns - 1) * sweep.slots + sweep.individuals;
    const int held = spec.schedule.joint_interval > 0 ? 1 : 0;
    const auto held_effect =
        memory.scratch(held * std::min(sweep.columns, 2) * common.effect_count);
    const auto held_value = memory.scratch(held * common.value_count);
    const auto small = memory.scratch(1 + common.loci.set_count);
    // The sets are consecutive in these arrays.
    const std::string& name = spec.sets.front().name;
    const auto tally = memory.moments(name, "effect");
    const auto included = memory.saved(name, "included");
    const auto if_sparse = [&](const char* array) {
      return spec.schedule.is_sparse() ? memory.saved(name, array) : PerChain<double>{};
    };
    return [=, visit_weight = if_sparse("visit_weight"), walks = if_sparse("sparsity_walk"),
            crowding = if_sparse("crowding"),
            parameters = memory.parameters()](ChainRandom random, int k) {
      MarkerState own = common;
      static_cast<ChainRandom&>(own.loci) = random;
      own.loci.parameter = parameters[k];
      own.loci.effect = sweep.latent[k];
      own.loci.masked = sweep.effect[k];
      own.loci.visit_weight = visit_weight[k];
      own.loci.crowding = crowding[k];
      own.loci.odds_factor = small[k] + 1;
      own.is_refused = small[k];
      own.walks = walks[k];
      own.value = sweep.value[k];
      own.target = sweep.target[k];
      own.turn = sweep.turn[k];
      own.held_effect = held_effect[k];
      own.held_value = held_value[k];
      own.effect_tally = tally[k];
      own.included = included[k];
      return own;
    };
  }

  CUBREED_SHARED void start_loci() const {
    for (int set = 0; set < loci.set_count; ++set) {
      const int first = loci.sets[set].first_parameter;
      const MarkerPrior& prior = loci.sets[set].prior;
      // A sparse sweep is slow while many loci are in.
      const double most_included = walks != nullptr ? fmin(0.5, 5000 / prior.markers) : 0.5;
      prior.start(loci.parameter + first, most_included,
                  [&](int k) { return loci.stream(Purpose::kStart, first + k); });
      loci.odds_factor[set] = 1;
    }
    review_crowding();
  }

  /// Before the iteration is counted.
  CUBREED_SHARED void review_when_due() const {
    if ((*loci.iteration + 1) % SweepSchedule::kReviewInterval == 0) review_crowding();
  }

 private:
  /// All that is the same in every chain.
  template <class Memory>
  static MarkerState upload_sets(const MarkerTerm& spec, int first_sum, Memory& memory) {
    MarkerState common{};
    common.sum_count = first_sum;
    std::vector<LocusSet> sets;
    for (const MarkerTerm::Set& set : spec.sets) {
      sets.push_back({set.prior, set.loci, memory.position(set.name, "scale"), common.sum_count,
                      memory.position(set.name, "common_mean")});
      common.sum_count += set.prior.parameters();
      common.largest_set = std::max(common.largest_set, set.loci.size());
    }
    std::vector<int> varies = spec.varies;
    varies.resize(round_up(spec.loci(), kMarkerMultiple));
    common.loci.sets = memory.constant(sets);
    common.loci.set_count = static_cast<int>(sets.size());
    common.loci.varies = memory.constant(varies);
    common.loci.swap_interval = spec.schedule.swap_interval;
    common.joint_interval = spec.schedule.joint_interval;
    common.burn_in = memory.burn_in();
    common.locus_count = spec.loci();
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
};

/// For a step that changes every effect and every value.
struct OverLociAndIndividuals {
  CUBREED_SHARED static Index count(const Chain&, const MarkerState& t) {
    return larger(t.effect_count, t.value_count);
  }
};

/// The marker term of one trait.
struct TraitMarkers : MarkerState {
  bool is_additive;
  const int* recorded;  // The individuals with records.
  RecordGroups by_individual;
  double* rescaling;  // The factor that the effects are about to be multiplied by.
};

}  // namespace cubreed
