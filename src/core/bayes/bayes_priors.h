#pragma once

#include <cmath>

#include "core/base/random.h"
#include "core/bayes/locus_rule.h"

// The full conditionals of the marker effects and the variances; docs/methods.md derives them.
namespace cubreed {

/// A scaled inverse chi-square prior. Infinite `df` fixes the variance at `mean`.
struct VariancePrior {
  double mean = 1;
  double df = 4;

  CUBREED_SHARED bool is_fixed() const { return df == HUGE_VAL; }

  /// Draws the variance of `count` normal effects whose squares sum to `sum_of_squares`.
  CUBREED_SHARED double draw(double sum_of_squares, double count, RandomStream random) const {
    if (is_fixed()) return mean;
    return (sum_of_squares + mean * (df - 2)) / random.chi_square(df + count);
  }

  /// A start within a factor of two of the mean, so that R-hat can tell chains apart.
  CUBREED_SHARED double start(RandomStream random) const {
    return is_fixed() ? mean : mean * pow(4.0, random.uniform() - 0.5);
  }
};

/// Every marker prior. A locus is in class 0, with no effect, or in a class c whose variance is
/// ratio[c] times the `scale`. With `own_variances` there is one such class, and each locus has a
/// variance of its own, whose mean is the scale.
///
/// Its parameters are the scale and then each class's share. Their totals, in the same order, are
/// the sum of scale_term() and the number of loci in each class but the first.
struct MarkerPrior {
  static constexpr int kMostClasses = 8;
  static constexpr int kScale = 0;
  static constexpr int kShares = 1;

  VariancePrior average;  // Of the variance of an effect, over the loci both in and out.
  double markers = 0;     // Those that vary.
  int classes = 0;
  double ratio[kMostClasses] = {};  // Rising from 0 to 1.
  double share[kMostClasses] = {};  // Unused if they are estimated.
  bool estimate_shares = false;
  bool own_variances = false;
  /// The mean of the loci's variance, or of their own variances, has a gamma prior of this shape.
  /// Infinity fixes it.
  double shape = HUGE_VAL;

  CUBREED_SHARED int parameters() const { return kShares + classes; }
  CUBREED_SHARED bool is_fixed() const {
    return own_variances ? shape == HUGE_VAL : average.is_fixed();
  }

  /// `stream(k)` gives the random numbers for parameter k.
  template <class Streams>
  CUBREED_SHARED void start(double* now, const Streams& stream) const {
    double* shares = now + kShares;
    for (int c = 0; c < classes; ++c) shares[c] = share[c];
    if (estimate_shares) {
      // A twentieth to a half of the loci are in, and each class has as much of the variance.
      const double included = 0.5 * pow(0.1, stream(kShares).uniform());
      double total = 0;
      for (int c = 1; c < classes; ++c) total += 1 / ratio[c];
      for (int c = 1; c < classes; ++c) shares[c] = included / ratio[c] / total;
      shares[0] = 1 - included;
    }
    now[kScale] = (is_fixed() ? average.mean : average.start(stream(kScale))) / mean_ratio(shares);
  }

  /// Draws the class of a locus given its effect. For one that is out, it is the class that the
  /// locus would have if it were in.
  CUBREED_SHARED int draw_class(const double* now, double effect, RandomStream random) const {
    if (classes == 2) return 1;
    const double spread = effect * effect / (2 * now[kScale]);
    double below[kMostClasses] = {};
    for (int c = 1; c < classes; ++c) {
      const double density = effect == 0 ? 1 : exp(spread - spread / ratio[c]) / sqrt(ratio[c]);
      below[c] = below[c - 1] + now[kShares + c] * density;
    }
    const double point = random.uniform() * below[classes - 1];
    int c = 1;
    while (c < classes - 1 && below[c] <= point) ++c;
    return c;
  }

  /// Draws the variance of a locus given its effect, in the same way.
  CUBREED_SHARED double locus_variance(const double* now, double effect,
                                       RandomStream random) const {
    if (!own_variances) return now[kScale] * ratio[draw_class(now, effect, random)];
    const VariancePrior own{now[kScale], average.df};
    return own.draw(effect * effect, effect == 0 ? 0 : 1, random);
  }

  /// What a locus that is in the model says of the scale.
  CUBREED_SHARED double scale_term(const double* now, double effect, RandomStream random) const {
    if (own_variances) return 1 / locus_variance(now, effect, random);
    return effect * effect / ratio[draw_class(now, effect, random)];
  }

  template <class Streams>
  CUBREED_SHARED void draw(double* now, const double* total, const Streams& stream) const {
    Totals totals{total[kScale], 0, draw_prior_mean(now, stream(kShares))};
    for (int c = 1; c < classes; ++c) totals.included += total[kShares + c];
    for (int c = 1; estimate_shares && c < classes; ++c) {
      draw_share(now + kShares, c, total[kShares + c], totals, stream(kShares + c));
    }
    now[kScale] = draw_scale(mean_ratio(now + kShares), totals, stream(kScale));
  }

