#pragma once

#include <algorithm>

#include "core/bayes/terms/factor_levels.h"

// A random term: independent levels u ~ N(0, variance), drawn as in factor_levels.h.
//
// Adding a constant to its q levels and taking it from the absorbed factor's leaves the likelihood
// alone, so the constant follows the prior:
//   shift ~ N(-mean(u), variance / q).
// Without this draw, a term of a few large levels mixes very slowly.
namespace cubreed {

struct RandomLevels : FactorLevels {
  using Spec = RandomTerm;

  VariancePrior prior;
  int number;  // Among the model's random terms, from one. It addresses the shift's random numbers.
  int absorbed_levels;
  double* absorbed_level;
  double* shift;
  Moments level_tally;

  static void declare(const Spec& spec, Positions& positions) {
    positions.add_parameters(spec.name, "variance");
    positions.add_to_array(spec.name, "level", spec.factor.levels);
    declare_moments(positions, spec.name, "location", spec.factor.levels);
  }

  template <class Memory>
  static auto upload(const Spec& spec, Memory& memory) {
    const Model& model = memory.model();
    const auto terms = model.all<RandomTerm>();
    const auto number =
        static_cast<int>(std::find(terms.begin(), terms.end(), &spec) - terms.begin()) + 1;
    const auto own =
        upload_levels(spec.name, spec.factor, memory.position(spec.name, "variance"), memory);
    const auto& fixed = model.only<FixedTerm>();
    const auto absorbed = memory.saved(fixed.name, "level");
    const auto shift = memory.scratch(1);
    const auto tally = memory.moments(spec.name, "location");
    return [=, prior = spec.prior, absorbed_levels = fixed.absorbed.levels](int k) {
      return RandomLevels{own(k), prior, number, absorbed_levels, absorbed[k], shift[k], tally[k]};
    };
  }

  struct DrawShift {
    CUBREED_SHARED static SumShape shape(const Chain&, const RandomLevels& t) {
      return {t.absorbed_levels > 0 ? 1 : 0, t.levels};
    }
    CUBREED_SHARED static Index length(const Chain&, const RandomLevels& t, Index) {
      return t.levels;
    }
    CUBREED_SHARED static double addend(const Chain&, const RandomLevels& t, Index, Index i) {
      return t.level[i];
    }
    CUBREED_SHARED static void finish(const Chain& c, const RandomLevels& t, Index, double total) {
      const double z = c.stream(Purpose::kShift, t.number).normal();
      *t.shift = z * sqrt(c.parameter[t.variance] / t.levels) - total / t.levels;
    }
  };

  struct ApplyShift {
    CUBREED_SHARED static Index count(const Chain&, const RandomLevels& t) {
      return t.absorbed_levels > 0 ? larger(t.absorbed_levels, t.levels) : 0;
    }
    CUBREED_SHARED void operator()(const Chain&, const RandomLevels& t, Index i) const {
      if (i < t.absorbed_levels) t.absorbed_level[i] -= *t.shift;
      if (i < t.levels) t.level[i] += *t.shift;
    }
  };

  template <class Runner>
  static void draw_effects(Runner& run) {
    run.sum(DrawLevels{});
    run.sum(DrawShift{});
    run.each(ApplyShift{});
  }

  CUBREED_SHARED void start(const Chain& c) const {
    c.parameter[variance] = prior.start(c.stream(Purpose::kStart, variance));
  }

  CUBREED_SHARED SumShape sums(const Chain& /*c*/) const { return {1, levels}; }
  CUBREED_SHARED Index sum_length(const Chain& /*c*/, Index /*k*/) const { return levels; }
  CUBREED_SHARED double addend(const Chain& /*c*/, Index /*k*/, Index i) const {
    return square(level[i]);
  }

  CUBREED_SHARED void draw_parameters(const Chain& c, const double* sum) const {
    c.parameter[variance] = prior.draw(sum[0], levels, c.stream(Purpose::kParameter, variance));
  }

  CUBREED_SHARED Index tally_count() const { return levels; }

  CUBREED_SHARED void tally(const Chain& /*c*/, Index i, double reciprocal) const {
    level_tally.add(i, level[i], reciprocal);
  }
};

}  // namespace cubreed
