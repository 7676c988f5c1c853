#pragma once

#include "core/bayes_state.h"

// Every Gibbs step but the marker sweep, written once for all back ends. An executor runs two kinds
// of step, for all chains at once:
//   each(chains, count, step) calls step(chain, index) for every index below count, in any order;
//   sum(chains, shape, step) adds step.term(chain, segment, i) over i below step.length(segment),
//   in an order fixed by the shape, and hands the total to step.finish(chain, segment, total).
namespace cubreed {

struct SumShape {
  Index segments;
  Index typical_length;
};

/// Spreads the chains' variances around their prior means, so that R-hat can tell them apart.
struct StartChain {
  BayesState s;

  CUBREED_SHARED void operator()(int chain, Index) const {
    double* now = s.parameter[chain];
    const MarkerPrior& prior = s.marker_prior;
    now[kProbZero] =
        prior.estimate_prob_zero ? 1 - 0.5 * pow(0.1, uniform(chain, kProbZero)) : prior.prob_zero;
    now[kMarker] = near(prior.marker_variance(now[kProbZero]), chain, kMarker);
    now[kResidual] = near(s.residual_prior, chain, kResidual);
    for (int term = s.flat_terms; term < s.terms; ++term) {
      now[s.variance_of(term)] = near(s.term_prior[chain][term], chain, s.variance_of(term));
    }
  }

  CUBREED_SHARED double uniform(int chain, int parameter) const {
    return s.stream(chain, Purpose::kStart, parameter).uniform();
  }

  CUBREED_SHARED double near(VariancePrior prior, int chain, int parameter) const {
    return prior.is_fixed() ? prior.mean : prior.mean * pow(4.0, uniform(chain, parameter) - 0.5);
  }
};

struct StoreWeightedResiduals {
  BayesState s;

  CUBREED_SHARED void operator()(int chain, Index record) const {
    s.residual[chain][record] = s.weight[chain][record] * s.residual_of(chain, record);
  }
};

/// The basis is orthonormal, so its coefficients are independent, with the residual's variance.
struct DrawCoefficients {
  BayesState s;

  CUBREED_SHARED Index length(Index) const { return s.records; }

  CUBREED_SHARED double term(int chain, Index column, Index record) const {
    return s.basis[chain][column * s.records + record] * s.residual[chain][record];
  }

  CUBREED_SHARED void finish(int chain, Index column, double total) const {
    const double z = s.stream(chain, Purpose::kCoefficient, column).normal();
    s.coefficient[chain][column] += total + z * sqrt(s.parameter[chain][kResidual]);
  }
};

struct ApplyCoefficients {
  BayesState s;

  CUBREED_SHARED void operator()(int chain, Index record) const {
    double fit = 0;
    for (int column = 0; column < s.coefficients; ++column) {
      fit += s.basis[chain][column * s.records + record] * s.coefficient[chain][column];
    }
    s.basis_fit[chain][record] = fit;
  }
};

/// The levels of one term share no record, so they are independent.
struct DrawLevels {
  BayesState s;
  int which;
  int first_level;

  CUBREED_SHARED Index length(Index segment) const {
    const int* start = s.by_level.start + first_level + segment;
    return start[1] - start[0];
  }

  CUBREED_SHARED double term(int chain, Index segment, Index i) const {
    const int record = s.by_level.record[s.by_level.start[first_level + segment] + i];
    return s.weight[chain][record] * s.residual_of(chain, record);
  }

  CUBREED_SHARED void finish(int chain, Index segment, double total) const {
    const Index level = first_level + segment;
    const double* now = s.parameter[chain];
    const double weight = s.level_weight[chain][level];
    const double ridge = which < s.flat_terms ? 0 : now[kResidual] / now[s.variance_of(which)];
    const double lhs = weight + ridge;
    const double z = s.stream(chain, Purpose::kLevel, level).normal();
    double& effect = s.level[chain][level];
    effect = (total + weight * effect) / lhs + z * sqrt(now[kResidual] / lhs);
  }
};

/// Adding c to a random term's levels and taking it from the flat ones leaves the likelihood alone,
/// so c follows the term's prior. Without this draw, a term of few large levels mixes very slowly.
struct DrawShift {
  BayesState s;
  int which;

