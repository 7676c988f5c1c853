#pragma once

#include <cmath>

#include "core/bayes/priors/settings.h"

// BayesC (Habier et al. 2011), ridge regression and BayesR (Erbe et al. 2012). In class c,
//   effect ~ N(0, ratio[c] * scale),
// and the average variance is scaled inverse chi-square. If the mean of that prior is estimated, it
// is gamma, and the average is then beta prime; at a shape of 1/2 its root is half t (Gelman 2006).
namespace cubreed {

/// This family's comments state what every family must supply. `now` is a chain's parameters.
struct CommonVariance {
  static constexpr const char* kName = "common_variance";

  const MarkerSettings& prior;

  /// Whether the average variance never changes.
  CUBREED_SHARED bool is_fixed() const { return prior.average.is_fixed(); }

  /// Draws a locus's variance given its effect, or from the prior if it has none.
  CUBREED_SHARED double locus_variance(const double* now, double effect,
                                       RandomStream random) const {
    return now[MarkerSettings::kScale] * prior.ratio[prior.draw_class(now, effect, random)];
  }

  /// What a locus that is in the model says of the scale.
  CUBREED_SHARED double scale_statistic(const double* now, double effect,
                                        RandomStream random) const {
    return effect * effect / prior.ratio[prior.draw_class(now, effect, random)];
  }

  /// The prior mean of the average variance, for one update of the mixture weights and the scale.
  /// The chain does not keep it: every other update has it integrated out.
  CUBREED_SHARED double draw_prior_mean(const double* now, RandomStream random) const {
    const VariancePrior& average = prior.average;
    if (prior.shape == HUGE_VAL) return average.mean;
    const double rate =
        prior.shape / average.mean + (average.df - 2) / (2 * prior.average_variance(now));
    return random.chi_square(2 * prior.shape + average.df) / (2 * rate);
  }

  /// Draws the scale, where the classes' mean ratio is `s`.
  CUBREED_SHARED double draw_scale(double s, ScaleEvidence evidence, RandomStream random) const {
    const VariancePrior of_scale{evidence.prior_mean / s, prior.average.df};
    return of_scale.draw(evidence.statistic, evidence.included, random);
  }

  /// The log density of the loci that are in, up to a constant, with the scale integrated out.
  CUBREED_SHARED double log_density(double s, ScaleEvidence evidence) const {
    const double df = prior.average.df;
    const double spread = s * evidence.statistic / evidence.prior_mean;
    return evidence.included / 2 * log(s) -
           (is_fixed() ? spread : (df + evidence.included) * log1p(spread / (df - 2))) / 2;
  }

  /// The log of what multiplying the average variance by `factor` does to the prior density of its
  /// logarithm. It is now `relative` times its prior mean.
  CUBREED_SHARED double log_rescaling_ratio(double relative, double factor) const {
    const double df = prior.average.df;
    const double shape = prior.shape;
    if (shape == HUGE_VAL) return -(df * log(factor) + (df - 2) / relative * (1 / factor - 1)) / 2;
    const double odds = 2 * shape * relative / (df - 2);
    return shape * log(factor) - (shape + df / 2) * (log1p(odds * factor) - log1p(odds));
  }
};

}  // namespace cubreed
