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
  /// By column and other column: the prior's regression of the one's latent effect on the others.
  float regression[kMostColumns][kMostColumns];
};

/// The numbers that decide one locus, laid out for `columns`.
template <class Float, class Size = int>
struct CorrelatedRuleOf {
  Float* numbers;
  Size columns;

  CUBREED_SHARED static constexpr int size(int count) {
    return 4 + 5 * count + triangle_cells(count);
  }

  CUBREED_SHARED Float& bound() const { return numbers[0]; }            // That y'y must pass.
  CUBREED_SHARED Float& gain() const { return numbers[1]; }             // L'b = gain y + noise.
  CUBREED_SHARED Float& pattern() const { return numbers[2]; }          // A bit for each column.
  CUBREED_SHARED Float& redraws_pattern() const { return numbers[3]; }  // 0 or 1.
  // By column.
  CUBREED_SHARED Float* noise() const { return numbers + 4; }
  CUBREED_SHARED Float* xx() const { return noise() + columns; }
  CUBREED_SHARED Float* column_bound() const { return xx() + columns; }
  /// Of the latent effect given the others, if the column is in the pattern.
  CUBREED_SHARED Float* variance() const { return column_bound() + columns; }
  /// What its standard deviation is multiplied by if the column enters or leaves.
  CUBREED_SHARED Float* spread() const { return variance() + columns; }
  CUBREED_SHARED Float* inverse_root() const { return spread() + columns; }
};

using CorrelatedRule = CorrelatedRuleOf<const float>;

/// One locus at its turn. Nothing here divides or branches, since a GPU's scan waits for it.
template <class Size>
class CorrelatedDecision {
 public:
  using Rule = CorrelatedRuleOf<const float, Size>;

  CUBREED_SHARED CorrelatedDecision(Rule rule, const CorrelatedPrecisions& common, const float* rhs)
      : rule_(rule), common_(common), pattern_(static_cast<unsigned>(rule.pattern())) {
    float within[kMostColumns];
    CUBREED_UNROLL
    for (int k = 0; k < rule.columns; ++k) {
      r_[k] = symmetric_product(common.residuals, rule.columns, k, rhs);
      within[k] = has(k) ? r_[k] : 0;
      y_[k] = lower_product(rule.inverse_root(), k, within);
      squares_ += y_[k] * y_[k];
    }
  }

  CUBREED_SHARED bool is_in() const { return squares_ > rule_.bound(); }

  /// Writes the `latent` effects and the `effect`s that it has if it is in the model.
  CUBREED_SHARED void draw(float* latent, float* effect) {
    const Size columns = rule_.columns;
    CUBREED_UNROLL
    for (int k = 0; k < columns; ++k) y_[k] = y_[k] * rule_.gain() + rule_.noise()[k];
    CUBREED_UNROLL
    for (int k = 0; k < columns; ++k) {
      latent[k] = upper_product(rule_.inverse_root(), columns, k, y_);
      effect[k] = has(k) ? latent[k] : 0;
    }
    CUBREED_UNROLL
    for (int k = 0; k < columns; ++k) draw_column(k, latent, effect);
    CUBREED_UNROLL
    for (int k = 0; k < columns; ++k) {
      latent[k] += kNotZero;
      effect[k] = (pattern_ >> k & 1U) != 0 ? latent[k] : 0;
    }
  }

 private:
  /// The effects that are not zero are the only record of a pattern, and about one draw in 10^8
  /// rounds to zero. Adding this changes that draw alone, since traits are standardised.
  static constexpr float kNotZero = 1e-20F;

  /// Whether column k was in the pattern before its own draw.
  CUBREED_SHARED bool has(int k) const {
    return (static_cast<unsigned>(rule_.pattern()) >> k & 1U) != 0;
  }

  /// Draws whether column k is in the pattern. Its latent effect keeps its standard score.
  CUBREED_SHARED void draw_column(int k, float* latent, float* effect) {
    float mean = 0;  // Of the prior.
    float others = 0;
    // The column that was drawn last comes last, so the rest need not wait for it.
    CUBREED_UNROLL
    for (int after = 1; after < rule_.columns; ++after) {
      const int l = k + after < rule_.columns ? k + after : k + after - rule_.columns;
      mean += common_.regression[k][l] * latent[l];
      others += common_.residuals[cell_of(k, l)] * effect[l];
    }
    const float information = rule_.xx()[k] * common_.residuals[cell_of(k, k)];
    const float score = r_[k] - rule_.xx()[k] * others - information * mean;
    // With the column in, the mean is greater by the score times the variance.
    const float variance = rule_.variance()[k];
    const float spread = rule_.spread()[k];
    const float side = has(k) ? -1.0F : 1.0F;
    const float rest = side * information * mean * mean - side * rule_.column_bound()[k];
    const float margin = side * score * (score * variance + 2 * mean) + rest;
    const bool may_change = (rule_.redraws_pattern() != 0) & (pattern_ != 1U << k);
    const bool changes = may_change & (margin > 0);
    const float moved =
        (latent[k] - mean) * spread + mean + score * (has(k) ? -variance * spread : variance);
    latent[k] = changes ? moved : latent[k];
    effect[k] = changes ? (has(k) ? 0 : moved) : effect[k];
    pattern_ ^= (changes ? 1U : 0U) << k;
  }

  Rule rule_;
  const CorrelatedPrecisions& common_;
  unsigned pattern_;
  float squares_ = 0;
  float r_[kMostColumns];
  float y_[kMostColumns];
};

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

  /// Row k of the CorrelatedPrecisions.
  CUBREED_SHARED void copy_precisions(int k, CorrelatedPrecisions& to) const {
    for (int l = 0; l < columns; ++l) {
      const int cell = cell_of(k, l);
      if (l <= k) to.residuals[cell] = static_cast<float>(residual_precision[cell]);
      to.regression[k][l] =
          static_cast<float>(-shape_precision[cell] / shape_precision[cell_of(k, k)]);
    }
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
    rule.redraws_pattern() = pleiotropy != nullptr && !is_joint(pass) ? 1 : 0;
    if (rule.redraws_pattern() != 0) draw_column_bounds(locus, trial, rule);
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
    CoarseUniforms random(stream(Purpose::kColumn, locus));
    for (int k = 0; k < columns; ++k) {
      const double u = random.next();
      const double odds = u * (1 - pleiotropy[k]) / ((1 - u) * pleiotropy[k]);
      const int cell = cell_of(k, k);
      const double prior = trial.variance / shape_precision[cell];
      const double gained = 1 + rule.xx()[k] * residual_precision[cell] * prior;
      const double widening = is_planted(Fault::kColumnSpread) ? 1 : sqrt(gained);
      rule.column_bound()[k] = static_cast<float>(log(square(odds) * gained));
      rule.variance()[k] = static_cast<float>(prior / gained);
      rule.spread()[k] =
          static_cast<float>((trial.pattern >> k & 1U) != 0 ? widening : 1 / widening);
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
