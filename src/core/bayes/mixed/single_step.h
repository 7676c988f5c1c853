#pragma once

#include "core/bayes/mixed/random_state.h"

// Lets the records of the ungenotyped count in a sweep, which sees only the genotyped. Their
// residuals are collected on to the slots by E' (ancestry.h), and the sweep's new values are spread
// back by E. In between, the sweep keeps those residuals current itself (coupling.h).
namespace cubreed {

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

struct LoadPulls : RandomState::OverLevels {
  CUBREED_SHARED void operator()(const Chain&, const RandomState& t, Index i) const {
    const ImputationWork& own = t.markers.imputation;
    for (int k = 0; k < t.columns; ++k)
      own.work[k * own.cells + i] = t.markers.pull[k * t.levels + i];
  }
};

/// Coupled slots have no weights of their own, so their targets are their residuals.
struct SetImputedTargets : OverGenotyped {
  CUBREED_SHARED void operator()(const Chain&, const RandomState& t, Index slot) const {
    const MarkerPart& markers = t.markers;
    const ImputationWork& own = markers.imputation;
    for (int k = 0; k < t.columns; ++k) {
      markers.target[k * markers.swept + slot] = own.work[k * own.cells + own.level[slot]];
    }
  }
};

template <class Runner>
void set_imputed_targets(Runner& run) {
  run.each(LoadPulls{});
  multiply_by_regression(run, true);
  run.each(SetImputedTargets{});
}

}  // namespace cubreed
