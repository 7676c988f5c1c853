#pragma once

#include <cmath>

#include "core/base/steps.h"
#include "core/base/triangle.h"
#include "core/bayes/loci.h"

// The rule that decides a locus whose effects in K columns covary, such as those on K traits. It is
// locus_rule.h with matrices, and serves both back ends (docs/sweep.md).
//
// A locus in the model has K *latent* effects b ~ N(0, v N), and a *pattern* D that says which of
// them are its effects, a = D b (Cheng et al. 2018). Each column is in the pattern with its own
// chance, the *pleiotropy*, and no pattern is empty. One that is out draws a pattern to try.
//
// Let S be the precision among the columns' residuals, and rhs and xx be by column. With
//   r = S rhs,   LL' = inverse(v N) + D (xx S) D,   y = inverse(L) D r,
// the odds that it is in the model are the prior's times exp(y'y / 2) / (|L| sqrt|v N|), and if it
// is, L'b is normal with mean y and unit variances. Each column then draws whether it is in the
// pattern, given the other columns' latent effects and with its own integrated out.
namespace cubreed {

/// What the loci of one chain have in common, in the single precision of a scan.
struct CorrelatedPrecisions {
  float residuals[kMostCells];  // S.
  float shape[kMostCells];      // The inverse of N.
};

/// The numbers that decide one locus, laid out for `columns`.
template <class Float>
struct CorrelatedRuleOf {
  Float* numbers;
  int columns;

  CUBREED_SHARED static constexpr int size(int count) {
    return 4 + 3 * count + triangle_cells(count);
  }

  CUBREED_SHARED Float& bound() const { return numbers[0]; }    // That y'y must pass.
  CUBREED_SHARED Float& gain() const { return numbers[1]; }     // L'b = gain y + noise.
  CUBREED_SHARED Float& pattern() const { return numbers[2]; }  // A bit for each column.
  /// One over v, or zero if the pattern is to stay as it is.
  CUBREED_SHARED Float& precision() const { return numbers[3]; }
  CUBREED_SHARED Float* noise() const { return numbers + 4; }
  CUBREED_SHARED Float* xx() const { return noise() + columns; }
  CUBREED_SHARED Float* column_bound() const { return xx() + columns; }
  CUBREED_SHARED Float* inverse_root() const { return column_bound() + columns; }
};

using CorrelatedRule = CorrelatedRuleOf<const float>;

/// Draws whether column k is in the `pattern`. Its latent effect keeps its standard score.
CUBREED_SHARED inline void decide_column(CorrelatedRule rule, const CorrelatedPrecisions& common,
                                         int k, float r, float* latent, unsigned& pattern) {
  const unsigned own = 1U << k;
  if (pattern == own) return;
  float from_prior = 0;
  float from_others = 0;
  for (int l = 0; l < rule.columns; ++l) {
    if (l == k) continue;
    from_prior -= common.shape[cell_of(k, l)] * latent[l];
    from_others += (pattern >> l & 1U) != 0 ? common.residuals[cell_of(k, l)] * latent[l] : 0;
  }
  const float rhs_out = from_prior * rule.precision();
  const float rhs_in = rhs_out + r - rule.xx()[k] * from_others;
  const float lhs_out = common.shape[cell_of(k, k)] * rule.precision();
  const float lhs_in = lhs_out + rule.xx()[k] * common.residuals[cell_of(k, k)];
  const float mean_out = rhs_out / lhs_out;
  const float mean_in = rhs_in / lhs_in;
  const bool is_in = rhs_in * mean_in - rhs_out * mean_out > rule.column_bound()[k];
  if (is_in == ((pattern & own) != 0)) return;
  pattern ^= own;
  const float narrowing = is_planted(Fault::kColumnSpread) ? 1 : sqrtf(lhs_out / lhs_in);
  latent[k] = is_in ? mean_in + (latent[k] - mean_out) * narrowing
                    : mean_out + (latent[k] - mean_in) / narrowing;
}

/// Writes a locus's new `latent` effects and `effect`s, and says whether it is in the model.
CUBREED_SHARED inline bool decide_correlated(CorrelatedRule rule,
                                             const CorrelatedPrecisions& common, const float* rhs,
                                             float* latent, float* effect) {
  const int columns = rule.columns;
  auto pattern = static_cast<unsigned>(rule.pattern());
  float r[kMostColumns];
  float y[kMostColumns];
  float squares = 0;
  for (int k = 0; k < columns; ++k) {
    r[k] = symmetric_product(common.residuals, columns, k, rhs);
    effect[k] = (pattern >> k & 1U) != 0 ? r[k] : 0;
    y[k] = lower_product(rule.inverse_root(), k, effect);
    squares += y[k] * y[k];
  }
  if (!(squares > rule.bound())) {
    for (int k = 0; k < columns; ++k) latent[k] = effect[k] = 0;
    return false;
  }
  for (int k = 0; k < columns; ++k) y[k] = y[k] * rule.gain() + rule.noise()[k];
  for (int k = 0; k < columns; ++k) latent[k] = upper_product(rule.inverse_root(), columns, k, y);
  for (int k = 0; k < columns && rule.precision() > 0; ++k) {
    decide_column(rule, common, k, r[k], latent, pattern);
  }
  for (int k = 0; k < columns; ++k) effect[k] = (pattern >> k & 1U) != 0 ? latent[k] : 0;
  return true;
}

/// The loci of one chain, in one set. Arrays of effects have one column after another.
struct CorrelatedLoci : Loci {
  int columns = 1;
  Index stride;   // From one column to the next.
  float* masked;  // The effects. Loci::effect has the latent ones, which are zero if it is out.
  const double* pleiotropy;  // By column. It is null if every pattern is whole.
  double* residual_precision;
  double* shape_precision;  // Followed by the log determinant of N.

