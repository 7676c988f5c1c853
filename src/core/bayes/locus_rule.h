#pragma once

#include <cmath>

#include "core/base/random.h"

// The rule that decides a locus in a sweep, for both back ends.
namespace cubreed {

/// What becomes of the shares when the odds of being in the model are multiplied by `factor`.
struct LeapedShares {
  double prob_zero;
  double growth;  // Of every other share. The scale shrinks by as much.

  CUBREED_SHARED static LeapedShares from(double prob_zero, double factor) {
    const double total = prob_zero + (1 - prob_zero) * factor;
    return {prob_zero / total, factor / total};
  }
};

/// The conditional of one locus, given its variance and everything else. `xx` is its x'Wx, and rhs
/// is x'W(e + x a) at its current effect a.
struct LocusSampler {
  RandomStream inclusion;
  RandomStream effect;
  double residual;
  double ridge;  // The residual variance over the locus's own.
  double prob_zero;

  /// The locus is in the model if rhs^2 exceeds this: the usual test of a uniform against the
  /// chance of inclusion, solved for rhs^2.
  CUBREED_SHARED float threshold(double xx) const {
    if (prob_zero == 0) return -HUGE_VALF;
    const double u = RandomStream(inclusion).uniform();
    const double lhs = xx + ridge;
    const double odds = u * prob_zero / ((1 - u) * (1 - prob_zero)) * sqrt(lhs / ridge);
    return static_cast<float>(2 * residual * lhs * log(odds));
  }

  /// The effect of a locus that is in the model is rhs * gain + noise.
  CUBREED_SHARED float gain(double xx) const { return static_cast<float>(1 / (xx + ridge)); }

  CUBREED_SHARED float noise(double xx) const {
    return static_cast<float>(RandomStream(effect).normal() * sqrt(residual / (xx + ridge)));
  }

  /// Under the parameters that a leap proposes (core/bayes/leap_steps.h).
  CUBREED_SHARED LocusSampler after_leap(double odds_factor) const {
    if (odds_factor == 1) return *this;
    const LeapedShares after = LeapedShares::from(prob_zero, odds_factor);
    return {inclusion, effect, residual, ridge * after.growth, after.prob_zero};
  }

  /// The log likelihood with the locus integrated out, less that with no effect.
  CUBREED_SHARED double log_evidence(double rhs, double xx) const {
    const double lhs = xx + ridge;
    const double fit = rhs * rhs / (2 * residual * lhs);
    return fit + log(prob_zero * exp(-fit) + (1 - prob_zero) * sqrt(ridge / lhs));
  }
};

}  // namespace cubreed