  CUBREED_SHARED Index length(Index) const { return s.term_start[which + 1] - s.term_start[which]; }

  CUBREED_SHARED double term(int chain, Index, Index i) const {
    return s.level[chain][s.term_start[which] + i];
  }

  CUBREED_SHARED void finish(int chain, Index, double total) const {
    const auto levels = static_cast<double>(length(0));
    const double z = s.stream(chain, Purpose::kShift, which).normal();
    *s.shift[chain] = z * sqrt(s.parameter[chain][s.variance_of(which)] / levels) - total / levels;
  }
};

/// Runs over the flat levels, then those of the random term.
struct ApplyShift {
  BayesState s;
  int first_level;

  CUBREED_SHARED void operator()(int chain, Index i) const {
    if (i < s.flat_levels) {
      s.level[chain][i] -= *s.shift[chain];
    } else {
      s.level[chain][first_level + i - s.flat_levels] += *s.shift[chain];
    }
  }
};

/// Collapses an individual's records to the weighted sum that the markers have to explain.
struct CollapseRecords {
  BayesState s;

  CUBREED_SHARED void operator()(int chain, Index slot) const {
    double target = s.slot_weight[chain][slot] * s.genetics.value[chain][slot];
    for (int at = s.by_slot.start[slot]; at < s.by_slot.start[slot + 1]; ++at) {
      const int record = s.by_slot.record[at];
      target += s.weight[chain][record] * s.residual_of(chain, record);
    }
    s.target[chain][slot] = target;
  }
};

/// A segment for each parameter: the sum of squares behind a variance, and for prob_zero the number
/// of loci in the model.
struct SumForParameters {
  BayesState s;

  CUBREED_SHARED const int* levels_of(Index parameter) const {
    return s.term_start + s.flat_terms + parameter - kFirstRandomVariance;
  }

  CUBREED_SHARED Index length(Index parameter) const {
    if (parameter == kGenetic) return s.recorded;
    if (parameter == kResidual) return s.records;
    if (parameter < kFirstRandomVariance) return s.markers;
    return levels_of(parameter)[1] - levels_of(parameter)[0];
  }

  CUBREED_SHARED double term(int chain, Index parameter, Index i) const {
    if (parameter == kMarker) return square(s.genetics.effect[chain][i]);
    if (parameter == kProbZero) return static_cast<int>(s.genetics.effect[chain][i] != 0);
    if (parameter == kGenetic) return square(s.genetics.value[chain][i]);
    if (parameter == kResidual) return s.weight[chain][i] * square(s.residual_of(chain, i));
    return square(s.level[chain][levels_of(parameter)[0] + i]);
  }

  CUBREED_SHARED void finish(int chain, Index parameter, double total) const {
    s.total[chain][parameter] = total;
  }

  CUBREED_SHARED static double square(double x) { return x * x; }
};

/// Ends the iteration.
struct DrawParameters {
  BayesState s;

  CUBREED_SHARED void operator()(int chain, Index) const {
    double* now = s.parameter[chain];
    const double* total = s.total[chain];
    const EffectTotals effects{total[kProbZero], total[kMarker]};
    // X is centred on these same individuals, so their genetic values have mean zero.
    now[kGenetic] = total[kGenetic] / static_cast<double>(s.recorded);
    if (s.marker_prior.estimate_prob_zero) {
      const RandomStream random = s.stream(chain, Purpose::kProbZero, 0);
      now[kProbZero] = s.marker_prior.draw_prob_zero(now[kProbZero], effects, random);
    }
    draw(chain, kMarker, s.marker_prior.marker_variance(now[kProbZero]), effects.count);
    draw(chain, kResidual, s.residual_prior, static_cast<double>(s.records));
    for (int term = s.flat_terms; term < s.terms; ++term) {
      const int levels = s.term_start[term + 1] - s.term_start[term];
      draw(chain, s.variance_of(term), s.term_prior[chain][term], levels);
    }
    ++*s.iteration[chain];
  }

  CUBREED_SHARED void draw(int chain, int parameter, VariancePrior prior, double count) const {
    const RandomStream random = s.stream(chain, Purpose::kVariance, parameter);
    s.parameter[chain][parameter] = prior.draw(s.total[chain][parameter], count, random);
  }
};

}  // namespace cubreed
