#pragma once

#include "core/bayes/mixed/marker_draws.h"
#include "core/bayes/mixed/parameter_draws.h"

// Draws row k of a term's covariance matrix again, and takes column k's effects along with it (Yu
// and Meng 2011). Many effects pin their covariances far more tightly than the records do, so this
// moves them much further than a draw given the effects can.
//
// Column k is its regression on the others, plus a residual. That residual keeps its standard
// score, so the new column is a combination m of the old ones. The records' likelihood is normal
// in m. The normal parts and the markers' latent effects each have their own m. The rows take
// turns.
namespace cubreed {

struct RowMove {
  int k;

  /// The first coefficient of the markers' m. The normal parts' come before it.
  CUBREED_SHARED static int first_of_markers(const RandomState& t) {
    return t.part_count > 0 ? t.columns : 0;
  }
  CUBREED_SHARED static int coefficients(const RandomState& t) {
    return first_of_markers(t) + (t.markers.is_present ? t.columns : 0);
  }
  /// The changes in m follow the products of the regressors and the scores.
  CUBREED_SHARED static double* changes(const RandomState& t) {
    return t.summed + triangle_cells(coefficients(t) + 1);
  }
  CUBREED_SHARED Index cells(const RandomState& t) const {
    return t.design.column_start[k + 1] - t.design.column_start[k];
  }
  CUBREED_SHARED int cell(const RandomState& t, Index i) const {
    return t.design.by_column[t.design.column_start[k] + i];
  }

  /// What the latent effects of column l give a level, at the loci whose pattern has k.
  CUBREED_SHARED static double marker_value(const RandomState& t, int l, Index level) {
    return t.markers.has_common_values ? t.markers.level_value[l * t.levels + level]
                                       : spread_value(t.markers, true, l, level);
  }
};

struct DeriveEffects : RowMove {
  CUBREED_SHARED static Index count(const Chain&, const RandomState& t) {
    return t.markers.locus_count;
  }
  CUBREED_SHARED void operator()(const Chain&, const RandomState& t, Index locus) const {
    const CorrelatedLoci& loci = t.markers.loci;
    const bool has_k = loci.masked[k * loci.stride + locus] != 0;
    for (int l = 0; l < t.columns; ++l) {
      const Index at = l * loci.stride + locus;
      t.markers.derived_effect[at] = has_k ? loci.effect[at] : 0;
    }
  }
};

/// For each of the column's observations, in units of its standard deviation.
struct FindRegressors : RowMove {
  CUBREED_SHARED Index count(const Chain&, const RandomState& t) const { return cells(t); }

  CUBREED_SHARED void operator()(const Chain&, const RandomState& t, Index i) const {
    const int own = cell(t, i);
    const int level = t.design.level[own];
    const double root = sqrt(t.seen.information(t.design.row[own]));
    const int first = first_of_markers(t);
    for (int j = 0; j < coefficients(t); ++j) {
      const double value =
          j < first ? t.normal_effect(j, level) : marker_value(t, j - first, level);
      t.standard[j * cells(t) + i] = root * t.design.value[own] * value;
    }
    t.standard[coefficients(t) * cells(t) + i] = t.seen.score(t.design.row[own]) / root;
  }
};

struct SumRegressors : RowMove, RandomState::IntoSums {
  CUBREED_SHARED SumShape shape(const Chain&, const RandomState& t) const {
    return {triangle_cells(coefficients(t) + 1) - 1, cells(t)};
  }
  CUBREED_SHARED Index length(const Chain&, const RandomState& t, Index) const { return cells(t); }
  CUBREED_SHARED Products addends(const Chain&, const RandomState& t, Index segment) const {
    return Products::of_cell(t.standard, cells(t), segment);
  }
};

struct DrawMovingRow : RowMove, RandomState::Once {
  CUBREED_SHARED void operator()(const Chain&, const RandomState& t, Index) const {
    with_matrix_size(t.columns, [&](auto columns) { draw(t, columns); });
  }

