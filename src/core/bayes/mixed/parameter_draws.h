#pragma once

#include "core/bayes/mixed/random_state.h"

// Draws a term's covariance matrix V and its markers' parameters, given its effects.
//
// V is the covariance that the effects imply among the breeding values, whatever the patterns. So
// with p the pleiotropy and Z the chance that a pattern would not be empty, the latent effects of a
// locus (core/bayes/correlated_rule.h) have the covariance scale * ratio * N, where
//   N_kk = V_kk Z / p_k,   N_kl = V_kl Z / (p_k p_l),   scale = per_variance / the mean ratio.
// Parameters for which N is not positive definite have no prior chance.
namespace cubreed {

/// An estimated pleiotropy is beta, with this shape and 1. Most of that is near 1, since a genetic
/// correlation cannot exceed the root of the product of two traits' pleiotropies.
constexpr double kPleiotropyShape = 9;

CUBREED_SHARED inline double chance_of_any(const RandomState& t) {
  double none = 1;
  for (int k = 0; k < t.columns; ++k) none *= 1 - t.markers.pleiotropy[k];
  return 1 - none;
}

/// Of N.
CUBREED_SHARED inline void invert_shape(const RandomState& t, Inverted& to) {
  const double* chance = t.markers.pleiotropy;
  const double any = chance_of_any(t);
  for (int i = 0, cell = 0; i < t.columns; ++i) {
    for (int j = 0; j <= i; ++j, ++cell) {
      to.precision[cell] = t.covariance[cell] * any / (chance[i] * (j < i ? chance[j] : 1));
    }
  }
  to.log_det = invert(to.precision, t.columns);
}

CUBREED_SHARED inline double marker_scale(const MarkerPart& markers) {
  const double* weights = markers.loci.prior_parameters(0) + MarkerPrior::kWeights;
  return markers.per_variance / markers.loci.sets[0].prior.mean_ratio(weights);
}

/// Works out all that follows from the parameters. The sweep of one column has N in its scale.
CUBREED_SHARED inline void follow_parameters(const RandomState& t) {
  copy_triangle(t.covariance, t.columns, t.precision);
  invert(t.precision, t.columns);
  if (!t.markers.is_present) return;
  const CorrelatedLoci& loci = t.markers.loci;
  Inverted shape;
  invert_shape(t, shape);
  copy_triangle(shape.precision, t.columns, loci.shape_precision);
  loci.shape_precision[triangle_cells(t.columns)] = shape.log_det;
  loci.prior_parameters(0)[MarkerPrior::kScale] =
      marker_scale(t.markers) * (t.columns == 1 ? t.covariance[0] : 1);
}

CUBREED_SHARED inline void start_parameters(const RandomState& t) {
  RandomStream random = t.stream(Purpose::kStart, 0);
  t.prior.start(t.covariance, random);
  const MarkerPart& markers = t.markers;
  if (!markers.is_present) return;
  for (int k = 0; k < t.columns; ++k) markers.pleiotropy[k] = markers.given_pleiotropy[k];
  if (!markers.estimates_pleiotropy) return;
  Inverted shape{{}, NAN};
  double gap = 0.1 * t.stream(Purpose::kStart, 1).uniform();
  for (int attempt = 0; attempt < 40 && !(shape.log_det > -HUGE_VAL); ++attempt, gap /= 2) {
    for (int k = 0; k < t.columns; ++k) markers.pleiotropy[k] = 1 - gap;
    invert_shape(t, shape);
  }
}

/// Where each kind of sum is, for a term of `columns`.
struct EvidenceSums {
  int latent;   // The products of the normal parts come first, and then those of latent effects.
  int pattern;  // By column, the loci that have it in their pattern.
  int members;  // By class, its loci.

  CUBREED_SHARED explicit EvidenceSums(int columns)
      : latent(triangle_cells(columns)), pattern(2 * latent), members(pattern + columns) {}
};

/// Makes the normal parts independent, with the covariance V, and draws the class of each locus.
struct Standardise {
  CUBREED_SHARED static Index count(const Chain&, const RandomState& t) {
    return larger(t.part_count > 0 ? t.coordinates : 0, t.markers.locus_count);
  }