  /// A locus's latent effects, and its pattern.
  struct State {
    double latent[kMostColumns];
    unsigned pattern;
  };

  template <class Real>
  CUBREED_SHARED State state_of(Index locus, const Real* latents, const Real* effects) const {
    State own{{}, 0};
    for (int k = 0; k < columns; ++k) {
      own.latent[k] = latents[k * stride + locus];
      own.pattern |= (effects[k * stride + locus] != 0 ? 1U : 0U) << k;
    }
    return own;
  }

  CUBREED_SHARED State state_of(Index locus) const {
    return state_of<float>(locus, effect, masked);
  }

  /// Cell `cell` of the CorrelatedPrecisions.
  CUBREED_SHARED void copy_precisions(int cell, CorrelatedPrecisions& to) const {
    to.residuals[cell] = static_cast<float>(residual_precision[cell]);
    to.shape[cell] = static_cast<float>(shape_precision[cell]);
  }

  /// Draws the class of a locus, given its latent effects.
  CUBREED_SHARED int draw_class(const State& own, RandomStream random) const {
    const MarkerPrior& prior = sets[0].prior;
    double squares = 0;
    for (int k = 0; k < columns && prior.classes > 2; ++k) {
      squares += own.latent[k] * symmetric_product(shape_precision, columns, k, own.latent);
    }
    return prior.draw_class(prior_parameters(0), {squares, columns}, random);
  }

  /// Fills in the rule of the coming pass, whose `xx` must be there already.
  CUBREED_SHARED void draw_rule(Index locus, Pass pass, CorrelatedRuleOf<float> rule) const {
    const State own = state_of(locus);
    const Trial trial = trial_of(locus, own).with_odds_times(odds_factor[0]);
    double root[kMostCells];
    const double spread = factorise_lhs(trial, rule.xx(), root);
    const double chance = pass == Pass::kSparse ? visit_chance(locus, prior_odds(0)) : 1;
    const double u = stream(Purpose::kInclusion, locus).uniform();
    rule.bound() = -HUGE_VALF;
    if (trial.prob_zero > 0) {
      const double odds = odds_to_enter(u, chance, own.pattern != 0, trial.prob_zero);
      rule.bound() = static_cast<float>(2 * log(odds) + spread);
    }
    rule.pattern() = static_cast<float>(trial.pattern);
    const double correlation = own.pattern != 0 && !is_joint(pass) ? kOverRelaxation : 0;
    rule.gain() = static_cast<float>(1 - correlation);
    NormalStream noise(stream(Purpose::kEffect, locus));
    for (int k = 0; k < columns; ++k) {
      const double old = upper_product(root, columns, k, own.latent);
      const double fresh = noise.next() * sqrt(1 - square(correlation));
      rule.noise()[k] = static_cast<float>(correlation * old + fresh);
    }
    invert_root(root, columns);
    for (int k = 0, cell = 0; k < columns; ++k) {
      for (int l = 0; l <= k; ++l, ++cell) {
        rule.inverse_root()[cell] = static_cast<float>(root[cell]);
      }
    }
    rule.precision() = 0;
    if (pleiotropy != nullptr && !is_joint(pass)) draw_column_bounds(locus, trial, rule);
  }

