#pragma once

#include <cstdint>
#include <vector>

#include "core/base/triangle.h"
#include "core/bayes/chain.h"
#include "core/bayes/locus_rule.h"
#include "core/bayes/priors/marker_prior.h"
#include "core/bayes/schedule.h"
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
  double* visit_weight;  // By locus, where sweeps are sparse (moves/sparse_visits.h).
  int swap_interval;
  /// Where sweeps are sparse: the fraction of the loci that the priors had in the model at the last
  /// review (SweepSchedule). A back end may choose its kernels by it, since it is saved.
  double* crowding;

  CUBREED_SHARED double residual_variance() const { return parameter[kResidualVariance]; }
  CUBREED_SHARED double* prior_parameters(int set) const {
    return parameter + sets[set].first_parameter;
  }

  CUBREED_SHARED int set_of(Index locus) const {
    int set = 0;
    while (set + 1 < set_count && locus >= sets[set].loci.last) ++set;
    return set;
  }

  /// The prior odds of being in the model.
  CUBREED_SHARED double prior_odds(int set) const {
    const double prob_zero = prior_parameters(set)[MarkerPrior::kWeights];
    return prob_zero > 0 ? (1 - prob_zero) / prob_zero : HUGE_VAL;
  }

  /// The chance, which may be over 1, that a sparse sweep visits a locus that is out. It is half
  /// the prior `odds`, plus 2.5 times the locus's chance of being in as the burn-in found it. In a
  /// very sparse model visits are a small part of the cost, and there are up to twice as many.
  /// Every locus is visited now and then, however the burn-in went.
  CUBREED_SHARED double visit_chance(Index locus, double odds) const {
    constexpr double kVerySparse = 0.01;
    constexpr double kLeast = 1.0 / 256;
    const double raised = odds > kVerySparse       ? odds
                          : 2 * odds < kVerySparse ? 2 * odds
                                                   : kVerySparse;
    const double chance = raised * (0.5 + 2.5 * visit_weight[locus]);
    return chance > kLeast ? chance : kLeast;
  }

  /// Bit k says whether the coming sparse sweep visits locus 4 * quad + k. `odds(locus)` gives the
  /// prior_odds() of a locus's set.
  template <class Odds>
  CUBREED_SHARED unsigned visited_in_quad(Index quad, const Odds& odds) const {
    const RandomStream::Words words = stream(Purpose::kVisit, quad).words();
    const auto bit = [&](int k, std::uint32_t word) {
      const Index locus = 4 * quad + k;
      if (varies[locus] == 0) return 0U;
      const bool is_chosen = word * 0x1p-32 < visit_chance(locus, odds(locus));
      return (static_cast<unsigned>(is_chosen) | static_cast<unsigned>(effect[locus] != 0)) << k;
    };
    return bit(0, words.a) | bit(1, words.b) | bit(2, words.c) | bit(3, words.d);
  }

  /// For the coming sweep, where the locus has this effect.
  CUBREED_SHARED LocusConditional conditional(Index locus, double its_effect, Pass pass) const {
    const int set = set_of(locus);
    LocusConditional own = conditional_at(locus, its_effect).with_odds_times(odds_factor[set]);
    if (pass == Pass::kSparse) own.visit_chance = visit_chance(locus, prior_odds(set));
    if (pass != Pass::kPlain && swap_interval > 0) own.old_effect = its_effect;
    return own;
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

/// What a locus met at its turn in a pass: x'W(e + x a) and x'Wx.
struct Turn {
  float rhs;
  float xx;
};

/// A float for each marker and each swept slot, in units of the codes.
struct DenseCounts {
  float* cells = nullptr;
  Index slots = 0;

  CUBREED_SHARED float* of(Index marker) const { return cells + marker * slots; }
};

struct CorrelatedLoci;

/// What a sweep works on, for all the chains of a batch. Kernels take it by value. Where a locus
/// has effects in several columns, each column of each Markov chain counts as a chain here.
struct SweepState {
  const Loci* loci = nullptr;  // By chain.
  int columns = 1;
  const CorrelatedLoci* correlated = nullptr;  // By Markov chain.
  Index swept = 0;                             // The slots with records, padded.
  Effects genetics;
  PerChain<const double> slot_weight;  // Summed over an individual's records.
  /// By slot: the weighted sum of an individual's records less all effects but the markers'. The
  /// sweep's residual is target - slot_weight * value.
  PerChain<double> target;
  PerChain<Turn> turn;  // By locus, padded.
  /// By column, where the slots are coupled (mixed/coupling.h). Moves then change the target.
  DenseCounts coupled[kMostColumns];

  CUBREED_SHARED bool is_coupled() const { return coupled[0].cells != nullptr; }
  CUBREED_SHARED DenseCounts coupled_counts(int chain) const { return coupled[chain % columns]; }
};

/// What a sweep is set up from, on the host.
struct SweepPlan {
  SweepSchedule schedule;
  std::vector<int> gram_owners;  // For each chain, the first chain with the same X'WX.
  std::vector<Index> set_ends;   // Of each set of loci.
};

}  // namespace cubreed