  CUBREED_SHARED void operator()(const Chain&, const RandomState& t, Index i) const {
    for (int p = 0; p < t.part_count && i < t.coordinates; ++p) {
      const bool is_dense = t.dense.rows > 0;
      const double unit = sqrt((is_dense ? 1 : t.pedigree.precision[i]) / t.parts[p].share);
      for (int k = 0; k < t.columns; ++k) {
        const double* own = t.parts[p].coordinate + k * t.coordinates;
        const auto of = [&](const int* parent) {
          return is_dense || parent[i] < 0 ? 0 : own[parent[i]];
        };
        t.standard[(k * t.part_count + p) * t.coordinates + i] =
            (own[i] - (of(t.pedigree.sire) + of(t.pedigree.dam)) / 2) * unit;
      }
    }
    if (i < t.markers.locus_count) classify(t.markers, i);
  }

 private:
  CUBREED_SHARED static void classify(const MarkerPart& markers, Index locus) {
    const CorrelatedLoci& loci = markers.loci;
    double* own = markers.weight_in_class + locus;
    own[0] = own[markers.locus_count] = 0;
    if (loci.effect[locus] == 0) return;
    const MarkerPrior& prior = loci.sets[0].prior;
    const double* now = loci.prior_parameters(0);
    const RandomStream random = loci.stream(Purpose::kLocusTotal, locus);
    const bool is_alone = loci.columns == 1;
    const int drawn = is_alone ? prior.draw_class(now, loci.effect[locus], random)
                               : loci.draw_class(loci.state_of(locus), random);
    own[0] = is_alone
                 ? now[MarkerPrior::kScale] / prior.locus_variance(now, loci.effect[locus], random)
                 : 1 / prior.ratio[drawn];
    own[markers.locus_count] = drawn;
  }
};

struct SumNormalProducts : RandomState::IntoSums {
  CUBREED_SHARED static SumShape shape(const Chain&, const RandomState& t) {
    return {triangle_cells(t.columns), t.part_count * t.coordinates};
  }
  CUBREED_SHARED static Index length(const Chain&, const RandomState& t, Index) {
    return t.part_count * t.coordinates;
  }
  CUBREED_SHARED static Products addends(const Chain&, const RandomState& t, Index cell) {
    return Products::of_cell(t.standard, t.part_count * t.coordinates, cell);
  }
};

struct SumOverLoci : SumOfFunction {
  CUBREED_SHARED static SumShape shape(const Chain&, const RandomState& t) {
    const EvidenceSums at(t.columns);
    return {at.members + MarkerPrior::kMostClasses - at.latent, t.markers.locus_count};
  }

  CUBREED_SHARED static Index length(const Chain&, const RandomState& t, Index segment) {
    const EvidenceSums at(t.columns);
    const Index own_class = at.latent + segment - at.members;
    return own_class == 0 || own_class >= t.markers.loci.sets[0].prior.classes
               ? 0
               : t.markers.locus_count;
  }

  CUBREED_SHARED static auto addends(const Chain&, const RandomState& t, Index segment) {
    const EvidenceSums at(t.columns);
    const CorrelatedLoci& loci = t.markers.loci;
    const Index sum = at.latent + segment;
    const bool is_product = sum < at.pattern;
    const CellPlace cell(is_product ? segment : 0);
    const float* first = loci.effect + cell.row * loci.stride;
    const float* second = loci.effect + cell.column * loci.stride;
    if (!is_product && sum < at.members) first = loci.masked + (sum - at.pattern) * loci.stride;
    const double* weight = t.markers.weight_in_class;
    const double* classes = weight + t.markers.locus_count;
    return [=, own_class = static_cast<double>(sum - at.members)](Index i) {
      if (is_product) return weight[i] * first[i] * second[i];
      return (own_class < 0 ? first[i] != 0 : classes[i] == own_class) ? 1.0 : 0.0;
    };
  }

