#pragma once

#include <cmath>

#include "core/base/random.h"
#include "core/bayes/planted_faults.h"

// The scaled inverse chi-square prior of a variance v, by its mean m and degrees of freedom df.
// Given k normal effects whose squares sum to S,
//   v = (S + m (df - 2)) / chi-square(df + k).
namespace cubreed {

struct VariancePrior {
  double mean = 1;
  double df = 4;  // Infinity fixes the variance at its mean.

  /// REML takes no priors, so `from` may be absent.
  template <class Input>
  static VariancePrior read(const Input& from) {
    if (from.is_null()) return {};
    const VariancePrior prior{from["variance"].number(), from["df"].number()};
    from.require(prior.mean >= 0 && prior.df > 0, "has a negative variance or degrees of freedom");
    return prior;
  }

  CUBREED_SHARED bool is_fixed() const { return df == HUGE_VAL; }

  CUBREED_SHARED double draw(double sum_of_squares, double count, RandomStream random) const {
    if (is_fixed()) return mean;
    if (is_planted(Fault::kDegreeOfFreedom)) ++count;
    return (sum_of_squares + mean * (df - 2)) / random.chi_square(df + count);
  }

  /// A start within a factor of two of the mean, so that R-hat can tell chains apart.
  CUBREED_SHARED double start(RandomStream random) const {
    return is_fixed() ? mean : mean * pow(4.0, random.uniform() - 0.5);
  }
};

}  // namespace cubreed
