#pragma once

#include "core/bayes/bayes_priors.h"
#include "core/genotypes/panel.h"

namespace cubreed {

/// Positions among a chain's parameters. Those of each marker prior follow, then the variances of
/// the random terms, then the thresholds.
enum Parameter : int { kResidual, kGenetic, kDominance, kDirection, kFirstOfPriors };

constexpr int kRecentDraws = 64;

/// Welford's running means and sums of squared deviations.
struct Moments {
  double* mean;
  double* squares;

  /// `share` is one over the number of values, this one included.
  CUBREED_SHARED void add(Index i, double value, double share) const {
    const double deviation = value - mean[i];
    mean[i] += deviation * share;
    squares[i] += deviation * (value - mean[i]);
  }
};

/// The records of each group.
struct RecordGroups {
  const int* start;  // By group, and one past the last.
  const int* record;
  const double* weight;  // By group.

  CUBREED_SHARED int size(Index group) const { return start[group + 1] - start[group]; }
};

/// A BayesTask, as pointers into a back end's memory.
struct TaskView {
  RandomKey key;
  Index markers;
  Index loci;  // A marker has one for each set of effects.
  Index records;
  Index recorded;     // Individuals with records.
  Index individuals;  // All those in the panel.
  int coefficients;
  int terms;
  int flat_terms;  // 0 or 1.
  int flat_levels;
  int levels;      // Of all terms, numbered in one sequence.
  int categories;  // Zero if the trait is continuous.
  int traced;

  int sets;  // Of effects: additive, and perhaps dominance.
  MarkerPrior marker_prior[2];
  VariancePrior residual_prior;
  const VariancePrior* random_prior;
  int first_of_prior[2];
  int first_random;
  int first_threshold;
  int parameters;

  const int* record_slot;
  const int* record_level;  // Records by terms, column-major.
  const int* term_start;    // Each term's first level, and one past the last.
  const int* recorded_slot;
  const int* traced_slot;
  RecordGroups by_slot;
  RecordGroups by_level;
  const int* locus_varies;  // Padded.
  const double* weight;
  const double* basis;
  const double* to_fixed_effects;

  const int* category;
  RecordGroups by_category;
  const double* offset;
  const double* threshold_start;
  const double* threshold_step;

  const double* tilt;
  double direction_base;
  const double* direction_slope;
  const double* direction_breeding_value;
  const double* direction_genetic_value;

  CUBREED_SHARED int levels_of(int term) const { return term_start[term + 1] - term_start[term]; }
  CUBREED_SHARED int variance_of(int term) const { return first_random + term - flat_terms; }
  CUBREED_SHARED bool has_dominance() const { return sets > 1; }
  CUBREED_SHARED int set_of(Index locus) const { return locus < markers ? 0 : 1; }
  CUBREED_SHARED Index loci_or_individuals() const {
    return loci > individuals ? loci : individuals;
  }
  CUBREED_SHARED int trace_width() const { return parameters + traced; }
};

/// What a chain gathers from its kept draws.
struct Tally {
  Moments effect;        // By locus. A dominance effect has the direction in it.
  double* included;      // By locus.
  Moments substitution;  // By marker, with dominance alone.
  Moments value;         // By slot: the breeding value.
  Moments location;      // The model matrix's columns, then all levels.
  double* trace;         // kRecentDraws rows, used in turn: the parameters, then the traced values.
};

/// A plain pass goes forward. The other two also record each locus's Turn.
enum class Pass { kPlain, kForward, kBackward };

/// What a locus met at its turn: the arguments of its LocusSampler.
struct Turn {
  float rhs;
  float xx;
};

/// One chain of one task. It lives in the back end's memory, where the steps read it.
struct Chain : TaskView {
  int number;      // Among its task's chains.
  int* iteration;  // How many are complete.
  double* parameter;
  double* coefficient;
  double* level;
  float* effect;     // By locus.
  double* value;     // By slot: the loci times their effects.
  double* response;  // Chains share that of a continuous trait.
  Tally tally;

  // Working space.
  double* basis_fit;  // By record: basis * coefficients.
  double* residual;   // By record, while coefficients are drawn.
  double* target;     // By slot: the sweep's residual is target - the slot's weight * value.
  double* total;      // By parameter: the sum that its update needs, or a proposed threshold.
  double* shift;
  double* rescaling;
  // Of a leap (core/bayes/leap_steps.h).
  double* odds_factor;  // By set of effects. It is 1 at other times.
  double* held_effect;
  double* held_value;
  double* leap_refused;
  const Turn* turn;
  // With dominance: the substitution effects less the direction's part, and the values they give.
  float* substitution;
  double* substituted_value;

  CUBREED_SHARED RandomStream stream(Purpose purpose, Index index) const {
    return {key, number, *iteration, purpose, index};
  }

  /// The parameters of one set's MarkerPrior.
  CUBREED_SHARED double* prior_now(int set) const { return parameter + first_of_prior[set]; }

  /// For the coming sweep.
  CUBREED_SHARED LocusSampler locus_sampler(Index locus) const {
    return locus_sampler_at(locus, effect[locus]).after_leap(odds_factor[set_of(locus)]);
  }

  CUBREED_SHARED LocusSampler locus_sampler_at(Index locus, double its_effect) const {
    const double* now = prior_now(set_of(locus));
    const double variance = marker_prior[set_of(locus)].locus_variance(
        now, its_effect, stream(Purpose::kLocusVariance, locus));
    return {stream(Purpose::kInclusion, locus), stream(Purpose::kEffect, locus),
            parameter[kResidual], parameter[kResidual] / variance, now[MarkerPrior::kShares]};
  }

  /// The sum of a record's effects.
  CUBREED_SHARED double fit_of(Index record) const {
    double fit = basis_fit[record] + value[record_slot[record]];
    for (int term = 0; term < terms; ++term) fit += level[record_level[term * records + record]];
    return fit;
  }

  /// It is never carried from step to step, so it cannot drift.
  CUBREED_SHARED double residual_of(Index record) const {
    return response[record] - fit_of(record);
  }

  CUBREED_SHARED double breeding_value(Index slot) const {
    if (!has_dominance()) return value[slot];
    return substituted_value[slot] + parameter[kDirection] * direction_breeding_value[slot];
  }
};

/// What a back end's sweep works on. Kernels take it by value.
struct SweepState {
  const Chain* chains = nullptr;
  Index swept = 0;  // Slots, padded.
  Effects genetics;
  PerChain<const double> slot_weight;  // Summed over an individual's records.
  PerChain<double> target;
  PerChain<Turn> turn;  // By locus, padded.
};

}  // namespace cubreed