  CUBREED_SHARED static void finish(const Chain&, const RandomState& t, Index segment,
                                    double total) {
    t.summed[EvidenceSums(t.columns).latent + segment] = total;
  }
};

struct DrawTermParameters : RandomState::Once {
  CUBREED_SHARED void operator()(const Chain&, const RandomState& t, Index) const {
    const bool has_markers = t.markers.is_present;
    double normals = 0;
    for (int p = 0; p < t.part_count; ++p) normals += t.parts[p].count;
    const double loci = has_markers ? included(t) : 0;
    const auto evidence = [&](const Inverted& inverted) {
      return (t.part_count > 0 ? inverted.log_density(t.summed, normals, t.columns) : 0) +
             (has_markers ? latent_density(t, loci) : 0);
    };
    for (int k = 0; k < t.columns && !t.prior.is_fixed(); ++k) {
      CovarianceRow(t.prior, t.covariance, k)
          .draw(normals + loci, false, t.stream(Purpose::kCovariance, k), evidence);
    }
    if (has_markers) {
      if (t.markers.estimates_pleiotropy) draw_pleiotropy(t, loci);
      draw_mixture_weights(t, loci);
      t.markers.review_when_due();
    }
    follow_parameters(t);
  }

 private:
  CUBREED_SHARED static double included(const RandomState& t) {
    double total = 0;
    for (int c = 1; c < MarkerPrior::kMostClasses; ++c) {
      total += t.summed[EvidenceSums(t.columns).members + c];
    }
    return total;
  }

  /// Of the latent effects, but for the part that depends on the scale alone.
  CUBREED_SHARED static double latent_density(const RandomState& t, double loci) {
    Inverted shape;
    invert_shape(t, shape);
    const double* squares = t.summed + EvidenceSums(t.columns).latent;
    const double spread = trace_of_product(shape.precision, squares, t.columns);
    return -(loci * shape.log_det + spread / marker_scale(t.markers)) / 2;
  }

  /// Each is drawn on the scale of its log odds.
  CUBREED_SHARED static void draw_pleiotropy(const RandomState& t, double loci) {
    RandomStream random = t.stream(Purpose::kPattern, t.markers.locus_count);
    for (int k = 0; k < t.columns; ++k) {
      double& chance = t.markers.pleiotropy[k];
      const double with = t.summed[EvidenceSums(t.columns).pattern + k];
      double odds = log(chance / (1 - chance));
      const auto density = [&] {
        chance = 1 / (1 + exp(-odds));
        const double any = is_planted(Fault::kPleiotropy) ? 1 : chance_of_any(t);
        return (with + kPleiotropyShape) * log(chance) + (loci - with + 1) * log1p(-chance) -
               loci * log(any) + latent_density(t, loci);
      };
      double height = density();
      slice_sample(odds, height, 8 / sqrt(loci - with + 1), random, density);
      chance = 1 / (1 + exp(-odds));
    }
  }

  CUBREED_SHARED static void draw_mixture_weights(const RandomState& t, double loci) {
    const MarkerPart& markers = t.markers;
    const EvidenceSums at(t.columns);
    Inverted shape;
    invert_shape(t, shape);
    const double spread =
        trace_of_product(shape.precision, t.summed + at.latent, t.columns) / markers.per_variance;
    markers.loci.sets[0].prior.draw_weights(
        markers.loci.prior_parameters(0), t.summed + at.members,
        [&](int k) { return t.stream(Purpose::kParameter, k); },
        [&](double s) { return (loci * t.columns * log(s) - spread * s) / 2; });
  }
};

template <class Runner>
void draw_term_parameters(Runner& run) {
  const RandomState& t = run.term();
  if (t.prior.is_fixed() && !t.markers.is_present) return;
  run.each(Standardise{});
  if (t.part_count > 0) run.sum(SumNormalProducts{});
  if (t.markers.is_present) run.sum(SumOverLoci{});
  run.each(DrawTermParameters{});
}

}  // namespace cubreed
