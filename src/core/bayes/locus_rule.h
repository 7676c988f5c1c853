#pragma once

#include <cmath>

#include "core/base/random.h"
#include "core/bayes/planted_faults.h"

// The rule that decides a locus in a sweep, for both back ends (docs/sweep.md).
// It draws whether the locus is in the model, with its effect integrated out, and then the effect.
//
// Let x be the locus's centred counts, a its current effect, v its variance, e the residuals and W
// the weights. With rhs = x'W(e + x a) and lhs = x'Wx + residual / v, the odds that it is in the
// model are
//   (1 - prob_zero) / prob_zero * sqrt(residual / (v lhs)) * exp(rhs^2 / (2 residual lhs)),
// and if it is, its effect is normal with mean rhs / lhs and variance residual / lhs.
//
// A sparse sweep visits a locus that is out only with some chance c. With o the odds above, such a
// locus enters with chance min(1, o / c), and one that is in leaves with chance min(1, c / o). The
// two flows are then in the ratio o, so the conditional is the same. If it stays in, its effect is
// over-relaxed (Adler 1981): drawn with a negative correlation to the old one, which keeps the same
// normal distribution and makes the errors of successive draws cancel.
//
// Only rhs depends on the loci that were decided earlier. So the random numbers are drawn before
// the sweep, which leaves two cheap functions of rhs: an InclusionTest and an EffectDraw.
namespace cubreed {

// Arithmetic that each device does in its own way, whatever the rule. A magnitude is any measure
// that rises with |x|. The GPU takes |x|, which costs its serial scan no instruction. The CPU takes
// x^2, which spares it a square root for every locus. The two differ only by rounding.
#ifdef __CUDA_ARCH__
CUBREED_SHARED inline float magnitude(float x) { return fabsf(x); }
CUBREED_SHARED inline float magnitude_from_square(float x2) { return x2 < 0 ? -1.0F : sqrtf(x2); }

/// The comparison gives a factor of 0 or 1, since a predicate would make the scan wait longer.
CUBREED_SHARED inline float is_above(float x, float bound) {
  float factor;
  asm("set.gt.f32.f32 %0, %1, %2;" : "=f"(factor) : "f"(x), "f"(bound));
  return factor;
}
CUBREED_SHARED inline float zero_unless(float factor, float x) { return __fmul_rn(factor, x); }
#else
CUBREED_SHARED inline float magnitude(float x) { return x * x; }
CUBREED_SHARED inline float magnitude_from_square(float x2) { return x2; }
CUBREED_SHARED inline bool is_above(float x, float bound) { return x > bound; }
CUBREED_SHARED inline float zero_unless(bool condition, float x) { return condition ? x : 0; }
#endif

/// A locus is in the model if statistic(rhs) is above the bound.
struct InclusionTest {
  float bound;

  CUBREED_SHARED static float statistic(float rhs) { return magnitude(rhs); }

  /// The test of a locus that does not vary, or of padding.
  CUBREED_SHARED static InclusionTest never() { return {HUGE_VALF}; }

  /// Whether a rhs within two standard errors of zero could pass. It only guides prefetching and
  /// early drawing, so a wrong answer costs time and changes no result.
  CUBREED_SHARED bool is_within_reach(float rhs_variance) const {
    return bound < magnitude_from_square(4 * rhs_variance);
  }
};

/// The effect that a locus takes if it is in the model.
struct EffectDraw {
  float gain;   // In a plain draw, 1 / lhs,
  float noise;  // and a normal deviate with variance residual / lhs.

  CUBREED_SHARED float effect(float rhs) const { return rhs * gain + noise; }

  /// This is false for `EffectDraw{}`, which stands for a draw that has been put off.
  CUBREED_SHARED bool is_drawn() const { return gain != 0; }
};

// The scans decide a locus through these functions alone.

CUBREED_SHARED inline auto is_included(InclusionTest test, float rhs) {
  return is_above(test.statistic(rhs), test.bound);
}

/// Its sign bit is set exactly where is_included(), so that several tests can be joined bitwise.
CUBREED_SHARED inline float inclusion_margin(InclusionTest test, float rhs) {
  return test.bound - test.statistic(rhs);
}

/// The locus's new effect, which is zero (of either sign) if it is out of the model.
CUBREED_SHARED inline float decide_locus(InclusionTest test, EffectDraw draw, float rhs) {
  const auto included = is_included(test, rhs);
  return zero_unless(included, draw.effect(rhs));
}

/// The same less `old_effect`, to the bit. On a GPU it is ready one instruction sooner.
CUBREED_SHARED inline float decide_change(InclusionTest test, EffectDraw draw, float rhs,
                                          float old_effect) {
  return fmaf(static_cast<float>(is_included(test, rhs)), draw.effect(rhs), -old_effect);
}

/// What becomes of the mixture weights when the odds of being in the model are multiplied by
/// `factor`.
struct ChangedOdds {
  double prob_zero;
  double growth;  // Of every other weight. The scale shrinks by as much.

