#pragma once

#include <memory>
#include <vector>

#include "core/bayes/mixed/observations.h"
#include "core/bayes/term_steps.h"
#include "core/bayes/terms/fixed_effects.h"
#include "core/bayes/terms/thresholds.h"

// The fixed effects and the thresholds of one trait in a mixed model. They are drawn by the steps
// of a model of one trait, on a *view*: a Chain of that trait's observations, which is set up so
// that it has their likelihood given the other traits' residuals.
namespace cubreed {

/// `Inner` is the term of the trait's own model.
template <class Inner>
struct TraitTerm : Term {
  int trait = 0;
  Index first = 0;  // Its first observation.
  Model own;

  const Inner& inner() const { return own.only<Inner>(); }

  template <class Input>
  void read(const Input& from, const Model& model) {
    from.require(model.has_one<ResidualsTerm>(), "comes too early");
    trait = from["trait"].integer(0, model.only<ResidualsTerm>().traits - 1);
    first = from["first"].integer(0, model.records() - 1);
    const Index last = first + from["observations"].integer(1, model.records() - first);
    own.response.assign(model.response.begin() + first, model.response.begin() + last);
    own.weight.assign(model.weight.begin() + first, model.weight.begin() + last);
    auto term = std::make_shared<Inner>();
    term->read(from, own);
    term->name = from["name"].text();
    own.terms.push_back(term);
  }
};

template <class Inner>
struct TraitView : SampledTerm {
  Chain view;
  Inner inner;
  Observations seen;
  Index first;

  /// For PartRunner.
  CUBREED_SHARED static const Chain& chain(const Chain&, const TraitView& t) { return t.view; }
  CUBREED_SHARED static const Inner& part(const TraitView& t) { return t.inner; }

  struct OverObservations {
    CUBREED_SHARED static Index count(const Chain&, const TraitView& t) { return t.view.records; }
  };
};

/// A *shift* is a direction in which a random term's effects can move, while the fixed effects move
/// back so that the records hardly notice.
struct TraitEffectsTerm : TraitTerm<FixedTerm> {
  static constexpr const char* kKind = "trait_effects";

  Range shifts;  // The trait's own, among the model's.
  /// By shift: its least-squares coefficients of the basis, and then of the other columns.
  std::vector<double> shift_effects;

  template <class Input>
  void read(const Input& from, const Model& model) {
    TraitTerm::read(from, model);
    const int all = model.only<ResidualsTerm>().shifts;
    shifts.first = from["first_shift"].integer(0, all);
    shifts.last = shifts.first + from["shifts"].integer(0, all - shifts.first);
    shift_effects = from["shift_effects"].sized(shifts.size() * inner().effects()).finite();
  }
};

/// The draw needs each precision to be the weight times one number. So each is *padded* up to the
/// trait's own bound, by a made-up observation of the record's present fit (Besag and Green 1993).
struct TraitEffects : TraitView<FixedEffects> {
  using Spec = TraitEffectsTerm;

  int trait;
  Range shifts;
  const double* shift_effects;

  static void declare(const Spec& spec, Positions& positions) {
    FixedEffects::declare(spec.inner(), positions);
  }

  template <class Memory>
  static auto upload(const Spec& spec, Memory& memory) {
    const auto seen = Observations::upload(memory);
    Memory within = memory.within(spec.own, spec.name);
    const auto inner = FixedEffects::upload(spec.inner(), within);
    within.give_each_chain_a_response();
    return [=, &spec, views = within.make_views(),
            effects = memory.constant(spec.shift_effects)](int k) {
      return TraitEffects{
          {{}, views[k], inner(k), seen(k), spec.first}, spec.trait, spec.shifts, effects};
    };
  }

  struct TakeFromResiduals : OverObservations {
    CUBREED_SHARED void operator()(const Chain&, const TraitEffects& t, Index i) const {
      t.seen.residual[t.first + i] -= t.view.fit_of(i);
    }
  };

  struct SetUpView : OverObservations {
    CUBREED_SHARED void operator()(const Chain& c, const TraitEffects& t, Index i) const {
      const Index at = t.first + i;
      const double bound = t.seen.own_bound[t.trait];
      const double padded = bound * t.view.weight[i];
      const double slope = t.seen.score(at) + padding_noise(padded, t.seen.information(at),
                                                            t.view.stream(Purpose::kPadding, i));
      const double fit = t.view.fit_of(i);
      t.view.response[i] = fit + slope / padded;
      t.seen.residual[at] += fit;
      if (i == 0) c.parameter[kResidualVariance] = 1 / bound;
    }
  };

