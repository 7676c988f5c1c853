#pragma once

#include "core/bayes/mixed/random_state.h"

// Lets the records of the ungenotyped count in a sweep, which sees only the genotyped.
//
// Those records see the genotyped's values g through E g (ancestry.h). With D for their weights,
// they give g the precision Q = E'DE, which is dense. The sweep needs a diagonal one, so it takes a
// W that exceeds Q. A made-up observation g + d with the precision W - Q makes up the difference,
// and leaves the posterior of g as it is. Its noise d is the *drag*.
//
// W - Q has no sparse root to draw d from. So d stays in the chain, and takes a Gibbs update of its
// own that needs only products with E (Marnissi et al. 2018):
//   u ~ N(D E d, D),   d ~ N(inverse(W) E'u, inverse(W)).
// It is kept in units in which the residuals are independent, with variances of 1. So it does not
// depend on any parameter.
namespace cubreed {

/// The correlation of the new d with the old, given u. Then d changes sign, which leaves its
/// distribution alone. A sweep leaves d opposed to the step that g has just taken, so g goes on in
/// that direction, and does not walk at random.
constexpr double kDragMemory = 0.9;

struct RunImputationStage {
  static constexpr int kValues = 1;

  CUBREED_SHARED static const Lists& lists(const RandomState& t) {
    return t.markers.imputation.sums;
  }
  CUBREED_SHARED static void add(const Chain&, const RandomState& t, int k, Index cell,
                                 double* total) {
    const ImputationWork& own = t.markers.imputation;
    *total += own.sums.multiple[cell] * own.work[k * own.cells + own.sums.member[cell]];
  }
  CUBREED_SHARED static void finish(const Chain&, const RandomState& t, int k, Index sum,
                                    const double* total) {
    const ImputationWork& own = t.markers.imputation;
    own.work[k * own.cells + own.target[sum]] = *total;
  }
};

/// Replaces the working vectors by their products with E, or if they are to `collect`, with E'.
template <class Runner>
void multiply_by_regression(Runner& run, bool collects) {
  const RandomState& t = run.term();
  const ImputationWork& own = t.markers.imputation;
  for (int k = 0; k < (collects ? own.collect_count : own.spread_count); ++k) {
    sum_lists(run, RunImputationStage{}, (collects ? own.collect : own.spread)[k], t.columns);
  }
}

struct OverGenotyped {
  CUBREED_SHARED static Index count(const Chain&, const RandomState& t) {
    return t.markers.imputation.genotyped;
  }
};

struct LoadValues : OverGenotyped {
  bool is_derived;

