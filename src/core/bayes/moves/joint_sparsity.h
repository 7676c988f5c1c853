#pragma once

#include "core/bayes/moves/sparsity_walk.h"
#include "core/bayes/terms/marker_state.h"

// A Metropolis move of an estimated prob_zero, the scale and all the loci together, along the ridge
// where their average variance stays the same. It multiplies the odds of being in the model by a
// random factor, sweeps under the new parameters, and accepts with the ratio
//   prior(new log odds) / prior(old) * the product over loci of Z(new) / Z(old),
// where Z is a locus's likelihood at its turn, with its effect integrated out. A move that is
// refused is undone. docs/methods.md derives it.
//
// Among sparse sweeps, the sets take turns to move, each along its own SparsityWalk. Where every
// sweep is full, they all jump at once, by factors that are drawn afresh.
namespace cubreed {

/// The set whose turn it is to take a step of its walk.
CUBREED_SHARED inline int walking_set(const Chain& c, const MarkerState& t) {
  int set = *c.iteration / t.joint_interval % t.loci.set_count;
  while (!t.loci.sets[set].prior.estimate_weights) set = (set + 1) % t.loci.set_count;
  return set;
}

CUBREED_SHARED inline SparsityWalk walk_of(const MarkerState& t, int set) {
  return SparsityWalk(t.walks + Index{set} * SparsityWalk::kNumbers);
}

/// With several columns, the effects are held after the latent ones.
CUBREED_SHARED inline double* held_masked(const MarkerState& t) {
  return t.held_effect + t.effect_count;
}

struct ProposeJointMove : OverLociAndIndividuals {
  CUBREED_SHARED void operator()(const Chain& c, const MarkerState& t, Index i) const {
    if (i < t.effect_count) t.held_effect[i] = t.loci.effect[i];
    if (i < t.effect_count && t.loci.columns > 1) held_masked(t)[i] = t.loci.masked[i];
    if (i < t.value_count) t.held_value[i] = t.value[i];
    if (i >= t.loci.set_count || !t.loci.sets[i].prior.estimate_weights) return;
    const int set = static_cast<int>(i);
    const double markers = t.loci.sets[set].prior.markers;
    const RandomStream random = t.loci.stream(Purpose::kJointMove, set);
    if (t.walks == nullptr) {
      t.loci.odds_factor[set] = jump(markers, random);
    } else if (set == walking_set(c, t)) {
      const double prob_zero = t.loci.prior_parameters(set)[MarkerPrior::kWeights];
      const double size = fmin(markers, static_cast<double>(t.recorded_count));
      t.loci.odds_factor[set] = walk_of(t, set).propose(prob_zero, size, random);
    }
  }

 private:
  /// How far the data let the log odds go is not known, but the least shrinks with the root of the
  /// number of markers. The distances are spread evenly on a log scale, from that to 2.
  CUBREED_SHARED static double jump(double markers, RandomStream random) {
    const double least = fmin(1.0, 10 / sqrt(markers));
    const double side = 2 * random.uniform() - 1;
    return exp(copysign(least * pow(2 / least, fabs(side)), side));
  }
};

struct JudgeJointMove {
  CUBREED_SHARED static SumShape shape(const Chain&, const MarkerState& t) {
    return {1, t.locus_count};
  }
  CUBREED_SHARED static Index length(const Chain&, const MarkerState& t, Index) {
    return t.locus_count;
  }

  /// log Z(new) - log Z(old).
  CUBREED_SHARED static double addend(const Chain&, const MarkerState& t, Index, Index locus) {
    const double factor = t.loci.odds_factor[t.loci.set_of(locus)];
    if (factor == 1 || t.loci.varies[locus] == 0) return 0;
    const LocusConditional before = t.loci.conditional_at(locus, t.held_effect[locus]);
    const Turn turn = t.turn[locus];
    return before.with_odds_times(factor).log_evidence(turn.rhs, turn.xx) -
           before.log_evidence(turn.rhs, turn.xx);
  }

