#pragma once

#include <algorithm>
#include <cmath>
#include <iterator>

#include "core/bayes/priors/common_variance.h"
#include "core/bayes/priors/own_variances.h"

// The updates of a marker prior's parameters, for any family. The mixture weights also scale the
// effects (settings.h), so their conditional is not a Dirichlet distribution. With n[c] loci in
// class c, and s the mean ratio, it is
//   the product of p[c]^n[c], times exp(the family's log_density(s)).
namespace cubreed {

template <class... Families>
struct MarkerPriorOf : MarkerSettings {
  int family = 0;  // Its place among the Families.

  /// From engine_marker_prior() in R/model_term_markers.R.
  template <class Input>
  static MarkerPriorOf read(const Input& from) {
    MarkerPriorOf prior;
    const auto ratios = from["ratios"].finite();
    prior.classes = static_cast<int>(ratios.size());
    from["ratios"].require(prior.classes >= 2 && prior.classes <= kMostClasses,
                           "has too few or too many classes");
    const auto weights = from["mixture_weights"].sized_or_empty(prior.classes).finite();
    std::copy(ratios.begin(), ratios.end(), prior.ratio);
    std::copy(weights.begin(), weights.end(), prior.mixture_weight);
    prior.estimate_weights = weights.empty();
    prior.average = VariancePrior::read(from.filled());
    prior.markers = from["markers"].number();
    prior.shape = from["shape"].number();
    const char* const names[] = {Families::kName...};
    const auto* const found = std::find(std::begin(names), std::end(names), from["family"].text());
    from["family"].require(found != std::end(names), "is not a family of priors");
    prior.family = static_cast<int>(found - std::begin(names));
    return prior;
  }

  CUBREED_SHARED bool is_fixed() const {
    return with_family([](auto own) { return own.is_fixed(); });
  }

  CUBREED_SHARED double locus_variance(const double* now, double effect,
                                       RandomStream random) const {
    return with_family([&](auto own) { return own.locus_variance(now, effect, random); });
  }

  /// What a locus that is in the model adds to the sum behind parameter `k`: the family's statistic
  /// for the scale, and for a mixture weight, 1 if the locus is in that class.
  CUBREED_SHARED double statistic(int k, const double* now, double effect,
                                  RandomStream random) const {
    if (k != kScale) return draw_class(now, effect, random) == k - kWeights ? 1 : 0;
    return with_family([&](auto own) { return own.scale_statistic(now, effect, random); });
  }

  /// `stream(k)` gives the random numbers for parameter k. Where the weights are estimated, from a
  /// tenth of `most_included` to the whole of that fraction of the loci start in the model.
  template <class Streams>
  CUBREED_SHARED void start(double* now, double most_included, const Streams& stream) const {
    double* weights = now + kWeights;
    for (int c = 0; c < classes; ++c) weights[c] = mixture_weight[c];
    if (estimate_weights) {
      // Each class has as much of the variance.
      const double included = most_included * pow(0.1, stream(kWeights).uniform());
      double total = 0;
      for (int c = 1; c < classes; ++c) total += 1 / ratio[c];
      for (int c = 1; c < classes; ++c) weights[c] = included / ratio[c] / total;
      weights[0] = 1 - included;
    }
    now[kScale] = (is_fixed() ? average.mean : average.start(stream(kScale))) / mean_ratio(weights);
  }

  /// `sum` has the sum of statistic() for each parameter.
  template <class Streams>
  CUBREED_SHARED void draw(double* now, const double* sum, const Streams& stream) const {
    // The weight of class 0 follows from the others, so its random numbers are free for this.
    const double prior_mean =
        with_family([&](auto own) { return own.draw_prior_mean(now, stream(kWeights)); });
    ScaleEvidence evidence{sum[kScale], 0, prior_mean};
    for (int c = 1; c < classes; ++c) evidence.included += sum[kWeights + c];
    draw_weights(now, sum + kWeights, stream, [&](double s) {
      return with_family([&](auto own) { return own.log_density(s, evidence); });
    });
    const double s = mean_ratio(now + kWeights);
    now[kScale] =
        with_family([&](auto own) { return own.draw_scale(s, evidence, stream(kScale)); });
  }

  /// Draws any mixture weights that are estimated. `members` counts the loci of each class but the
  /// first, and `of_effects(s)` is the log density of their effects where the mean ratio is s.
  template <class Streams, class Density>
  CUBREED_SHARED void draw_weights(double* now, const double* members, const Streams& stream,
                                   const Density& of_effects) const {
    for (int c = 1; estimate_weights && c < classes; ++c) {
      draw_weight(now + kWeights, c, members[c], of_effects, stream(kWeights + c));
    }
  }

  /// The log of what multiplying the scale by `factor` does to the prior density of its logarithm.
  CUBREED_SHARED double log_rescaling_ratio(const double* now, double factor) const {
    const double relative = average_variance(now) / average.mean;
    return with_family([&](auto own) { return own.log_rescaling_ratio(relative, factor); });
  }

 private:
  /// The result of `job` for this prior's family.
  template <class Job>
  CUBREED_SHARED auto with_family(const Job& job) const {
    decltype(job(CommonVariance{*this})) result{};
    int place = 0;
    ((family == place++ ? void(result = job(Families{*this})) : void()), ...);
    return result;
  }

  /// Draws the weight of class `c`, while the others keep their proportions. It is one update of a
  /// slice sampler that shrinks the whole of (0, 1) (Neal 2003).
  template <class Density>
  CUBREED_SHARED void draw_weight(double* weights, int c, double members, const Density& of_effects,
                                  RandomStream random) const {
    const double from = weights[c];
    weights[c] = 0;
    double rest = 0;
    for (int other = 0; other < classes; ++other) rest += weights[other];
    const double rest_ratio = mean_ratio(weights) / rest;
    const auto density = [&](double x) {
      const double s = x * ratio[c] + (1 - x) * rest_ratio;
      return members * log(x) + (markers - members + classes - 2) * log1p(-x) +
             (is_planted(Fault::kBetaDraw) ? 0 : of_effects(s));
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
    for (int other = 0; other < classes; ++other) weights[other] *= (1 - x) / rest;
    weights[c] = x;
  }
};

/// A new family is added here.
using MarkerPrior = MarkerPriorOf<CommonVariance, OwnVariances>;

}  // namespace cubreed
