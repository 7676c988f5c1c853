#pragma once

#include <cmath>

#include "core/model/variance_prior.h"

// Every marker prior is a mixture of normals. With mixture weights p, a locus is in class 0 and has
// no effect with chance p[0], which is prob_zero. In class c its effect has a variance whose mean
// is
//   ratio[c] * scale.
// The user's prior is on the average variance over all loci, scale * sum of p[c] ratio[c].
// A family (marker_prior.h lists them) says how the variances of single loci relate to the scale.
namespace cubreed {

struct MarkerSettings {
  static constexpr int kMostClasses = 8;
  // A chain's parameters are the scale and then each class's mixture weight.
  static constexpr int kScale = 0;
  static constexpr int kWeights = 1;

  VariancePrior average;
  double markers = 0;  // Those that vary.
  int classes = 0;
  double ratio[kMostClasses] = {};           // Rising from 0 to 1.
  double mixture_weight[kMostClasses] = {};  // Unused if they are estimated.
  bool estimate_weights = false;
  /// The prior mean of the average has a gamma prior of this shape. Infinity fixes it.
  double shape = HUGE_VAL;

  CUBREED_SHARED int parameters() const { return kWeights + classes; }

  CUBREED_SHARED double mean_ratio(const double* weights) const {
    double mean = 0;
    for (int c = 1; c < classes; ++c) mean += weights[c] * ratio[c];
    return mean;
  }

  /// At a chain's parameters `now`.
  CUBREED_SHARED double average_variance(const double* now) const {
    return now[kScale] * mean_ratio(now + kWeights);
  }

  /// The sum of squares of a locus's effects, standardised but for the scale, and their number.
  struct Squares {
    double total;
    int count;
  };

  /// Draws the class of a locus given its effect. For one that is out, it is the class that the
  /// locus would have if it were in.
  CUBREED_SHARED int draw_class(const double* now, double effect, RandomStream random) const {
    return draw_class(now, {effect * effect, 1}, random);
  }

  CUBREED_SHARED int draw_class(const double* now, Squares squares, RandomStream random) const {
    if (classes == 2) return 1;
    const double spread = squares.total / (2 * now[kScale]);
    double below[kMostClasses] = {};
    for (int c = 1; c < classes; ++c) {
      double density = spread == 0 ? 1 : exp(spread - spread / ratio[c]);
      for (int k = 0; k < squares.count && spread != 0; ++k) density /= sqrt(ratio[c]);
      below[c] = below[c - 1] + now[kWeights + c] * density;
    }
    const double point = random.uniform() * below[classes - 1];
    int c = 1;
    while (c < classes - 1 && below[c] <= point) ++c;
    return c;
  }
};

/// What the scale and the mixture weights are drawn from.
struct ScaleEvidence {
  double statistic;   // The sum of a family's scale_statistic() over the loci that are in.
  double included;    // Their number.
  double prior_mean;  // From the family's draw_prior_mean().
};

}  // namespace cubreed
