#pragma once

#include <vector>

#include "core/bayes/terms/marker_state.h"
#include "core/model/terms.h"

// Breeding values under dominance (Falconer and Mackay 1996). The marker term has two sets of loci:
// allele counts with effects a, and then heterozygote indicators with effects d. The second set
// has this term's name. Every d also has a common mean m, from the fixed effect of inbreeding.
// With p an allele's frequency, the breeding values are the counts times the substitution effects
//   a + (1 - 2p) (d + m),
// and the dominance deviations are what the genetic values have beyond those.
namespace cubreed {

struct DominanceTerm : Term {
  static constexpr const char* kKind = "dominance";

  std::vector<double> tilt;  // By marker: 1 - 2p.
  // m is this, plus the slopes times the coefficients of the fixed effects.
  double mean_at_zero = 0;
  std::vector<double> mean_slope;
  // By individual, where m is 1 and all other effects are zero.
  std::vector<double> unit_breeding_value;
  std::vector<double> unit_genetic_value;

  template <class Input>
  void read(const Input& from, const Model& model) {
    from.require(model.has_one<FixedTerm>() && model.has_one<MarkerTerm>(), "comes too early");
    const auto& sets = model.only<MarkerTerm>().sets;
    from.require(sets.size() == 2 && sets[0].loci.size() == sets[1].loci.size(),
                 "does not fit the loci");
    tilt = from["tilt"].sized(sets[0].loci.size()).finite();
    mean_at_zero = from["mean_at_zero"].number();
    mean_slope = from["mean_slope"].sized(model.only<FixedTerm>().coefficients).finite();
    unit_breeding_value = from["unit_breeding_value"].sized(model.population).finite();
    unit_genetic_value = from["unit_genetic_value"].sized(model.population).finite();
  }
};

struct Dominance : SampledTerm {
  using Spec = DominanceTerm;

  Index markers;
  int coefficients;
  double mean_at_zero;
  const double* tilt;
  const double* mean_slope;
  const double* unit_genetic_value;

  const double* coefficient;  // Of the fixed effects.
  const float* effect;        // a, and then d.
  const double* value;        // By individual: the loci times those.
  float* substitution;        // a + tilt d. Without m they are as sparse as the effects.
  Moments substitution_tally;

  static void declare(const Spec& spec, Positions& positions) {
    positions.place_parameter(spec.name, "variance", kDominanceVariance);
    positions.place_parameter(spec.name, "common_mean", kMeanDominance);
    declare_moments(positions, spec.name, "substitution", static_cast<Index>(spec.tilt.size()));
  }

  template <class Memory>
  static auto upload(const Spec& spec, Memory& memory) {
    Dominance common{};
    common.markers = static_cast<Index>(spec.tilt.size());
    common.coefficients = static_cast<int>(spec.mean_slope.size());
    common.mean_at_zero = spec.mean_at_zero;
    common.tilt = memory.constant(spec.tilt);
    common.mean_slope = memory.constant(spec.mean_slope);
    common.unit_genetic_value = memory.constant(spec.unit_genetic_value);
    const auto sweep = memory.sweep(0);
    const Effects derived = memory.derived_effects(0);
    memory.add_to_breeding_values(derived.value);
    memory.add_to_breeding_values(memory.constant(spec.unit_breeding_value), kMeanDominance);
    const Model& model = memory.model();
    const auto coefficient = memory.saved(model.only<FixedTerm>().name, "coefficient");
    const auto tally = memory.moments(spec.name, "substitution");
    return [=](int k) {
      Dominance own = common;
      own.coefficient = coefficient[k];
      own.effect = sweep.effect[k];
      own.value = sweep.value[k];
      own.substitution = derived.effect[k];
      own.substitution_tally = tally[k];
      return own;
    };
  }

  struct FindSubstitutionEffects {
    CUBREED_SHARED static Index count(const Chain&, const Dominance& t) { return t.markers; }
    CUBREED_SHARED void operator()(const Chain&, const Dominance& t, Index marker) const {
      t.substitution[marker] =
          static_cast<float>(t.effect[marker] + t.tilt[marker] * t.effect[t.markers + marker]);
    }
  };

  /// The variance of the dominance deviations in the base, where their mean is zero.
  struct MeasureVariance {
    CUBREED_SHARED static SumShape shape(const Chain& c, const Dominance&) {
      return {1, c.base_count};
    }
    CUBREED_SHARED static Index length(const Chain& c, const Dominance&, Index) {
      return c.base_count;
    }
    CUBREED_SHARED static double addend(const Chain& c, const Dominance& t, Index, Index i) {
      const int individual = c.base[i];
      const double of_mean = c.parameter[kMeanDominance] * t.unit_genetic_value[individual];
      return square(t.value[individual] + of_mean - c.breeding_value(individual));
    }
    CUBREED_SHARED static void finish(const Chain& c, const Dominance&, Index, double total) {
      c.parameter[kDominanceVariance] = total / static_cast<double>(c.base_count);
    }
  };

  template <class Runner>
  static void prepare_to_keep(Runner& run) {
    run.each(FindSubstitutionEffects{});
    run.engine().score_derived_effects(0);
    run.sum(MeasureVariance{});
  }

  CUBREED_SHARED void draw_parameters(const Chain& c, const double* /*sum*/) const {
    double mean = mean_at_zero;
    for (int k = 0; k < coefficients; ++k) mean += mean_slope[k] * coefficient[k];
    c.parameter[kMeanDominance] = mean;
  }

  CUBREED_SHARED Index tally_count() const { return markers; }

  CUBREED_SHARED void tally(const Chain& c, Index marker, double reciprocal) const {
    const double d = effect[markers + marker] + c.parameter[kMeanDominance];
    substitution_tally.add(marker, effect[marker] + tilt[marker] * d, reciprocal);
  }
};

}  // namespace cubreed