  /// log Z(new) - log Z(old) of a joint sparsity move, for a locus that had this state before it.
  /// `turns` is by column and locus.
  CUBREED_SHARED double log_evidence_ratio(Index locus, const State& own, const Turn* turns) const {
    const Trial before = trial_of(locus, own);
    double rhs[kMostColumns];
    float xx[kMostColumns];
    for (int k = 0; k < columns; ++k) {
      rhs[k] = turns[k * stride + locus].rhs;
      xx[k] = turns[k * stride + locus].xx;
    }
    return log_evidence(before.with_odds_times(odds_factor[0]), rhs, xx) -
           log_evidence(before, rhs, xx);
  }

 private:
  /// What a locus has if it is in the model, and the chance that it is not.
  struct Trial {
    double variance;
    unsigned pattern;
    double prob_zero;

    CUBREED_SHARED Trial with_odds_times(double factor) const {
      if (factor == 1) return *this;
      const ChangedOdds after = ChangedOdds::from(prob_zero, factor);
      return {variance / after.growth, pattern, after.prob_zero};
    }
  };

  CUBREED_SHARED Trial trial_of(Index locus, const State& own) const {
    const double* now = prior_parameters(0);
    const int own_class = draw_class(own, stream(Purpose::kLocusVariance, locus));
    return {now[MarkerPrior::kScale] * sets[0].prior.ratio[own_class],
            own.pattern != 0 ? own.pattern : draw_pattern(locus), now[MarkerPrior::kWeights]};
  }

  /// Until a column is in, each one's chance is raised by the need for some column to be.
  CUBREED_SHARED unsigned draw_pattern(Index locus) const {
    if (pleiotropy == nullptr) return (1U << columns) - 1;
    CoarseUniforms random(stream(Purpose::kPattern, locus));
    unsigned pattern = 0;
    for (int k = 0; k < columns; ++k) {
      double none = pattern == 0 && !is_planted(Fault::kEmptyPattern) ? 1 : 0;
      for (int l = k; l < columns; ++l) none *= 1 - pleiotropy[l];
      const bool is_last_hope = pattern == 0 && k == columns - 1;
      pattern |= (random.next() * (1 - none) < pleiotropy[k] || is_last_hope ? 1U : 0U) << k;
    }
    return pattern;
  }

  /// Writes L, and returns the log determinant of LL' times v N.
  CUBREED_SHARED double factorise_lhs(const Trial& trial, const float* xx, double* root) const {
    for (int k = 0, cell = 0; k < columns; ++k) {
      for (int l = 0; l <= k; ++l, ++cell) {
        const bool has_both = (trial.pattern >> k & trial.pattern >> l & 1U) != 0;
        root[cell] = shape_precision[cell] / trial.variance +
                     (has_both ? residual_precision[cell] * xx[k] : 0);
      }
    }
    factorise(root, columns);
    double product = 1;
    for (int k = 0; k < columns; ++k) product *= square(root[cell_of(k, k)]) * trial.variance;
    return log(product) + shape_precision[triangle_cells(columns)];
  }

  CUBREED_SHARED void draw_column_bounds(Index locus, const Trial& trial,
                                         CorrelatedRuleOf<float> rule) const {
    rule.precision() = static_cast<float>(1 / trial.variance);
    CoarseUniforms random(stream(Purpose::kColumn, locus));
    for (int k = 0; k < columns; ++k) {
      const double u = random.next();
      const double odds = u * (1 - pleiotropy[k]) / ((1 - u) * pleiotropy[k]);
      const int cell = cell_of(k, k);
      const double gained = rule.xx()[k] * residual_precision[cell] * trial.variance;
      rule.column_bound()[k] =
          static_cast<float>(log(square(odds) * (1 + gained / shape_precision[cell])));
    }
  }

  CUBREED_SHARED double log_evidence(const Trial& trial, const double* rhs, const float* xx) const {
    double root[kMostCells];
    const double spread = factorise_lhs(trial, xx, root);
    double y[kMostColumns];
    double fit = 0;
    for (int k = 0; k < columns; ++k) {
      const bool is_in = (trial.pattern >> k & 1U) != 0;
      double left = is_in ? symmetric_product(residual_precision, columns, k, rhs) : 0;
      for (int l = 0; l < k; ++l) left -= root[cell_of(k, l)] * y[l];
      y[k] = left / root[cell_of(k, k)];
      fit += square(y[k]) / 2;
    }
    return fit + log(trial.prob_zero * exp(-fit) + (1 - trial.prob_zero) * exp(-spread / 2));
  }
};

}  // namespace cubreed
