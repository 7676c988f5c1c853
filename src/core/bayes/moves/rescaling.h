#pragma once

#include "core/bayes/terms/marker_state.h"

// A Metropolis move that multiplies every effect by a factor, and every scale by its square. That
// moves the genetic variance far more than many small effects let a scale move alone. With g = X a
// and y the records less all other effects, the likelihood gives the proposal
//   factor ~ N(g'Wy / g'Wg, residual variance / g'Wg),
// and the ratio is that of the priors of the log scales, over the factor.
//
// Among sparse sweeps the factor is over-relaxed: it correlates negatively with the present one,
// which is 1. That proposal is reversible under the same normal, so the ratio stays as it is.
namespace cubreed {

constexpr double kRescalingRelaxation = -0.9;

/// The marker term's first sums.
enum RescalingSum : int { kValueSquares, kValueProducts, kRescalingSums };

CUBREED_SHARED inline double rescaling_addend(const TraitMarkers& t, Index sum, Index i) {
  const int individual = t.recorded[i];
  const double value = t.value[individual];
  return value *
         (sum == kValueSquares ? t.by_individual.weight[individual] * value : t.target[individual]);
}

/// The factor, which is 1 if the move is refused or a variance is fixed.
CUBREED_SHARED inline double draw_rescaling(const Loci& loci, const double* sum) {
  const double squares = sum[kValueSquares];
  if (squares == 0) return 1;
  for (int set = 0; set < loci.set_count; ++set) {
    if (loci.sets[set].prior.is_fixed()) return 1;
  }
  RandomStream random = loci.stream(Purpose::kRescaling, 0);
  const double correlation = loci.swap_interval > 0 ? kRescalingRelaxation : 0;
  const double fresh = is_planted(Fault::kRescalingNoise) ? 1 : 1 - square(correlation);
  const double factor = (1 - correlation) * sum[kValueProducts] / squares + correlation +
                        random.normal() * sqrt(fresh * loci.residual_variance() / squares);
  if (!(factor > 0)) return 1;
  double log_ratio = is_planted(Fault::kRescalingJacobian) ? 0 : -log(factor);
  for (int set = 0; set < loci.set_count; ++set) {
    log_ratio +=
        loci.sets[set].prior.log_rescaling_ratio(loci.prior_parameters(set), square(factor));
  }
  return log(random.uniform()) < log_ratio ? factor : 1;
}

struct ApplyRescaling : OverLociAndIndividuals {
  CUBREED_SHARED void operator()(const Chain&, const TraitMarkers& t, Index i) const {
    if (i < t.locus_count) t.loci.effect[i] = static_cast<float>(t.loci.effect[i] * *t.rescaling);
    if (i < t.value_count) t.value[i] *= *t.rescaling;
  }
};

}  // namespace cubreed
