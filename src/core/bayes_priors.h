#pragma once

#include <cmath>

#include "core/random.h"

// The full conditionals of BayesC's marker effects and variances; docs/methods.md derives them.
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
};

/// The effects that are not zero.
struct EffectTotals {
  double count;
  double sum_of_squares;
};

struct MarkerPrior {
  VariancePrior included;  // Of the marker variance times (1 - prob_zero).
  double markers = 0;      // Those that vary.
  double prob_zero = 0;    // Unused if it is estimated.
  bool estimate_prob_zero = false;

  CUBREED_SHARED VariancePrior marker_variance(double current_prob_zero) const {
    return {included.mean / (1 - current_prob_zero), included.df};
  }

  /// The log density of q = 1 - prob_zero, up to a constant, with the marker variance integrated
  /// out.
  CUBREED_SHARED double log_density(double q, EffectTotals totals) const {
    const double indicators = 1.5 * totals.count * log(q) + (markers - totals.count) * log1p(-q);
    const double spread = q * totals.sum_of_squares / included.mean;
    if (included.is_fixed()) return indicators - spread / 2;
    return indicators - (included.df + totals.count) / 2 * log1p(spread / (included.df - 2));
  }

  /// One step of a slice sampler that shrinks the whole of (0, 1) (Neal 2003).
  CUBREED_SHARED double draw_prob_zero(double current, EffectTotals totals,
                                       RandomStream random) const {
    const double from = 1 - current;
    const double level = log_density(from, totals) + log(random.uniform());
    double low = 0;
    double high = 1;
    // The bracket closes on `from` long before this; only a NaN density gets to the end.
    for (int attempt = 0; attempt < 500; ++attempt) {
      const double q = low + (high - low) * random.uniform();
      if (log_density(q, totals) > level) return 1 - q;
      (q < from ? low : high) = q;
    }
    return current;
  }
};

/// The conditional of one locus, given everything else, in one iteration of one chain.
/// `xx` is the locus's x'Wx, and rhs is x'W(e + x a) at its current effect a.
class LocusSampler {
 public:
  struct Variances {
    double residual;
    double marker;
    double prob_zero;
  };

  CUBREED_SHARED LocusSampler(RandomKey key, int chain, int iteration, Variances variances)
      : key_(key),
        chain_(chain),
        iteration_(iteration),
        residual_(variances.residual),
        ridge_(variances.residual / variances.marker),
        odds_zero_(variances.prob_zero / (1 - variances.prob_zero)) {}

  /// The locus is in the model if rhs^2 exceeds this: the usual test of a uniform against the
  /// chance of inclusion, solved for rhs^2.
  CUBREED_SHARED float threshold(Index marker, double xx) const {
    const double u = stream(Purpose::kInclusion, marker).uniform();
    const double lhs = xx + ridge_;
    const double odds = u / (1 - u) * odds_zero_ * sqrt(lhs / ridge_);
    return static_cast<float>(2 * residual_ * lhs * log(odds));
  }

  /// The effect of a locus that is in the model is rhs * gain + noise.
  CUBREED_SHARED float gain(double xx) const { return static_cast<float>(1 / (xx + ridge_)); }

  CUBREED_SHARED float noise(Index marker, double xx) const {
    const double z = stream(Purpose::kEffect, marker).normal();
    return static_cast<float>(z * sqrt(residual_ / (xx + ridge_)));
  }

 private:
  CUBREED_SHARED RandomStream stream(Purpose purpose, Index marker) const {
    return {key_, chain_, iteration_, purpose, marker};
  }

  RandomKey key_;
  int chain_;
  int iteration_;
  double residual_;
  double ridge_;
  double odds_zero_;
};

}  // namespace cubreed
