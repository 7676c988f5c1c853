#pragma once

#include "core/base/steps.h"
#include "core/bayes/bayes_chain.h"

// A leap is a Metropolis move of an estimated prob_zero, the scale and all the loci together, along
// the ridge where their average variance stays the same (docs/methods.md). Its sweep runs under the
// proposed parameters, and is undone if they are refused. The steps are as in
// core/bayes/bayes_steps.h.
namespace cubreed {

/// The pass of a model that leaps, after `done` iterations. The direction is drawn from the seed
/// alone, so that all chains can share it.
inline Pass pass_with_leaps(RandomKey key, int done) {
  constexpr int kInterval = 3;
  if (done % kInterval != kInterval - 1) return Pass::kPlain;
  RandomStream random({key.seed, 0}, 0, done, Purpose::kDirection, 0);
  return random.uniform() < 0.5 ? Pass::kForward : Pass::kBackward;
}

struct ProposeLeap {
  CUBREED_SHARED static Index count(const Chain& c) { return c.loci_or_individuals(); }

  CUBREED_SHARED void operator()(const Chain& c, Index i) const {
    if (i < c.loci) c.held_effect[i] = c.effect[i];
    if (i < c.individuals) c.held_value[i] = c.value[i];
    if (i >= c.sets || !c.marker_prior[i].estimate_shares) return;
    // How far the data let the log odds go is not known, but the least shrinks with the root of the
    // number of markers. Steps are spread evenly on a log scale, from that to 2.
    const double least = fmin(1.0, 10 / sqrt(c.marker_prior[i].markers));
    const double side = 2 * c.stream(Purpose::kLeap, i).uniform() - 1;
    c.odds_factor[i] = exp(copysign(least * pow(2 / least, fabs(side)), side));
  }
};

struct JudgeLeap {
  CUBREED_SHARED static SumShape shape(const Chain& c) { return {1, c.loci}; }
  CUBREED_SHARED static Index length(const Chain& c, Index) { return c.loci; }

  CUBREED_SHARED static double term(const Chain& c, Index, Index locus) {
    const double factor = c.odds_factor[c.set_of(locus)];
    if (factor == 1 || c.locus_varies[locus] == 0) return 0;
    const LocusSampler before = c.locus_sampler_at(locus, c.held_effect[locus]);
    const Turn turn = c.turn[locus];
    return before.after_leap(factor).log_evidence(turn.rhs, turn.xx) -
           before.log_evidence(turn.rhs, turn.xx);
  }

  CUBREED_SHARED static void finish(const Chain& c, Index, double log_ratio) {
    for (int set = 0; set < c.sets; ++set) {
      log_ratio += c.marker_prior[set].log_leap_ratio(c.prior_now(set), c.odds_factor[set]);
    }
    const bool accepted = log(c.stream(Purpose::kLeap, c.sets).uniform()) < log_ratio;
    *c.leap_refused = accepted ? 0 : 1;
    for (int set = 0; set < c.sets; ++set) {
      if (accepted) c.marker_prior[set].leap(c.prior_now(set), c.odds_factor[set]);
      c.odds_factor[set] = 1;
    }
  }
};

struct UndoRefusedLeap {
  CUBREED_SHARED static Index count(const Chain& c) { return c.loci_or_individuals(); }

  CUBREED_SHARED void operator()(const Chain& c, Index i) const {
    if (*c.leap_refused == 0) return;
    if (i < c.loci) c.effect[i] = static_cast<float>(c.held_effect[i]);
    if (i < c.individuals) c.value[i] = c.held_value[i];
  }
};

}  // namespace cubreed