  CUBREED_SHARED static ChangedOdds from(double prob_zero, double factor) {
    const double total = prob_zero + (1 - prob_zero) * factor;
    return {prob_zero / total, factor / total};
  }
};

/// The correlation of a locus's new effect with its old one, where that is over-relaxed.
constexpr double kOverRelaxation = -0.6;

/// What the likelihood ratio must be above, for a locus with the uniform `u` to end in the model.
CUBREED_SHARED inline double odds_to_enter(double u, double visit_chance, bool is_in,
                                           double prob_zero) {
  double above = u;
  double below = 1 - u;
  if (visit_chance < 1) {
    above = !is_in ? u * visit_chance : is_planted(Fault::kVisitChance) ? 1 : visit_chance;
    below = is_in ? 1 - u : 1;
  }
  return above * prob_zero / (below * (1 - prob_zero));
}

/// The full conditional of one locus, given its variance. `xx` is its x'Wx. The streams are copied
/// before use, so a test or a draw is the same however often, and by whichever thread, it is made.
struct LocusConditional {
  RandomStream inclusion;
  RandomStream effect;
  double residual;
  double ridge;  // The residual variance over the locus's own.
  double prob_zero;
  double visit_chance = 1;   // When it is out. At 1, whether it is in is a plain Gibbs draw.
  double old_effect = 0;     // It is left at zero where effects are not over-relaxed.
  double old_ridge = ridge;  // Before a joint sparsity move.

  /// The test of a uniform against the chance of ending in the model, solved for rhs^2.
  CUBREED_SHARED InclusionTest inclusion_test(double xx) const {
    return {magnitude_from_square(squared_rhs_to_enter(xx))};
  }

  /// It is the two effects' standard scores that correlate, each under its own ridge.
  CUBREED_SHARED EffectDraw effect_draw(double xx) const {
    const double lhs = xx + ridge;
    const double correlation = old_effect != 0 ? kOverRelaxation : 0;
    const bool is_rescaled = correlation != 0 && old_ridge != ridge;
    const double spread = is_rescaled ? sqrt((xx + old_ridge) / lhs) : 1;
    const double fresh = is_planted(Fault::kRelaxedNoise) ? 1 : 1 - correlation * correlation;
    const double noise = RandomStream(effect).normal() * sqrt(fresh * residual / lhs);
    return {static_cast<float>((spread - correlation) / (spread * lhs)),
            static_cast<float>(correlation * spread * old_effect + noise)};
  }

  /// Under the parameters that a joint sparsity move proposes (moves/joint_sparsity.h).
  CUBREED_SHARED LocusConditional with_odds_times(double odds_factor) const {
    if (odds_factor == 1) return *this;
    const ChangedOdds after = ChangedOdds::from(prob_zero, odds_factor);
    return {inclusion, effect, residual, ridge * after.growth, after.prob_zero, 1, 0, ridge};
  }

  /// The log likelihood with the locus integrated out, less that with no effect.
  CUBREED_SHARED double log_evidence(double rhs, double xx) const {
    const double lhs = xx + ridge;
    const double fit = rhs * rhs / (2 * residual * lhs);
    return fit + log(prob_zero * exp(-fit) + (1 - prob_zero) * sqrt(ridge / lhs));
  }

 private:
  CUBREED_SHARED float squared_rhs_to_enter(double xx) const {
    if (prob_zero == 0) return -HUGE_VALF;
    const double u = RandomStream(inclusion).uniform();
    const double lhs = xx + ridge;
    const double odds = odds_to_enter(u, visit_chance, old_effect != 0, prob_zero) *
                        sqrt(lhs / ridge) * (is_planted(Fault::kPriorOdds) ? 1.3 : 1);
    return static_cast<float>(2 * residual * lhs * log(odds));
  }
};

}  // namespace cubreed
