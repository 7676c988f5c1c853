#pragma once

#include "core/base/steps.h"
#include "core/bayes/bayes_chain.h"

// The Gibbs steps for the fixed and random effects and the variances. They are steps
// (core/base/steps.h) that take a Chain in place of its number, and one for each() has count(chain)
// indices.
namespace cubreed {

struct StartChain {
  CUBREED_SHARED static Index count(const Chain&) { return 1; }

  CUBREED_SHARED void operator()(const Chain& c, Index) const {
    const auto stream = [&c](int parameter) { return c.stream(Purpose::kStart, parameter); };
    c.parameter[kResidual] = c.residual_prior.start(stream(kResidual));
    for (int set = 0; set < c.sets; ++set) {
      const int first = c.first_of_prior[set];
      c.marker_prior[set].start(c.prior_now(set), [&](int k) { return stream(first + k); });
      c.odds_factor[set] = 1;
    }
    for (int k = c.first_random; k < c.first_threshold; ++k) {
      c.parameter[k] = c.random_prior[k - c.first_random].start(stream(k));
    }
    for (int k = c.first_threshold; k < c.parameters; ++k) {
      c.parameter[k] = c.threshold_start[k - c.first_threshold];
    }
  }
};

struct StoreWeightedResiduals {
  CUBREED_SHARED static Index count(const Chain& c) { return c.coefficients > 0 ? c.records : 0; }

  CUBREED_SHARED void operator()(const Chain& c, Index record) const {
    c.residual[record] = c.weight[record] * c.residual_of(record);
  }
};

/// The basis is orthonormal, so its coefficients are independent, with the residual's variance.
struct DrawCoefficients {
  CUBREED_SHARED static SumShape shape(const Chain& c) { return {c.coefficients, c.records}; }
  CUBREED_SHARED static Index length(const Chain& c, Index) { return c.records; }

  CUBREED_SHARED static double term(const Chain& c, Index column, Index record) {
    return c.basis[column * c.records + record] * c.residual[record];
  }

  CUBREED_SHARED static void finish(const Chain& c, Index column, double total) {
    const double z = c.stream(Purpose::kCoefficient, column).normal();
    c.coefficient[column] += total + z * sqrt(c.parameter[kResidual]);
  }
};

struct ApplyCoefficients {
  CUBREED_SHARED static Index count(const Chain& c) { return c.coefficients > 0 ? c.records : 0; }

  CUBREED_SHARED void operator()(const Chain& c, Index record) const {
    double fit = 0;
    for (int column = 0; column < c.coefficients; ++column) {
      fit += c.basis[column * c.records + record] * c.coefficient[column];
    }
    c.basis_fit[record] = fit;
  }
};

/// The levels of one term share no record, so they are independent.
struct DrawLevels {
  int which;

  CUBREED_SHARED SumShape shape(const Chain& c) const {
    if (which >= c.terms) return {0, 0};
    return {c.levels_of(which), c.records / c.levels_of(which)};
  }

  CUBREED_SHARED Index length(const Chain& c, Index segment) const {
    return c.by_level.size(c.term_start[which] + segment);
  }

  CUBREED_SHARED double term(const Chain& c, Index segment, Index i) const {
    const int record = c.by_level.record[c.by_level.start[c.term_start[which] + segment] + i];
    return c.weight[record] * c.residual_of(record);
  }

  CUBREED_SHARED void finish(const Chain& c, Index segment, double total) const {
    const Index level = c.term_start[which] + segment;
    const double residual = c.parameter[kResidual];
    const double weight = c.by_level.weight[level];
    const double ridge = which < c.flat_terms ? 0 : residual / c.parameter[c.variance_of(which)];
    const double lhs = weight + ridge;
    const double z = c.stream(Purpose::kLevel, level).normal();
    c.level[level] = (total + weight * c.level[level]) / lhs + z * sqrt(residual / lhs);
  }
};

CUBREED_SHARED inline bool can_shift(const Chain& c, int term) {
  return c.flat_terms > 0 && term >= c.flat_terms && term < c.terms;
}

/// Adding a constant to a random term's levels and taking it from the flat ones leaves the
/// likelihood alone, so it follows the term's prior. Without this draw, a term of few large levels
/// mixes very slowly.
struct DrawShift {
  int which;

  CUBREED_SHARED SumShape shape(const Chain& c) const {
    return can_shift(c, which) ? SumShape{1, c.levels_of(which)} : SumShape{0, 0};
  }

  CUBREED_SHARED Index length(const Chain& c, Index) const { return c.levels_of(which); }

  CUBREED_SHARED double term(const Chain& c, Index, Index i) const {
    return c.level[c.term_start[which] + i];
  }

  CUBREED_SHARED void finish(const Chain& c, Index, double total) const {
    const double levels = c.levels_of(which);
    const double z = c.stream(Purpose::kShift, which).normal();
    *c.shift = z * sqrt(c.parameter[c.variance_of(which)] / levels) - total / levels;
  }
};

/// Runs over the flat levels, then those of the random term.
struct ApplyShift {
  int which;

  CUBREED_SHARED Index count(const Chain& c) const {
    return can_shift(c, which) ? c.flat_levels + c.levels_of(which) : 0;
  }

  CUBREED_SHARED void operator()(const Chain& c, Index i) const {
    if (i < c.flat_levels) {
      c.level[i] -= *c.shift;
    } else {
      c.level[c.term_start[which] + i - c.flat_levels] += *c.shift;
    }
  }
};

/// Collapses an individual's records to the weighted sum that the markers have to explain.
struct CollapseRecords {
  CUBREED_SHARED static Index count(const Chain& c) { return c.recorded; }

