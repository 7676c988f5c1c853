#pragma once

#include "core/base/random.h"

// What the terms of one Markov chain have in common. It lives in a back end's memory, where the
// steps read it. Each term keeps the rest of the chain's state (core/bayes/terms/term.h).
namespace cubreed {

/// Stored chains have these parameters at fixed positions, and a position also addresses its
/// parameter's random numbers. All other parameters follow, in the order of the model's terms.
enum FixedPosition : int {
  kResidualVariance,
  kGeneticVariance,
  kDominanceVariance,
  kMeanDominance,
  kFirstFreePosition
};

/// A chain holds the traces of this many kept draws until the host fetches them.
constexpr int kRecentDraws = 64;

/// Running means and sums of squared deviations (Welford 1962).
struct Moments {
  double* mean;
  double* squares;

  /// `reciprocal` is one over the number of values, this one included.
  CUBREED_SHARED void add(Index i, double value, double reciprocal) const {
    const double deviation = value - mean[i];
    mean[i] += deviation * reciprocal;
    squares[i] += deviation * (value - mean[i]);
  }
};

/// The records in each group, such as each level of a factor.
struct RecordGroups {
  const int* start;  // By group, its first place in `record`; and one past the last.
  const int* record;
  const double* weight;  // By group, the sum of its records' weights.

  CUBREED_SHARED int size(Index group) const { return start[group + 1] - start[group]; }
};

/// The address of a chain's random numbers.
struct ChainRandom {
  RandomKey key;
  int number;      // Among its task's chains.
  int* iteration;  // How many are complete.

  CUBREED_SHARED RandomStream stream(Purpose purpose, Index index) const {
    return {key, number, *iteration, purpose, index};
  }
};

/// What a term adds to each record: effect[index[record]], or with no index, effect[record].
struct RecordEffect {
  const double* effect;
  const int* index;

  CUBREED_SHARED double of(Index record) const {
    return effect[index != nullptr ? index[record] : record];
  }
};

/// What a term adds to each individual's breeding value: value[individual], times any multiplier.
struct BreedingEffect {
  const double* value;
  const double* multiplier;
};

struct Chain : ChainRandom {
  Index records;
  const double* weight;
  double* response;  // A threshold model draws it. Otherwise the chains of a task share one.
  const RecordEffect* record_effects;
  int record_effect_count;

  int parameters;
  double* parameter;

  Index population;
  const BreedingEffect* breeding_effects;
  int breeding_effect_count;
  int traced_count;
  const int* traced;  // The individuals whose draws are kept for diagnostics.
  Index base_count;
  const int* base;  // The individuals whose mean breeding value is zero.
  Moments breeding_tally;
  double* trace;  // kRecentDraws rows, used in turn: the parameters, then the traced values.

  CUBREED_SHARED int trace_width() const { return parameters + traced_count; }
  CUBREED_SHARED double residual_variance() const { return parameter[kResidualVariance]; }

  /// The sum of a record's effects.
  CUBREED_SHARED double fit_of(Index record) const {
    double fit = 0;
#ifdef __CUDA_ARCH__
    constexpr int kAtOnce = 4;  // A GPU waits for the loads of these terms together.
#else
    constexpr int kAtOnce = 1;
#endif
    for (int first = 0; first < record_effect_count; first += kAtOnce) {
      double effect[kAtOnce];
      for (int k = 0; k < kAtOnce; ++k) {
        effect[k] = first + k < record_effect_count ? record_effects[first + k].of(record) : 0;
      }
      for (const double one : effect) fit += one;
    }
    return fit;
  }

  /// It is worked out afresh at each use, so rounding cannot build up in it.
  CUBREED_SHARED double residual_of(Index record) const {
    return response[record] - fit_of(record);
  }

  CUBREED_SHARED double breeding_value(Index individual) const {
    double value = 0;
    for (int k = 0; k < breeding_effect_count; ++k) {
      const BreedingEffect term = breeding_effects[k];
      value += term.value[individual] * (term.multiplier != nullptr ? *term.multiplier : 1);
    }
    return value;
  }
};

CUBREED_SHARED constexpr Index larger(Index a, Index b) { return a > b ? a : b; }

/// Calls `job(i)` for the indices of `range` that are below `count`.
template <class Job>
CUBREED_SHARED void for_each_below(Index count, Range range, const Job& job) {
  const Index last = range.last < count ? range.last : count;
  for (Index i = range.first; i < last; ++i) job(i);
}

}  // namespace cubreed
