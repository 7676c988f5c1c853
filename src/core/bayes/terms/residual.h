#pragma once

#include "core/bayes/terms/term.h"
#include "core/model/terms.h"

// The residual variance, which is drawn from the sum of weight * residual^2 over the records.
namespace cubreed {

struct Residual : SampledTerm {
  using Spec = ResidualTerm;

  VariancePrior prior;

  static void declare(const Spec& spec, Positions& positions) {
    positions.place_parameter(spec.name, "variance", kResidualVariance);
  }

  template <class Memory>
  static auto upload(const Spec& spec, Memory& /*memory*/) {
    return [prior = spec.prior](int /*chain*/) { return Residual{{}, prior}; };
  }

  CUBREED_SHARED void start(const Chain& c) const {
    c.parameter[kResidualVariance] = prior.start(c.stream(Purpose::kStart, kResidualVariance));
  }

  CUBREED_SHARED SumShape sums(const Chain& c) const { return {1, c.records}; }
  CUBREED_SHARED Index sum_length(const Chain& c, Index /*k*/) const { return c.records; }

  CUBREED_SHARED double addend(const Chain& c, Index /*k*/, Index record) const {
    const double weight = c.weight[record];
    return (is_planted(Fault::kResidualWeights) ? sqrt(weight) : weight) *
           square(c.residual_of(record));
  }

  CUBREED_SHARED void draw_parameters(const Chain& c, const double* sum) const {
    c.parameter[kResidualVariance] = prior.draw(sum[0], static_cast<double>(c.records),
                                                c.stream(Purpose::kParameter, kResidualVariance));
  }
};

}  // namespace cubreed