  struct ApplyShifts {
    CUBREED_SHARED static Index count(const Chain&, const TraitEffects& t) {
      return t.shifts.size() > 0 ? t.inner.tally_count() : 0;
    }
    CUBREED_SHARED void operator()(const Chain&, const TraitEffects& t, Index i) const {
      const FixedEffects& fixed = t.inner;
      double total = 0;
      for (Index k = 0; k < t.shifts.size(); ++k) {
        total += t.seen.shifted[t.shifts.first + k] * t.shift_effects[k * fixed.tally_count() + i];
      }
      (i < fixed.coefficients ? fixed.coefficient[i] : fixed.own_effect(i - fixed.coefficients)) -=
          total;
    }
  };

  template <class Runner>
  static void begin_iteration(Runner& run) {
    PartRunner<TraitView, Runner>(run).each(FixedEffects::ApplyCoefficients{});
    run.each(TakeFromResiduals{});
  }

  template <class Runner>
  static void draw_effects(Runner& run) {
    PartRunner<TraitView, Runner> on_view(run);
    run.each(SetUpView{});
    FixedEffects::draw_effects(on_view);
    run.each(TakeFromResiduals{});
  }

  template <class Runner>
  static void finish_iteration(Runner& run) {
    run.each(ApplyShifts{});
  }

  CUBREED_SHARED Index tally_count() const { return inner.tally_count(); }
  CUBREED_SHARED void tally(const Chain& /*c*/, Index i, double reciprocal) const {
    inner.tally(view, i, reciprocal);
  }
};

struct TraitThresholdsTerm : TraitTerm<ThresholdTerm> {
  static constexpr const char* kKind = "trait_thresholds";
};

/// The view's fit and weight are each liability's mean and precision, given the other traits.
struct TraitThresholds : TraitView<Thresholds> {
  using Spec = TraitThresholdsTerm;

  double* excess;  // Of each liability over the model's response.
  double* mean;
  double* precision;

  static void declare(const Spec& spec, Positions& positions) {
    Thresholds::declare(spec.inner(), positions);
    positions.add_to_array(spec.name, "liability", spec.own.records());
  }

  template <class Memory>
  static auto upload(const Spec& spec, Memory& memory) {
    const auto seen = Observations::upload(memory);
    Memory within = memory.within(spec.own, spec.name);
    const auto inner = Thresholds::upload(spec.inner(), within);
    const auto excess = memory.saved(spec.name, "liability");
    const auto mean = within.scratch(spec.own.records());
    const auto precision = within.scratch(spec.own.records());
    within.add_to_records(mean, nullptr);
    return [=, first = spec.first, views = within.make_views()](int k) {
      TraitThresholds own{
          {{}, views[k], inner(k), seen(k), first}, excess[k], mean[k], precision[k]};
      own.view.weight = precision[k];
      return own;
    };
  }

  struct AddToResiduals : OverObservations {
    CUBREED_SHARED void operator()(const Chain&, const TraitThresholds& t, Index i) const {
      t.seen.residual[t.first + i] += t.excess[i];
    }
  };

  struct SetUpView : OverObservations {
    CUBREED_SHARED void operator()(const Chain& c, const TraitThresholds& t, Index i) const {
      const Index at = t.first + i;
      t.precision[i] = t.seen.information(at);
      const double deviation = is_planted(Fault::kLiabilityMean)
                                   ? t.seen.residual[at]
                                   : t.seen.score(at) / t.precision[i];
      t.mean[i] = c.response[at] + t.excess[i] - deviation;
    }
  };

  struct TakeLiabilities : OverObservations {
    CUBREED_SHARED void operator()(const Chain& c, const TraitThresholds& t, Index i) const {
      const double drawn = t.view.response[i] - c.response[t.first + i];
      t.seen.residual[t.first + i] += drawn - t.excess[i];
      t.excess[i] = drawn;
    }
  };

  template <class Runner>
  static void begin_iteration(Runner& run) {
    run.each(AddToResiduals{});
  }

  template <class Runner>
  static void draw_effects(Runner& run) {
    PartRunner<TraitView, Runner> on_view(run);
    run.each(SetUpView{});
    Thresholds::draw_effects(on_view);
    run.each(TakeLiabilities{});
  }

  CUBREED_SHARED void start(const Chain& /*c*/) const { inner.start(view); }
};

}  // namespace cubreed