  CUBREED_SHARED void operator()(const Chain& c, Index individual) const {
    const int slot = c.recorded_slot[individual];
    double target = c.by_slot.weight[slot] * c.value[slot];
    for (int at = c.by_slot.start[slot]; at < c.by_slot.start[slot + 1]; ++at) {
      const int record = c.by_slot.record[at];
      target += c.weight[record] * c.residual_of(record);
    }
    c.target[slot] = target;
  }
};

/// The totals of a rescaling. They have the places of two parameters that need none.
enum RescalingTotal : int { kValueSquares = kGenetic, kValueProducts = kDominance };

/// A segment for each parameter: the sum of squares behind a variance, or a MarkerPrior's total.
struct SumForParameters {
  CUBREED_SHARED static SumShape shape(const Chain& c) {
    return {c.first_threshold, c.records > c.markers ? c.records : c.markers};
  }

  CUBREED_SHARED static Index length(const Chain& c, Index parameter) {
    if (parameter == kValueSquares || parameter == kValueProducts) return c.recorded;
    if (parameter < kFirstOfPriors) return parameter == kResidual ? c.records : 0;
    if (parameter >= c.first_random) return c.levels_of(term_of(c, parameter));
    return parameter == c.first_of_prior[set_of(c, parameter)] + MarkerPrior::kShares ? 0
                                                                                      : c.markers;
  }

  CUBREED_SHARED static double term(const Chain& c, Index parameter, Index i) {
    if (parameter == kResidual) return c.weight[i] * square(c.residual_of(i));
    if (parameter < kFirstOfPriors) {
      const int slot = c.recorded_slot[i];
      const double value = c.value[slot];
      return value * (parameter == kValueSquares ? c.by_slot.weight[slot] * value : c.target[slot]);
    }
    if (parameter >= c.first_random)
      return square(c.level[c.term_start[term_of(c, parameter)] + i]);
    const int set = set_of(c, parameter);
    const Index locus = set * c.markers + i;
    const double effect = c.effect[locus];
    if (effect == 0) return 0;
    const MarkerPrior& prior = c.marker_prior[set];
    const double* now = c.prior_now(set);
    const Index position = parameter - c.first_of_prior[set];
    // Every segment makes the same draw for a locus.
    const RandomStream random = c.stream(Purpose::kLocusTotal, locus);
    if (position == MarkerPrior::kScale) return prior.scale_term(now, effect, random);
    return prior.draw_class(now, effect, random) == position - MarkerPrior::kShares ? 1 : 0;
  }

  CUBREED_SHARED static void finish(const Chain& c, Index parameter, double total) {
    c.total[parameter] = total;
  }

  CUBREED_SHARED static int set_of(const Chain& c, Index parameter) {
    return c.has_dominance() && parameter >= c.first_of_prior[1] ? 1 : 0;
  }

  CUBREED_SHARED static int term_of(const Chain& c, Index parameter) {
    return c.flat_terms + static_cast<int>(parameter) - c.first_random;
  }
};

/// Multiplying every effect by a factor, and the scales by its square, moves the genetic variance
/// far more than many small effects let a scale move alone. The factor is proposed from the
/// likelihood, and accepted by the scales' priors.
CUBREED_SHARED inline double draw_rescaling(const Chain& c) {
  const double squares = c.total[kValueSquares];
  if (squares == 0 || c.marker_prior[0].is_fixed() || c.marker_prior[c.sets - 1].is_fixed()) {
    return 1;
  }
  RandomStream random = c.stream(Purpose::kRescaling, 0);
  const double factor =
      c.total[kValueProducts] / squares + random.normal() * sqrt(c.parameter[kResidual] / squares);
  if (!(factor > 0)) return 1;
  double log_ratio = -log(factor);
  for (int set = 0; set < c.sets; ++set) {
    log_ratio += c.marker_prior[set].log_rescaling_ratio(c.prior_now(set), square(factor));
  }
  return log(random.uniform()) < log_ratio ? factor : 1;
}

/// Counts the iteration as done.
struct DrawParameters {
  CUBREED_SHARED static Index count(const Chain&) { return 1; }

  CUBREED_SHARED void operator()(const Chain& c, Index) const {
    const auto stream = [&c](int parameter) { return c.stream(Purpose::kParameter, parameter); };
    const auto draw = [&](int parameter, VariancePrior prior, Index effects) {
      c.parameter[parameter] =
          prior.draw(c.total[parameter], static_cast<double>(effects), stream(parameter));
    };
    for (int set = 0; set < c.sets; ++set) {
      const int first = c.first_of_prior[set];
      c.marker_prior[set].draw(c.prior_now(set), c.total + first,
                               [&](int k) { return stream(first + k); });
    }
    draw(kResidual, c.residual_prior, c.records);
    for (int term = c.flat_terms; term < c.terms; ++term) {
      draw(c.variance_of(term), c.random_prior[term - c.flat_terms], c.levels_of(term));
    }
    if (c.has_dominance()) {
      double direction = c.direction_base;
      for (int k = 0; k < c.coefficients; ++k) direction += c.direction_slope[k] * c.coefficient[k];
      c.parameter[kDirection] = direction;
    }
    *c.rescaling = draw_rescaling(c);
    for (int set = 0; set < c.sets; ++set) {
      c.prior_now(set)[MarkerPrior::kScale] *= square(*c.rescaling);
    }
    ++*c.iteration;
  }
};

struct ApplyRescaling {
  CUBREED_SHARED static Index count(const Chain& c) { return c.loci_or_individuals(); }

  CUBREED_SHARED void operator()(const Chain& c, Index i) const {
    if (i < c.loci) c.effect[i] = static_cast<float>(c.effect[i] * *c.rescaling);
    if (i < c.individuals) c.value[i] *= *c.rescaling;
  }
};

}  // namespace cubreed
