#pragma once

#include <cmath>

#include "core/bayes/priors/settings.h"

// BayesA and BayesB (Meuwissen, Hayes and Goddard 2001). A locus that is in the model has
//   effect ~ N(0, v),  with its own v scaled inverse chi-square, whose mean is the scale.
// So the effects follow a t distribution. The average variance is fixed, or gamma.
namespace cubreed {

/// common_variance.h says what each function is for.
struct OwnVariances {
  static constexpr const char* kName = "own_variances";

  const MarkerSettings& prior;

  CUBREED_SHARED bool is_fixed() const { return prior.shape == HUGE_VAL; }

  CUBREED_SHARED double locus_variance(const double* now, double effect,
                                       RandomStream random) const {
    const VariancePrior own{now[MarkerSettings::kScale], prior.average.df};
    const bool counts = effect != 0 && !is_planted(Fault::kOwnVariance);
    return own.draw(effect * effect, counts ? 1 : 0, random);
  }

  CUBREED_SHARED double scale_statistic(const double* now, double effect,
                                        RandomStream random) const {
    return 1 / locus_variance(now, effect, random);
  }

  CUBREED_SHARED double draw_prior_mean(const double* /*now*/, RandomStream /*random*/) const {
    return prior.average.mean;
  }

  CUBREED_SHARED double draw_scale(double s, ScaleEvidence evidence, RandomStream random) const {
    if (is_fixed()) return evidence.prior_mean / s;
    const double rate = prior.shape / evidence.prior_mean + added_rate(s, evidence);
    const double df = 2 * prior.shape + evidence.included * prior.average.df;
    return random.chi_square(df) / (2 * rate * s);
  }

  CUBREED_SHARED double log_density(double s, ScaleEvidence evidence) const {
    const double added_shape = evidence.included * prior.average.df / 2;
    const double spread = evidence.prior_mean * added_rate(s, evidence);
    return -added_shape * log(s) -
           (is_fixed() ? spread : (prior.shape + added_shape) * log1p(spread / prior.shape));
  }

  CUBREED_SHARED double log_rescaling_ratio(double relative, double factor) const {
    return prior.shape * (log(factor) - relative * (factor - 1));
  }

 private:
  /// What the loci's variances add to the rate of the average's gamma density.
  CUBREED_SHARED double added_rate(double s, ScaleEvidence evidence) const {
    return (prior.average.df - 2) * evidence.statistic / (2 * s);
  }
};

}  // namespace cubreed
