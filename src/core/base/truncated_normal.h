#pragma once

#include <cmath>

#include "core/base/portable.h"

// The standard normal distribution truncated to (low, high), as the threshold model's liabilities
// need it. With Phi the normal distribution function,
//   mass = Phi(high) - Phi(low),    quantile(u) = Phi^-1(Phi(low) + u mass).
namespace cubreed {

/// Returns 1 - Phi(x), the probability that a standard normal variable is above `x`.
CUBREED_SHARED inline double upper_tail(double x) { return erfc(x * 0.7071067811865476) / 2; }

/// Inverts upper_tail() for a probability of a half or less. It starts from formula 26.2.23 of
/// Abramowitz and Stegun, which is within 5e-4, and makes two iterations of Halley's method.
CUBREED_SHARED inline double upper_quantile(double probability) {
  const double t = sqrt(-2 * log(probability));
  double x = t - (2.515517 + t * (0.802853 + t * 0.010328)) /
                     (1 + t * (1.432788 + t * (0.189269 + t * 0.001308)));
  for (int iteration = 0; iteration < 2; ++iteration) {
    const double newton = (upper_tail(x) - probability) * 2.5066282746310002 * exp(x * x / 2);
    x += newton / (1 - x * newton / 2);
  }
  return x;
}

/// Either limit may be infinite. An interval that lies mostly below zero is reflected, so that the
/// tail probabilities are small and no digits are lost in subtracting them.
struct TruncatedNormal {
  double low;
  double high;

  CUBREED_SHARED double mass() const {
    return low + high < 0 ? upper_tail(-high) - upper_tail(-low)
                          : upper_tail(low) - upper_tail(high);
  }

  CUBREED_SHARED double quantile(double probability) const {
    return low + high < 0 ? -rising_quantile(-high, -low, 1 - probability)
                          : rising_quantile(low, high, probability);
  }

 private:
  CUBREED_SHARED static double rising_quantile(double from, double to, double probability) {
    // Beyond this the tail probability is near underflow, and Rayleigh's tail approximates it well.
    constexpr double kFarthest = 35;
    if (from > kFarthest) {
      return sqrt(from * from - 2 * log1p(probability * expm1((from * from - to * to) / 2)));
    }
    const double above = (1 - probability) * upper_tail(from) + probability * upper_tail(to);
    if (above <= 0.5) return upper_quantile(above);
    return -upper_quantile((1 - probability) * upper_tail(-from) + probability * upper_tail(-to));
  }
};

}  // namespace cubreed
