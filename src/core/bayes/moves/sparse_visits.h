#pragma once

#include "core/bayes/terms/marker_state.h"

// Learns how often a sparse sweep should visit each locus that is out of the model. A locus's visit
// weight is the fraction of iterations in which it was in, over the prior odds at the time, with
// later iterations counting more. Loci::visit_chance() turns that into a chance. Any chances leave
// the posterior as it is once they stop changing, which they do at the end of the burn-in.
namespace cubreed {

/// It runs once the iteration has been counted.
struct LearnVisits {
  CUBREED_SHARED static Index count(const Chain&, const MarkerState& t) { return t.locus_count; }

  CUBREED_SHARED void operator()(const Chain& c, const MarkerState& t, Index locus) const {
    const Loci& loci = t.loci;
    const double prob_zero = loci.prior_parameters(loci.set_of(locus))[MarkerPrior::kWeights];
    const double seen = loci.effect[locus] == 0 ? 0 : prob_zero / (1 - prob_zero);
    loci.visit_weight[locus] += (seen - loci.visit_weight[locus]) * 2 / (*c.iteration + 1);
  }
};

}  // namespace cubreed
