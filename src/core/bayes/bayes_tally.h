#pragma once

#include "core/base/steps.h"
#include "core/bayes/bayes_chain.h"

// The steps that add a kept draw to a chain's Tally, in the form of core/bayes/bayes_steps.h.
// `share` is one over the number of kept draws, this one included.
namespace cubreed {

/// The direction's part is left out, so that these are as sparse as the effects.
struct FindSubstitutionEffects {
  CUBREED_SHARED static Index count(const Chain& c) { return c.markers; }

  CUBREED_SHARED void operator()(const Chain& c, Index marker) const {
    c.substitution[marker] =
        static_cast<float>(c.effect[marker] + c.tilt[marker] * c.effect[c.markers + marker]);
  }
};

/// The variances of the breeding values and of the dominance deviations. The loci are centred on
/// these same individuals, so both have mean zero.
struct MeasureGeneticVariances {
  CUBREED_SHARED static SumShape shape(const Chain& c) { return {c.sets, c.recorded}; }
  CUBREED_SHARED static Index length(const Chain& c, Index) { return c.recorded; }

  CUBREED_SHARED static double term(const Chain& c, Index set, Index individual) {
    const int slot = c.recorded_slot[individual];
    if (set == 0) return square(c.breeding_value(slot));
    return square(c.value[slot] + c.parameter[kDirection] * c.direction_genetic_value[slot] -
                  c.breeding_value(slot));
  }

  CUBREED_SHARED static void finish(const Chain& c, Index set, double total) {
    c.parameter[set == 0 ? kGenetic : kDominance] = total / static_cast<double>(c.recorded);
  }
};

struct KeepEffects {
  double share;

  CUBREED_SHARED static Index count(const Chain& c) { return c.loci; }

  CUBREED_SHARED void operator()(const Chain& c, Index locus) const {
    double effect = c.effect[locus];
    c.tally.included[locus] += effect == 0 ? 0 : 1;
    if (locus >= c.markers) {
      const Index marker = locus - c.markers;
      effect += c.parameter[kDirection];
      c.tally.substitution.add(marker, c.effect[marker] + c.tilt[marker] * effect, share);
    }
    c.tally.effect.add(locus, effect, share);
  }
};

struct KeepValues {
  double share;

  CUBREED_SHARED static Index count(const Chain& c) { return c.individuals; }

  CUBREED_SHARED void operator()(const Chain& c, Index slot) const {
    c.tally.value.add(slot, c.breeding_value(slot), share);
  }
};

struct KeepLocations {
  double share;

  CUBREED_SHARED static Index count(const Chain& c) { return c.coefficients + c.levels; }

  CUBREED_SHARED void operator()(const Chain& c, Index i) const {
    double location = i < c.coefficients ? 0 : c.level[i - c.coefficients];
    if (i < c.coefficients + c.flat_levels) {
      const double* row = c.to_fixed_effects + i * c.coefficients;
      for (int k = 0; k < c.coefficients; ++k) location += row[k] * c.coefficient[k];
    }
    c.tally.location.add(i, location, share);
  }
};

struct KeepTraces {
  int draw;  // Counted from one.

  CUBREED_SHARED static Index count(const Chain& c) { return c.trace_width(); }

  CUBREED_SHARED void operator()(const Chain& c, Index i) const {
    c.tally.trace[Index{draw - 1} % kRecentDraws * c.trace_width() + i] =
        i < c.parameters ? c.parameter[i] : c.breeding_value(c.traced_slot[i - c.parameters]);
  }
};

/// The four steps above as one, which a GPU launches once.
struct KeepDraw {
  int draw;
  double share = 1.0 / draw;

  CUBREED_SHARED static Index count(const Chain& c) {
    const Index few = KeepLocations::count(c) + KeepTraces::count(c);
    return few > c.loci_or_individuals() ? few : c.loci_or_individuals();
  }

  CUBREED_SHARED void operator()(const Chain& c, Index i) const {
    if (i < KeepEffects::count(c)) KeepEffects{share}(c, i);
    if (i < KeepValues::count(c)) KeepValues{share}(c, i);
    if (i < KeepLocations::count(c)) KeepLocations{share}(c, i);
    if (i < KeepTraces::count(c)) KeepTraces{draw}(c, i);
  }
};

}  // namespace cubreed
