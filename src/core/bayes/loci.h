#pragma once

#include "core/bayes/chain.h"
#include "core/bayes/locus_rule.h"
#include "core/bayes/priors/marker_prior.h"
#include "core/genotypes/panel.h"

// All that a back end's sweep knows of the model. A locus is a column of the panel.
namespace cubreed {

/// Consecutive loci with one prior.
struct LocusSet {
  MarkerPrior prior;
  Range loci;
  int first_parameter;  // Of the prior, among the chain's.
  int first_sum;        // The sums behind those parameters, among the marker term's.
  int common_mean;      // The position of a parameter that is added to every effect, or -1.
};

/// The loci of one chain.
struct Loci : ChainRandom {
  double* parameter;  // The chain's.
  const LocusSet* sets;
  int set_count;
  const int* varies;  // By locus, padded. One that does not vary stays at zero.
  float* effect;
  /// By set: what the odds of being in the model are multiplied by during a joint sparsity move
  /// (moves/joint_sparsity.h). It is 1 at other times.
  double* odds_factor;

  CUBREED_SHARED double residual_variance() const { return parameter[kResidualVariance]; }
  CUBREED_SHARED double* prior_parameters(int set) const {
    return parameter + sets[set].first_parameter;
  }

  CUBREED_SHARED int set_of(Index locus) const {
    int set = 0;
    while (set + 1 < set_count && locus >= sets[set].loci.last) ++set;
    return set;
  }

  /// For the coming sweep.
  CUBREED_SHARED LocusConditional conditional(Index locus) const {
    return conditional_at(locus, effect[locus]).with_odds_times(odds_factor[set_of(locus)]);
  }

  /// Under the chain's own parameters, where the locus has this effect.
  CUBREED_SHARED LocusConditional conditional_at(Index locus, double its_effect) const {
    const int set = set_of(locus);
    const double* now = prior_parameters(set);
    const double variance =
        sets[set].prior.locus_variance(now, its_effect, stream(Purpose::kLocusVariance, locus));
    return {stream(Purpose::kInclusion, locus), stream(Purpose::kEffect, locus),
            residual_variance(), residual_variance() / variance, now[MarkerPrior::kWeights]};
  }
};

/// A plain pass goes forward. The other two also record each locus's Turn.
enum class Pass { kPlain, kForward, kBackward };

/// What a locus met at its turn in a pass: x'W(e + x a) and x'Wx.
struct Turn {
  float rhs;
  float xx;
};

/// What a sweep works on, for all the chains of a batch. Kernels take it by value.
struct SweepState {
  const Loci* loci = nullptr;  // By chain.
  Index swept = 0;             // The slots with records, padded.
  Effects genetics;
  PerChain<const double> slot_weight;  // Summed over an individual's records.
  /// By slot: the weighted sum of an individual's records less all effects but the markers'. The
  /// sweep's residual is target - slot_weight * value.
  PerChain<double> target;
  PerChain<Turn> turn;  // By locus, padded.
};

}  // namespace cubreed