  CUBREED_SHARED void operator()(const Chain&, const RandomState& t, Index slot) const {
    const MarkerPart& markers = t.markers;
    const ImputationWork& own = markers.imputation;
    const double* from = is_derived ? markers.derived_value : markers.value;
    for (int k = 0; k < t.columns; ++k) {
      own.work[k * own.cells + own.level[slot]] = from[k * markers.slots + slot];
    }
  }
};

/// Makes spread_value() give E times the sweep's values, or times the derived ones.
template <class Runner>
void spread_values(Runner& run, bool is_derived) {
  if (!run.term().markers.is_imputed) return;
  run.each(LoadValues{{}, is_derived});
  multiply_by_regression(run, false);
}

CUBREED_SHARED inline double spread_value(const MarkerPart& markers, bool is_derived, int k,
                                          Index level) {
  if (markers.is_imputed) return markers.imputation.work[k * markers.imputation.cells + level];
  return (is_derived ? markers.derived_value : markers.value)[k * markers.slots + level];
}

/// With LL' the sweep's precision, adds `sign` L' times the `values` at place i to the `drag`. Each
/// array has its own stride between columns.
CUBREED_SHARED inline void add_to_drag(const RandomState& t, PerChain<double> drag,
                                       PerChain<const double> values, Index i, double sign) {
  double own[kMostColumns];
  for (int k = 0; k < t.columns; ++k) own[k] = values[k][i];
  for (int k = 0; k < t.columns; ++k) {
    drag[k][i] += sign * upper_product(t.markers.residual_root, t.columns, k, own);
  }
}

/// Writes the drag at place i in the units of the values.
CUBREED_SHARED inline void drag_in_units(const RandomState& t, PerChain<double> drag, Index i,
                                         double* to) {
  const double* inverse_root = t.markers.residual_root + triangle_cells(t.columns);
  double own[kMostColumns];
  for (int k = 0; k < t.columns; ++k) own[k] = drag[k][i];
  for (int k = 0; k < t.columns; ++k) to[k] = upper_product(inverse_root, t.columns, k, own);
}

struct ObserveDrag : RandomState::OverLevels {
  CUBREED_SHARED void operator()(const Chain&, const RandomState& t, Index i) const {
    const ImputationWork& own = t.markers.imputation;
    NormalStream noise(t.stream(Purpose::kDrag, i));
    for (int k = 0; k < t.columns; ++k) {
      const double weight = own.weight[k * t.levels + i];
      own.work[k * own.cells + i] =
          weight > 0 ? weight * own.spread_drag[k * t.levels + i] + sqrt(weight) * noise.next() : 0;
    }
  }
};

struct DrawDrag : OverGenotyped {
  CUBREED_SHARED void operator()(const Chain&, const RandomState& t, Index slot) const {
    const ImputationWork& own = t.markers.imputation;
    NormalStream noise(t.stream(Purpose::kDrag, t.levels + slot));
    for (int k = 0; k < t.columns; ++k) {
      const double bound = own.bound[k * own.genotyped + slot];
      double& cell = own.work[k * own.cells + own.level[slot]];
      double& drag = own.drag[k * own.genotyped + slot];
      if (bound > 0 && !is_planted(Fault::kDrag)) {
        const double fresh = noise.next() * sqrt((1 - square(kDragMemory)) / bound);
        drag = -(kDragMemory * drag + (1 - kDragMemory) * cell / bound + fresh);
      } else {
        drag = 0;
      }
      cell = drag;
    }
  }
};

/// During a sweep the made-up observation stays as it is, and so the drag's arrays hold that.
struct PullAgainstDrag : RandomState::OverLevels {
  CUBREED_SHARED void operator()(const Chain&, const RandomState& t, Index i) const {
    const ImputationWork& own = t.markers.imputation;
    double drag[kMostColumns];
    drag_in_units(t, {own.work, own.cells}, i, drag);
    for (int k = 0; k < t.columns; ++k) {
      const Index at = k * t.levels + i;
      own.spread_drag[at] = own.work[k * own.cells + i];
      own.work[k * own.cells + i] = t.markers.pull[at] - own.weight[at] * drag[k];
    }
    add_to_drag(t, {own.spread_drag, t.levels}, {t.markers.level_value, t.levels}, i, 1);
  }
};

struct SetImputedTargets : OverGenotyped {
  CUBREED_SHARED void operator()(const Chain&, const RandomState& t, Index slot) const {
    const MarkerPart& markers = t.markers;
    const ImputationWork& own = markers.imputation;
    double drag[kMostColumns];
    drag_in_units(t, {own.drag, own.genotyped}, slot, drag);
    for (int k = 0; k < t.columns; ++k) {
      markers.target[k * markers.swept + slot] =
          markers.slot_weight[k][slot] * markers.value[k * markers.slots + slot] +
          own.work[k * own.cells + own.level[slot]] + own.bound[k * own.genotyped + slot] * drag[k];
    }
    add_to_drag(t, {own.drag, own.genotyped}, {markers.value, markers.slots}, slot, 1);
  }
};

template <class Runner>
void set_imputed_targets(Runner& run) {
  run.each(ObserveDrag{});
  multiply_by_regression(run, true);
  run.each(DrawDrag{});
  multiply_by_regression(run, false);
  run.each(PullAgainstDrag{});
  multiply_by_regression(run, true);
  run.each(SetImputedTargets{});
}

/// After a sweep, once the levels have their new values.
CUBREED_SHARED inline void release_drag(const RandomState& t, Index i) {
  const MarkerPart& markers = t.markers;
  const ImputationWork& own = markers.imputation;
  add_to_drag(t, {own.spread_drag, t.levels}, {markers.level_value, t.levels}, i, -1);
  if (i < own.genotyped) {
    add_to_drag(t, {own.drag, own.genotyped}, {markers.value, markers.slots}, i, -1);
  }
}

}  // namespace cubreed