  /// The log of what a leap does to the prior density of the log odds.
  CUBREED_SHARED double log_leap_ratio(const double* now, double factor) const {
    if (factor == 1) return 0;
    const LeapedShares after = LeapedShares::from(now[kShares], factor);
    return (classes - 1) * log(after.growth) + log(after.prob_zero / now[kShares]);
  }

  CUBREED_SHARED void leap(double* now, double factor) const {
    if (factor == 1) return;
    const LeapedShares after = LeapedShares::from(now[kShares], factor);
    now[kScale] /= after.growth;
    now[kShares] = after.prob_zero;
    for (int c = 1; c < classes; ++c) now[kShares + c] *= after.growth;
  }

  /// The log of what multiplying the scale by `factor` does to the prior density of its logarithm.
  CUBREED_SHARED double log_rescaling_ratio(const double* now, double factor) const {
    const double relative = now[kScale] * mean_ratio(now + kShares) / average.mean;
    if (own_variances) return shape * (log(factor) - relative * (factor - 1));
    if (shape != HUGE_VAL) {
      const double odds = 2 * shape * relative / (average.df - 2);
      return shape * log(factor) - (shape + average.df / 2) * (log1p(odds * factor) - log1p(odds));
    }
    return -(average.df * log(factor) + (average.df - 2) / relative * (1 / factor - 1)) / 2;
  }

 private:
  struct Totals {
    double scale;
    double included;
    double prior_mean;  // Of the average, where the loci share one variance.
  };

  /// An estimated mean of a shared variance is drawn afresh whenever it is needed, and is no part
  /// of the chain's state: every other step has it integrated out.
  CUBREED_SHARED double draw_prior_mean(const double* now, RandomStream random) const {
    if (own_variances || shape == HUGE_VAL) return average.mean;
    const double variance = now[kScale] * mean_ratio(now + kShares);
    const double rate = shape / average.mean + (average.df - 2) / (2 * variance);
    return random.chi_square(2 * shape + average.df) / (2 * rate);
  }

  CUBREED_SHARED double mean_ratio(const double* shares) const {
    double mean = 0;
    for (int c = 1; c < classes; ++c) mean += shares[c] * ratio[c];
    return mean;
  }

  /// With own variances: the rate that they add to the gamma density of the average.
  CUBREED_SHARED double added_rate(double s, Totals totals) const {
    return (average.df - 2) * totals.scale / (2 * s);
  }

  CUBREED_SHARED double draw_scale(double s, Totals totals, RandomStream random) const {
    if (!own_variances) {
      const VariancePrior prior{totals.prior_mean / s, average.df};
      return prior.draw(totals.scale, totals.included, random);
    }
    if (shape == HUGE_VAL) return average.mean / s;
    const double rate = shape / average.mean + added_rate(s, totals);
    return random.chi_square(2 * shape + totals.included * average.df) / (2 * rate * s);
  }

  /// The log density of the loci that are in, up to a constant, where the mean ratio is `s`. The
  /// scale is integrated out.
  CUBREED_SHARED double log_density(double s, Totals totals) const {
    const double df = average.df;
    if (own_variances) {
      const double added_shape = totals.included * df / 2;
      const double spread = average.mean * added_rate(s, totals);
      return -added_shape * log(s) -
             (shape == HUGE_VAL ? spread : (shape + added_shape) * log1p(spread / shape));
    }
    const double spread = s * totals.scale / totals.prior_mean;
    return totals.included / 2 * log(s) -
           (average.is_fixed() ? spread : (df + totals.included) * log1p(spread / (df - 2))) / 2;
  }

  /// Draws the share of class `c`, while the others keep their proportions. It is one step of a
  /// slice sampler that shrinks the whole of (0, 1) (Neal 2003).
  CUBREED_SHARED void draw_share(double* shares, int c, double members, Totals totals,
                                 RandomStream random) const {
    const double from = shares[c];
    shares[c] = 0;
    double rest = 0;
    for (int other = 0; other < classes; ++other) rest += shares[other];
    const double rest_ratio = mean_ratio(shares) / rest;
    const auto density = [&](double x) {
      return members * log(x) + (markers - members + classes - 2) * log1p(-x) +
             log_density(x * ratio[c] + (1 - x) * rest_ratio, totals);
    };
    const double level = density(from) + log(random.uniform());
    double low = 0;
    double high = 1;
    double x = from;
    // The bracket closes on `from` long before this; only a NaN density gets to the end.
    for (int attempt = 0; attempt < 500; ++attempt) {
      x = low + (high - low) * random.uniform();
      if (density(x) > level) break;
      (x < from ? low : high) = x;
    }
    for (int other = 0; other < classes; ++other) shares[other] *= (1 - x) / rest;
    shares[c] = x;
  }
};

}  // namespace cubreed
