#pragma once

#include "core/bayes/terms/factor_levels.h"
#include "core/bayes/terms/sparse_effects.h"

// The fixed effects, under a flat prior. Their basis B is orthonormal under the weights W, so given
// all else its coefficients are independent:
//   coefficient ~ N(coefficient + B'We, residual variance).
// The levels of the absorbed factor follow, together with any sparse columns (sparse_effects.h).
// B is orthogonal to those, so the same residuals serve for both.
namespace cubreed {

struct FixedEffects : FactorLevels {
  using Spec = FixedTerm;

  int coefficients;
  const double* basis;
  const double* to_effects;
  double* coefficient;
  double* column_fit;    // By record: what all but the absorbed levels add to it.
  Moments effect_tally;  // Of the user's own effects.
  SparseEffects sparse;

  static void declare(const Spec& spec, Positions& positions) {
    positions.add_to_array(spec.name, "coefficient", spec.coefficients);
    positions.add_to_array(spec.name, "level", spec.absorbed.levels);
    if (spec.sparse.columns() > 0) {
      positions.add_to_array(spec.name, "sparse_coefficient",
                             spec.sparse.columns() - spec.absorbed.levels);
    }
    declare_moments(positions, spec.name, "location", spec.effects());
  }

  template <class Memory>
  static auto upload(const Spec& spec, Memory& memory) {
    const Index records =
        spec.coefficients + spec.sparse.columns() > 0 ? memory.model().records() : 0;
    const auto column_fit = memory.scratch(records);
    const auto sparse = SparseEffects::upload(spec, records, memory);
    if (records > 0) memory.add_to_records(column_fit, nullptr);
    const auto absorbed = upload_levels(spec.name, spec.absorbed, -1, memory);
    const double* basis = memory.constant(spec.basis);
    const double* to_effects = memory.constant(spec.to_effects);
    const auto coefficient = memory.saved(spec.name, "coefficient");
    const auto tally = memory.moments(spec.name, "location");
    return [=, coefficients = spec.coefficients](int k) {
      return FixedEffects{absorbed(k),    coefficients,  basis,    to_effects,
                          coefficient[k], column_fit[k], tally[k], sparse(k)};
    };
  }

  struct OverRecords {
    CUBREED_SHARED static Index count(const Chain& c, const FixedEffects& t) {
      return t.coefficients + t.sparse.columns > 0 ? c.records : 0;
    }
  };

  struct StoreWeightedResiduals : OverRecords {
    CUBREED_SHARED void operator()(const Chain& c, const FixedEffects& t, Index record) const {
      t.sparse.work[record] = c.weight[record] * c.residual_of(record);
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
      return t.basis[column * c.records + record] * t.sparse.work[record];
    }
    CUBREED_SHARED static void finish(const Chain& c, const FixedEffects& t, Index column,
                                      double total) {
      const double z = c.stream(Purpose::kCoefficient, column).normal();
      t.coefficient[column] += total + z * sqrt(c.residual_variance());
    }
  };

  struct OverSparseColumns {
    CUBREED_SHARED static Index count(const Chain&, const FixedEffects& t) {
      return t.sparse.columns;
    }
  };

  struct DrawSparseNoise : OverSparseColumns {
    CUBREED_SHARED void operator()(const Chain& c, const FixedEffects& t, Index column) const {
      const double z = c.stream(Purpose::kCoefficient, t.coefficients + column).normal();
      t.sparse.noise[column] = z * sqrt(c.residual_variance());
    }
  };

  struct ApplySparseChange : OverSparseColumns {
    CUBREED_SHARED void operator()(const Chain&, const FixedEffects& t, Index column) const {
      t.own_effect(column) += t.sparse.change[column];
    }
  };

  struct DrawLevelsAlone : DrawLevels {
    CUBREED_SHARED static SumShape shape(const Chain& c, const FixedEffects& t) {
      return t.sparse.columns > 0 ? SumShape{0, 0} : DrawLevels::shape(c, t);
    }
  };

  struct ApplyCoefficients : OverRecords {
    CUBREED_SHARED void operator()(const Chain& c, const FixedEffects& t, Index record) const {
      double fit = t.sparse.fit_of(record);
      for (int column = 0; column < t.coefficients; ++column) {
        fit += t.basis[column * c.records + record] * t.coefficient[column];
      }
      t.column_fit[record] = fit;
    }
  };

  template <class Runner>
  static void draw_effects(Runner& run) {
    run.each(StoreWeightedResiduals{});
    run.sum(DrawCoefficients{});
    run.each(DrawSparseNoise{});
    for (int k = 0; run.any([&](const FixedEffects& t) { return k < t.sparse.stages; }); ++k) {
      run.sum(RunSparseStage<FixedEffects>{k});
    }
    run.each(ApplySparseChange{});
    run.each(ApplyCoefficients{});
    run.sum(DrawLevelsAlone{});
  }

  template <class Runner>
  static void after_restoring(Runner& run) {
    run.each(ApplyCoefficients{});
  }

  /// Of an absorbed level, or of a sparse column after those.
  CUBREED_SHARED double& own_effect(Index i) const {
    return i < levels ? level[i] : sparse.coefficient[i - levels];
  }

  CUBREED_SHARED Index tally_count() const { return coefficients + larger(levels, sparse.columns); }

  CUBREED_SHARED void tally(const Chain& /*c*/, Index i, double reciprocal) const {
    double effect = i < coefficients ? 0 : own_effect(i - coefficients);
    const double* row = to_effects + i * coefficients;
    for (int k = 0; k < coefficients; ++k) effect += row[k] * coefficient[k];
    effect_tally.add(i, effect, reciprocal);
  }
};

}  // namespace cubreed
