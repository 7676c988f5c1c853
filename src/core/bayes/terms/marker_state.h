#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "core/bayes/loci.h"
#include "core/bayes/terms/term.h"
#include "core/model/model.h"

// The data and the state of the marker term (markers.h), which its moves share.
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

struct MarkerState : SampledTerm {
  Loci loci;
  Index locus_count;
  Index largest_set;
  int sum_count;
  bool is_additive;

  Index recorded_count;
  const int* recorded;  // The individuals with records.
  RecordGroups by_individual;
  double* value;   // By individual: X a.
  double* target;  // As in SweepState.

  // For a joint sparsity move: the state before it, and whether it must be undone.
  double* held_effect;
  double* held_value;
  double* is_refused;
  const Turn* turn;
  double* walks;  // Each set's SparsityWalk. It is null where every sweep is full.
  int joint_interval;
  int burn_in;

  double* rescaling;  // The factor that the effects are about to be multiplied by.

  Moments effect_tally;
  double* included;  // By locus: the kept draws in which it had an effect.
};

/// For a step that changes every effect and every value.
struct OverLociAndIndividuals {
  CUBREED_SHARED static Index count(const Chain& c, const MarkerState& t) {
    return larger(t.locus_count, c.population);
  }
};

}  // namespace cubreed