  CUBREED_SHARED static void finish(const Chain& c, const MarkerState& t, Index, double log_ratio) {
    const Loci& loci = t.loci;
    const bool accepted =
        (t.walks != nullptr ? judge_step(c, t, log_ratio) : judge_jump(loci, log_ratio)) ||
        is_planted(Fault::kJointMoveAccepted);
    *t.is_refused = accepted ? 0 : 1;
    for (int set = 0; set < loci.set_count; ++set) {
      if (accepted) move_parameters(loci, set);
      loci.odds_factor[set] = 1;
    }
  }

 private:
  CUBREED_SHARED static bool judge_jump(const Loci& loci, double log_ratio) {
    for (int set = 0; set < loci.set_count; ++set) log_ratio += log_prior_ratio(loci, set, true);
    return log(loci.stream(Purpose::kJointMove, loci.set_count).uniform()) < log_ratio;
  }

  /// A step that would have left the range turns the walk. Its sweep was a plain one, and stands.
  CUBREED_SHARED static bool judge_step(const Chain& c, const MarkerState& t, double log_ratio) {
    const int set = walking_set(c, t);
    const bool is_outside = t.loci.odds_factor[set] == 1;
    log_ratio = is_outside ? -HUGE_VAL : log_ratio + log_prior_ratio(t.loci, set, false);
    return walk_of(t, set).judge(log_ratio, *c.iteration < t.burn_in) || is_outside;
  }

  /// Of the density of the log odds of being in the model, or else of the log of that chance.
  CUBREED_SHARED static double log_prior_ratio(const Loci& loci, int set, bool of_odds) {
    if (loci.odds_factor[set] == 1) return 0;
    const double prob_zero = loci.prior_parameters(set)[MarkerPrior::kWeights];
    const ChangedOdds after = ChangedOdds::from(prob_zero, loci.odds_factor[set]);
    return (loci.sets[set].prior.classes - 1) * log(after.growth) +
           (of_odds ? log(after.prob_zero / prob_zero) : 0);
  }

  CUBREED_SHARED static void move_parameters(const Loci& loci, int set) {
    if (loci.odds_factor[set] == 1) return;
    double* now = loci.prior_parameters(set);
    double* weights = now + MarkerPrior::kWeights;
    const ChangedOdds after = ChangedOdds::from(weights[0], loci.odds_factor[set]);
    now[MarkerPrior::kScale] /= after.growth;
    weights[0] = after.prob_zero;
    for (int c = 1; c < loci.sets[set].prior.classes; ++c) weights[c] *= after.growth;
  }
};

struct JudgeCorrelatedMove : JudgeJointMove {
  CUBREED_SHARED static double addend(const Chain&, const MarkerState& t, Index, Index locus) {
    const CorrelatedLoci& loci = t.loci;
    if (loci.odds_factor[0] == 1 || loci.varies[locus] == 0) return 0;
    const auto before = loci.state_of<double>(locus, t.held_effect, held_masked(t));
    return loci.log_evidence_ratio(locus, before, t.turn);
  }
};

struct UndoRefusedMove : OverLociAndIndividuals {
  CUBREED_SHARED void operator()(const Chain&, const MarkerState& t, Index i) const {
    if (*t.is_refused == 0) return;
    if (i < t.value_count) t.value[i] = t.held_value[i];
    if (i >= t.effect_count) return;
    t.loci.effect[i] = static_cast<float>(t.held_effect[i]);
    if (t.loci.columns > 1) t.loci.masked[i] = static_cast<float>(held_masked(t)[i]);
  }
};

/// Makes the iteration's passes over the loci, for a runner whose terms are MarkerStates.
template <class Judge, class Runner>
void make_passes(Runner& run, int sweep) {
  const Passes passes = run.engine().passes(sweep);
  if (passes.swaps) run.engine().sweep(sweep, Pass::kSwaps);
  if (!is_joint(passes.sweep)) return run.engine().sweep(sweep, passes.sweep);
  run.each(ProposeJointMove{});
  run.engine().sweep(sweep, passes.sweep);
  run.sum(Judge{});
  run.each(UndoRefusedMove{});
}

}  // namespace cubreed
