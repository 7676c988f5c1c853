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

/// What turns V into N, for one pleiotropy.
class LatentShape {
 public:
  LatentShape() = default;

  template <class Size>
  CUBREED_SHARED LatentShape(const double* pleiotropy, Size columns) {
    double none = 1;
    CUBREED_UNROLL
    for (int k = 0; k < columns; ++k) {
      none *= 1 - pleiotropy[k];
      reciprocal_[k] = 1 / pleiotropy[k];
    }
    any_ = 1 - none;
  }

  /// Z.
  CUBREED_SHARED double chance_of_any() const { return any_; }

  template <class Size>
  CUBREED_SHARED void invert_for(const double* covariance, Size columns, Inverted& to) const {
    CUBREED_UNROLL
    for (int i = 0; i < columns; ++i) {
      CUBREED_UNROLL
      for (int j = 0; j <= i; ++j) {
        const double factor = any_ * reciprocal_[i] * (j < i ? reciprocal_[j] : 1);
        to.precision[cell_of(i, j)] = covariance[cell_of(i, j)] * factor;
      }
    }
    to.log_det = invert(to.precision, columns);
  }

 private:
  double any_ = 1;
  double reciprocal_[kMostColumns] = {};
};

CUBREED_SHARED inline double marker_scale(const MarkerPart& markers) {
  const double* weights = markers.loci.prior_parameters(0) + MarkerPrior::kWeights;
  return markers.per_variance / markers.loci.sets[0].prior.mean_ratio(weights);
}

/// Works out all that follows from the parameters. The sweep of one column has N in its scale.
template <class Size>
CUBREED_SHARED void follow_parameters(const RandomState& t, Size columns) {
  Inverted found;
  found.take(t.covariance, columns);
  copy_triangle(found.precision, columns, t.precision);
  if (!t.markers.is_present) return;
  const CorrelatedLoci& loci = t.markers.loci;
  LatentShape(t.markers.pleiotropy, columns).invert_for(t.covariance, columns, found);
  copy_triangle(found.precision, columns, loci.shape_precision);
  loci.shape_precision[triangle_cells(columns)] = found.log_det;
  loci.prior_parameters(0)[MarkerPrior::kScale] =
      marker_scale(t.markers) * (columns == 1 ? t.covariance[0] : 1);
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
    LatentShape(markers.pleiotropy, t.columns).invert_for(t.covariance, t.columns, shape);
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

/// What a term's sums say of its latent effects and their patterns.
template <class Size>
class LatentEvidence {
 public:
  CUBREED_SHARED LatentEvidence(const RandomState& t, Size columns)
      : t_(t), columns_(columns), at_(columns), per_scale_(1 / marker_scale(t.markers)) {
    for (int c = 1; c < MarkerPrior::kMostClasses; ++c) loci_ += t.summed[at_.members + c];
  }

  /// Those in the model.
  CUBREED_SHARED double loci() const { return loci_; }

  /// But for the part that depends on the scale alone.
  CUBREED_SHARED double log_density(const LatentShape& shape, const double* covariance) const {
    Inverted found;
    shape.invert_for(covariance, columns_, found);
    return -(loci_ * found.log_det + spread(found) * per_scale_) / 2;
  }

  /// Each is drawn on the scale of its log odds.
  CUBREED_SHARED void draw_pleiotropy() const {
    RandomStream random = t_.stream(Purpose::kPattern, t_.markers.locus_count);
    double chances[kMostColumns];
    for (int k = 0; k < columns_; ++k) chances[k] = t_.markers.pleiotropy[k];
    for (int k = 0; k < t_.columns; ++k) {
      double& chance = chances[k];
      const double with = t_.summed[at_.pattern + k];
      double odds = log(chance / (1 - chance));
      const auto density = [&] {
        chance = 1 / (1 + exp(-odds));
        const LatentShape shape(chances, columns_);
        const double any = is_planted(Fault::kPleiotropy) ? 1 : shape.chance_of_any();
        return (with + kPleiotropyShape) * log(chance) + (loci_ - with + 1) * log1p(-chance) -
               loci_ * log(any) + log_density(shape, t_.covariance);
      };
      double height = density();
      slice_sample(odds, height, 8 / sqrt(loci_ - with + 1), random, density);
      t_.markers.pleiotropy[k] = chance = 1 / (1 + exp(-odds));
    }
  }

  CUBREED_SHARED void draw_mixture_weights() const {
    const MarkerPart& markers = t_.markers;
    Inverted found;
    LatentShape(markers.pleiotropy, columns_).invert_for(t_.covariance, columns_, found);
    const double own = spread(found) / markers.per_variance;
    markers.loci.sets[0].prior.draw_weights(
        markers.loci.prior_parameters(0), t_.summed + at_.members,
        [&](int k) { return t_.stream(Purpose::kParameter, k); },
        [&](double s) { return (loci_ * columns_ * log(s) - own * s) / 2; });
  }

 private:
  CUBREED_SHARED double spread(const Inverted& shape) const {
    return trace_of_product(shape.precision, t_.summed + at_.latent, columns_);
  }

  const RandomState& t_;
  Size columns_;
  EvidenceSums at_;
  double per_scale_;
  double loci_ = 0;
};

struct DrawTermParameters : RandomState::Once {
  CUBREED_SHARED void operator()(const Chain&, const RandomState& t, Index) const {
    with_matrix_size(t.columns, [&](auto columns) {
      if (t.markers.is_present) {
        draw_with_markers(t, columns);
      } else {
        draw_covariance(t, columns, 0, [](const double* /*covariance*/) { return 0.0; });
      }
      follow_parameters(t, columns);
    });
  }

 private:
  /// `of_loci(covariance)` is the log density of the effects of so many `loci`.
  template <class Size, class Density>
  CUBREED_SHARED static void draw_covariance(const RandomState& t, Size columns, double loci,
                                             const Density& of_loci) {
    double normals = 0;
    for (int p = 0; p < t.part_count; ++p) normals += t.parts[p].count;
    const auto evidence = [&](const double* covariance, const Inverted& inverted) {
      return (t.part_count > 0 ? inverted.log_density(t.summed, normals, columns) : 0) +
             of_loci(covariance);
    };
    for (int k = 0; k < t.columns && !t.prior.is_fixed(); ++k) {
      CovarianceRow(t.prior, columns, t.covariance, k)
          .draw(normals + loci, false, t.stream(Purpose::kCovariance, k), evidence);
    }
  }

  template <class Size>
  CUBREED_SHARED static void draw_with_markers(const RandomState& t, Size columns) {
    const LatentEvidence latent(t, columns);
    const LatentShape shape(t.markers.pleiotropy, columns);
    draw_covariance(t, columns, latent.loci(), [&](const double* covariance) {
      return latent.log_density(shape, covariance);
    });
    if (t.markers.estimates_pleiotropy) latent.draw_pleiotropy();
    latent.draw_mixture_weights();
    t.markers.review_when_due();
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
