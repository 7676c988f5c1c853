#pragma once

#include <cmath>

#include "core/base/portable.h"

namespace cubreed {

/// The chance that a standard normal is above `x`.
CUBREED_SHARED inline double upper_tail(double x) { return erfc(x * 0.7071067811865476) / 2; }

/// Its inverse, for a chance of a half or less: the start of Abramowitz and Stegun (26.2.23), which
/// is within 5e-4, and two of Halley's steps.
CUBREED_SHARED inline double upper_quantile(double chance) {
  const double t = sqrt(-2 * log(chance));
  double x = t - (2.515517 + t * (0.802853 + t * 0.010328)) /
                     (1 + t * (1.432788 + t * (0.189269 + t * 0.001308)));
  for (int step = 0; step < 2; ++step) {
    const double newton = (upper_tail(x) - chance) * 2.5066282746310002 * exp(x * x / 2);
    x += newton / (1 - x * newton / 2);
  }
  return x;
}

/// A standard normal between two limits, either of which may be infinite. It is worked out on the
/// side where the tail is small, so that nothing cancels.
struct TruncatedNormal {
  double low;
  double high;

  CUBREED_SHARED double mass() const {
    return low + high < 0 ? upper_tail(-high) - upper_tail(-low)
                          : upper_tail(low) - upper_tail(high);
  }

  CUBREED_SHARED double quantile(double share) const {
    return low + high < 0 ? -rising_quantile(-high, -low, 1 - share)
                          : rising_quantile(low, high, share);
  }

 private:
  CUBREED_SHARED static double rising_quantile(double from, double to, double share) {
    constexpr double kFarthest = 35;  // Beyond it the tail underflows, and is all but Rayleigh's.
    if (from > kFarthest) {
      return sqrt(from * from - 2 * log1p(share * expm1((from * from - to * to) / 2)));
    }
    const double above = (1 - share) * upper_tail(from) + share * upper_tail(to);
    if (above <= 0.5) return upper_quantile(above);
    return -upper_quantile((1 - share) * upper_tail(-from) + share * upper_tail(-to));
  }
};

}  // namespace cubreed
