#pragma once

#include "core/bayes/mixed/normal_draws.h"
#include "core/bayes/mixed/random_upload.h"
#include "core/bayes/mixed/row_move.h"
#include "core/bayes/mixed/shifts.h"
#include "core/bayes/moves/sparse_visits.h"

// A random term of a mixed model (random_spec.h), and the order of its draws.
namespace cubreed {

struct RandomColumns : RandomState {
  using Spec = RandomColumnsTerm;

  static void declare(const Spec& spec, Positions& positions) {
    const int columns = spec.columns();
    const auto parts = static_cast<Index>(spec.parts.size());
    positions.add_parameters(spec.name, "covariance", triangle_cells(columns));
    if (parts > 0) positions.add_to_array(spec.name, "level", parts * columns * spec.levels);
    if (spec.dense.rows > 0) {
      positions.add_to_array(spec.name, "coordinate", parts * columns * spec.coordinates());
    }
    if (!spec.markers) return;
    MarkerState::declare_loci(spec.markers->loci, columns, positions);
    positions.add_parameters(spec.name, "pleiotropy", columns);
    positions.add_to_array(spec.name, "marker_value", columns * spec.levels);
    positions.add_to_array(spec.name, "offset", columns);
  }

  template <class Memory>
  static auto upload(const Spec& spec, Memory& memory) {
    return [own = RandomUpload<Memory>(spec, memory)](int k) {
      return RandomColumns{own.for_chain(k)};
    };
  }

  /// The start is not in start(), whose kernel every model runs: it needs a large stack.
  struct Prepare : Once {
    CUBREED_SHARED void operator()(const Chain& c, const RandomState& t, Index) const {
      if (*c.iteration == 0) start_parameters(t);
      follow_parameters(t, t.columns);
      if (t.part_count > 0) choose_directions(t);
    }
  };

  struct TakeFromResiduals : OverObservations {
    CUBREED_SHARED void operator()(const Chain&, const RandomState& t, Index i) const {
      t.design.subtract(i, t.seen.residual, [&](int k, int level) {
        const double normal = t.normal_effect(k, level);
        if (!t.markers.is_present) return normal;
        return normal + t.markers.level_value[k * t.levels + level] + t.marker_offset(k, level);
      });
    }
  };

  struct AddToTotal : OverLevels {
    CUBREED_SHARED void operator()(const Chain&, const RandomState& t, Index i) const {
      const MarkerPart& markers = t.markers;
      for (int k = 0; k < t.columns; ++k) {
        const Index at = k * t.levels + i;
        double own = t.normal_effect(k, i);
        if (markers.is_present) {
          own +=
              markers.is_imputed ? markers.level_value[at] : markers.value[k * markers.slots + i];
          own += t.marker_offset(k, i);
        }
        t.total[at] = t.is_first ? own : t.total[at] + own;
      }
    }
  };

  template <class Runner>
  static void begin_iteration(Runner& run) {
    run.each(Prepare{});
    run.each(TakeFromResiduals{});
  }

  template <class Runner>
  static void draw_effects(Runner& run) {
    const RandomState& t = run.term();
    for (int k = 0; k < t.columns; ++k) {
      for (int part = 0; part < t.part_count; ++part) draw_in_direction(run, {part, k});
      draw_shift(run, k);
    }
    if (t.markers.is_present) draw_marker_effects(run);
    draw_term_parameters(run);
    move_row(run);
    run.sum(FindOffsets{});
  }

  template <class Runner>
  static void finish_iteration(Runner& run) {
    const MarkerPart& markers = run.term().markers;
    if (markers.is_present && run.engine().passes(markers.sweep_number).learns) {
      PartRunner<MarkersOfTerm, Runner>(run).each(LearnVisits{});
    }
  }

  template <class Runner>
  static void prepare_to_keep(Runner& run) {
    const MarkerPart& markers = run.term().markers;
    if (markers.is_present) run.engine().score_unrecorded(markers.sweep_number);
    run.each(AddToTotal{});
  }

  /// The first crowding must be there before the first iteration chooses its kernels.
  CUBREED_SHARED void start(const Chain& /*c*/) const {
    if (markers.is_present) markers.start_loci();
  }

  CUBREED_SHARED Index tally_count() const { return columns * markers.locus_count; }

  CUBREED_SHARED void tally(const Chain& /*c*/, Index i, double reciprocal) const {
    const Index loci = markers.locus_count;
    const double effect = markers.loci.masked[i / loci * markers.loci.stride + i % loci];
    markers.included[i] += effect == 0 ? 0 : 1;
    markers.effect_tally.add(i, effect, reciprocal);
  }
};

}  // namespace cubreed