 private:
  template <class Size>
  CUBREED_SHARED void draw(const RandomState& t, Size columns) const {
    const int size = coefficients(t);
    const LatentShape latent =
        t.markers.is_present ? LatentShape(t.markers.pleiotropy, columns) : LatentShape();
    double change[2 * kMostColumns];
    const auto evidence = [&](const double* covariance, const Inverted& inverted) {
      if (t.part_count > 0) find_change(columns, t.precision, inverted.precision, change);
      if (t.markers.is_present) {
        Inverted shape;
        latent.invert_for(covariance, columns, shape);
        if (!(shape.log_det > -HUGE_VAL)) return -HUGE_VAL;
        find_change(columns, t.markers.loci.shape_precision, shape.precision,
                    change + first_of_markers(t));
      }
      return size == columns ? log_likelihood(t, change, columns)
                             : log_likelihood(t, change, 2 * columns);
    };
    const RandomStream random = t.stream(Purpose::kCovariance, kMostColumns + k);
    CovarianceRow(t.prior, columns, t.covariance, k)
        .draw(static_cast<double>(cells(t)), true, random, evidence);
    Inverted drawn;
    drawn.take(t.covariance, columns);
    evidence(t.covariance, drawn);
    for (int j = 0; j < size; ++j) changes(t)[j] = change[j];
    follow_parameters(t, columns);
  }

  CUBREED_SHARED static double log_likelihood(const RandomState& t, const double* change,
                                              int size) {
    double total = 0;
    for (int j = 0; j < size; ++j) {
      total += change[j] *
               (t.summed[cell_of(size, j)] - symmetric_product(t.summed, size, j, change) / 2);
    }
    return total;
  }

  /// Writes m less the m of no change, from the precision matrices before and after.
  CUBREED_SHARED void find_change(int columns, const double* before, const double* after,
                                  double* change) const {
    const double now = 1 / after[cell_of(k, k)];
    const double earlier = sqrt(now / before[cell_of(k, k)]);
    for (int l = 0; l < columns; ++l) {
      change[l] = earlier * before[cell_of(k, l)] - now * after[cell_of(k, l)];
      if (l != k && is_planted(Fault::kRowEffects)) change[l] = 0;
    }
  }
};

struct MoveColumn : RowMove {
  CUBREED_SHARED Index count(const Chain&, const RandomState& t) const {
    return larger(larger(cells(t), larger(t.levels, t.coordinates)),
                  larger(t.markers.locus_count, t.markers.swept));
  }

  CUBREED_SHARED void operator()(const Chain& c, const RandomState& t, Index i) const {
    if (i < cells(t)) {
      const int at = t.design.row[cell(t, i)];
      t.seen.residual[at] -= combine(changes(t), coefficients(t), t.standard + i, cells(t)) /
                             sqrt(t.seen.information(at));
    }
    for (int p = 0; p < t.part_count; ++p) {
      if (i < t.levels) move(t, changes(t), t.parts[p].effect + i, t.levels);
      if (i < t.coordinates && t.dense.rows > 0) {
        move(t, changes(t), t.parts[p].coordinate + i, t.coordinates);
      }
    }
    if (t.markers.is_present) move_markers(c, t, changes(t) + first_of_markers(t), i);
  }

 private:
  template <class Real>
  CUBREED_SHARED static double combine(const double* change, int count, const Real* first,
                                       Index stride) {
    double total = 0;
    for (int j = 0; j < count; ++j) total += change[j] * first[j * stride];
    return total;
  }

  template <class Real>
  CUBREED_SHARED void move(const RandomState& t, const double* change, Real* first,
                           Index stride) const {
    first[k * stride] =
        static_cast<Real>(first[k * stride] + combine(change, t.columns, first, stride));
  }

  CUBREED_SHARED void move_markers(const Chain& c, const RandomState& t, const double* change,
                                   Index i) const {
    const MarkerPart& markers = t.markers;
    const CorrelatedLoci& loci = markers.loci;
    if (i < markers.locus_count && loci.effect[i] != 0) {
      const Index at = k * loci.stride + i;
      move(t, change, loci.effect + i, loci.stride);
      if (loci.masked[at] != 0) loci.masked[at] = loci.effect[at];
    }
    if (i < markers.swept) {
      const double* from = markers.has_common_values ? markers.value : markers.derived_value;
      markers.value[k * markers.slots + i] += combine(change, t.columns, from + i, markers.slots);
    }
    if (i >= OverValuedLevels::count(c, t)) return;
    double total = 0;
    for (int l = 0; l < t.columns; ++l) total += change[l] * marker_value(t, l, i);
    markers.level_value[k * t.levels + i] += total;
  }
};

template <class Runner>
void move_row(Runner& run) {
  const RandomState& t = run.term();
  if (t.prior.is_fixed()) return;
  const RowMove row{run.engine().turn() % t.columns};
  if (t.markers.is_present && !t.markers.has_common_values) {
    run.each(DeriveEffects{row});
    run.engine().score_derived_as(t.markers.sweep_number, row.k);
    spread_values(run, true);
  }
  run.each(FindRegressors{row});
  run.sum(SumRegressors{row, {}});
  run.each(DrawMovingRow{row, {}});
  run.each(MoveColumn{row});
}

}  // namespace cubreed
