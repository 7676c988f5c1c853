#pragma once

#include "core/bayes/terms/factor_levels.h"

// The fixed effects, under a flat prior. Their basis B is orthonormal under the weights W, so given
// all else its coefficients are independent:
//   coefficient ~ N(coefficient + B'We, residual variance).
// The levels of the absorbed factor follow.
namespace cubreed {

struct FixedEffects : FactorLevels {
  using Spec = FixedTerm;

  int coefficients;
  const double* basis;
  const double* to_effects;
  double* coefficient;
  double* basis_fit;          // By record: basis * coefficients.
  double* weighted_residual;  // By record, while the coefficients are drawn.
  Moments effect_tally;       // Of the user's own effects.

  static void declare(const Spec& spec, Positions& positions) {
    positions.add_to_array(spec.name, "coefficient", spec.coefficients);
    positions.add_to_array(spec.name, "level", spec.absorbed.levels);
    declare_moments(positions, spec.name, "location", spec.effects());
  }

  template <class Memory>
  static auto upload(const Spec& spec, Memory& memory) {
    const Index records = spec.coefficients > 0 ? memory.model().records() : 0;
    const auto basis_fit = memory.scratch(records);
    const auto weighted_residual = memory.scratch(records);
    if (records > 0) memory.add_to_records(basis_fit, nullptr);
    const auto absorbed = upload_levels(spec.name, spec.absorbed, -1, memory);
    const double* basis = memory.constant(spec.basis);
    const double* to_effects = memory.constant(spec.to_effects);
    const auto coefficient = memory.saved(spec.name, "coefficient");
    const auto tally = memory.moments(spec.name, "location");
    return [=, coefficients = spec.coefficients](int k) {
      return FixedEffects{absorbed(k),  coefficients,         basis,   to_effects, coefficient[k],
                          basis_fit[k], weighted_residual[k], tally[k]};
    };
  }

  struct OverRecords {
    CUBREED_SHARED static Index count(const Chain& c, const FixedEffects& t) {
      return t.coefficients > 0 ? c.records : 0;
    }
  };

  struct StoreWeightedResiduals : OverRecords {
    CUBREED_SHARED void operator()(const Chain& c, const FixedEffects& t, Index record) const {
      t.weighted_residual[record] = c.weight[record] * c.residual_of(record);
    }
  };

  struct DrawCoefficients {
    CUBREED_SHARED static SumShape shape(const Chain& c, const FixedEffects& t) {
      return {t.coefficients, c.records};
    }
    CUBREED_SHARED static Index length(const Chain& c, const FixedEffects&, Index) {
      return c.records;
    }
    CUBREED_SHARED static double addend(const Chain& c, const FixedEffects& t, Index column,
                                        Index record) {
      return t.basis[column * c.records + record] * t.weighted_residual[record];
    }
    CUBREED_SHARED static void finish(const Chain& c, const FixedEffects& t, Index column,
                                      double total) {
      const double z = c.stream(Purpose::kCoefficient, column).normal();
      t.coefficient[column] += total + z * sqrt(c.residual_variance());
    }
  };

  struct ApplyCoefficients : OverRecords {
    CUBREED_SHARED void operator()(const Chain& c, const FixedEffects& t, Index record) const {
      double fit = 0;
      for (int column = 0; column < t.coefficients; ++column) {
        fit += t.basis[column * c.records + record] * t.coefficient[column];
      }
      t.basis_fit[record] = fit;
    }
  };

  template <class Runner>
  static void draw_effects(Runner& run) {
    run.each(StoreWeightedResiduals{});
    run.sum(DrawCoefficients{});
    run.each(ApplyCoefficients{});
    run.sum(DrawLevels{});
  }

  template <class Runner>
  static void after_restoring(Runner& run) {
    run.each(ApplyCoefficients{});
  }

  CUBREED_SHARED Index tally_count() const { return coefficients + levels; }

  CUBREED_SHARED void tally(const Chain& /*c*/, Index i, double reciprocal) const {
    double effect = i < coefficients ? 0 : level[i - coefficients];
    const double* row = to_effects + i * coefficients;
    for (int k = 0; k < coefficients; ++k) effect += row[k] * coefficient[k];
    effect_tally.add(i, effect, reciprocal);
  }
};

}  // namespace cubreed
