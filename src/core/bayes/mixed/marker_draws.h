#pragma once

#include "core/bayes/mixed/single_step.h"
#include "core/bayes/moves/joint_sparsity.h"

// Draws a term's marker effects. A sweep needs the precision of the values to be S times fixed
// weights W, where S is a matrix among the columns. Two kinds of made-up data give that:
//
// - If the columns are those of the residual's blocks, the missing residuals are drawn. S is then
//   the inverse of R, and the columns of a block have one W.
// - Otherwise the residuals are separated into independent ones, and S is diagonal. An observation
//   with m cells in the term has its residual split into m independent parts, one for each.
//
// The sweep centres each column's counts on its own records, or its mean would be held by the
// intercept. The difference is an offset, which is a shift of the fixed effects.
namespace cubreed {

struct SetSweepPrecision : RandomState::Once {
  CUBREED_SHARED void operator()(const Chain& c, const RandomState& t, Index) const {
    const MarkerPart& markers = t.markers;
    const Observations& seen = t.seen;
    double* precision = markers.loci.residual_precision;
    for (int i = 0, cell = 0; i < t.columns; ++i) {
      for (int j = 0; j <= i; ++j, ++cell) {
        const int a = markers.residual_place[i];
        const int b = markers.residual_place[j];
        precision[cell] = 0;
        if (!markers.takes_correlations) {
          if (i == j) precision[cell] = seen.joint_bound[markers.trait[i]];
        } else if (a / seen.width == b / seen.width) {
          precision[cell] =
              seen.precision[a / seen.width * seen.cells + cell_of(a % seen.width, b % seen.width)];
        }
      }
    }
    c.parameter[kResidualVariance] = 1 / precision[0];
  }
};

struct DrawCellResiduals {
  CUBREED_SHARED static Index count(const Chain&, const RandomState& t) {
    return t.markers.record_count;
  }

  CUBREED_SHARED void operator()(const Chain&, const RandomState& t, Index i) const {
    const MarkerPart& markers = t.markers;
    const Observations& seen = t.seen;
    const int record = markers.record[i];
    double whole[kMostColumns] = {};
    seen.complete(record, t.stream(Purpose::kGap, record), whole);
    if (!markers.takes_correlations)
      seen.separate(record, t.stream(Purpose::kSplit, record), whole);
    const int* traits = seen.trait + Index{seen.patterns[seen.pattern[record]].block} * seen.width;
    for (int k = 0; k < seen.width; ++k) {
      const int* start = markers.cell_start + i * seen.width + k;
      if (start[1] - start[0] == 1) markers.cell_residual[start[0]] = whole[k];
      if (start[1] - start[0] > 1) split(t, {start[0], start[1]}, whole[k], traits[k]);
    }
  }

 private:
  /// Each cell gets m times its part, since its weight counts m times.
  CUBREED_SHARED static void split(const RandomState& t, Range cells, double residual, int trait) {
    double* own = t.markers.cell_residual;
    const auto parts = static_cast<double>(cells.size());
    const double spread = is_planted(Fault::kSplit) ? 0 : sqrt(parts / t.seen.joint_bound[trait]);
    NormalStream noise(t.stream(Purpose::kProposal, cells.first));
    double mean = 0;
    for (Index cell = cells.first; cell < cells.last; ++cell) {
      own[cell] = noise.next();
      mean += own[cell] / parts;
    }
    for (Index cell = cells.first; cell < cells.last; ++cell) {
      own[cell] = residual + spread * (own[cell] - mean);
    }
  }
};

struct SumPulls {
  static constexpr int kValues = 1;

  CUBREED_SHARED static const Lists& lists(const RandomState& t) { return t.markers.cells; }
  CUBREED_SHARED static void add(const Chain&, const RandomState& t, int, Index cell,
                                 double* total) {
    *total += lists(t).multiple[cell] * t.markers.cell_residual[lists(t).member[cell]];
  }
  CUBREED_SHARED static void finish(const Chain&, const RandomState& t, int, Index list,
                                    const double* total) {
    t.markers.pull[list] = *total;
  }
};

/// The levels whose values the chain carries: all of a pedigree's, or else those that are swept.
struct OverValuedLevels {
  CUBREED_SHARED static Index count(const Chain&, const RandomState& t) {
    return t.markers.is_imputed || t.levels < t.markers.swept ? t.levels : t.markers.swept;
  }
};

struct SetTargets : OverValuedLevels {
  CUBREED_SHARED void operator()(const Chain&, const RandomState& t, Index slot) const {
    const MarkerPart& markers = t.markers;
    for (int k = 0; k < t.columns; ++k) {
      markers.target[k * markers.swept + slot] =
          markers.slot_weight[k][slot] * markers.value[k * markers.slots + slot] +
          markers.pull[k * t.levels + slot];
    }
  }
};

struct TakeNewValues : RandomState::OverObservations {
  CUBREED_SHARED void operator()(const Chain&, const RandomState& t, Index i) const {
    t.design.subtract(i, t.seen.residual, [&](int k, int level) {
      return spread_value(t.markers, false, k, level) - t.markers.level_value[k * t.levels + level];
    });
  }
};

struct KeepNewValues : OverValuedLevels {
  CUBREED_SHARED void operator()(const Chain&, const RandomState& t, Index i) const {
    for (int k = 0; k < t.columns; ++k) {
      t.markers.level_value[k * t.levels + i] = spread_value(t.markers, false, k, i);
    }
  }
};

struct FindOffsets : SumOfFunction {
  CUBREED_SHARED static SumShape shape(const Chain&, const RandomState& t) {
    return {t.markers.is_recentred ? t.columns : 0, t.markers.locus_count};
  }
  CUBREED_SHARED static Index length(const Chain&, const RandomState& t, Index) {
    return t.markers.locus_count;
  }
  CUBREED_SHARED static auto addends(const Chain&, const RandomState& t, Index k) {
    const MarkerPart& markers = t.markers;
    return ProductsOf<float>{markers.loci.masked + k * markers.loci.stride,
                             markers.centre_gap + k * markers.locus_count};
  }
  CUBREED_SHARED static void finish(const Chain&, const RandomState& t, Index k, double offset) {
    const int shift = t.markers.centre_shift[k];
    if (shift < 0) return;
    t.seen.shifted[shift] += offset - t.markers.offset[k];
    t.markers.offset[k] = offset;
  }
};

/// For PartRunner.
struct MarkersOfTerm {
  CUBREED_SHARED static const Chain& chain(const Chain& c, const RandomState&) { return c; }
  CUBREED_SHARED static const MarkerState& part(const RandomState& t) { return t.markers; }
};

template <class Runner>
void draw_marker_effects(Runner& run) {
  const RandomState& t = run.term();
  run.each(SetSweepPrecision{});
  run.each(DrawCellResiduals{});
  sum_lists(run, SumPulls{}, 0);
  if (t.markers.is_imputed) {
    set_imputed_targets(run);
  } else {
    run.each(SetTargets{});
  }
  PartRunner<MarkersOfTerm, Runner> on_loci(run);
  if (t.columns > 1) {
    make_passes<JudgeCorrelatedMove>(on_loci, t.markers.sweep_number);
  } else {
    make_passes<JudgeJointMove>(on_loci, t.markers.sweep_number);
  }
  spread_values(run, false);
  run.each(TakeNewValues{});
  run.each(KeepNewValues{});
}

}  // namespace cubreed
