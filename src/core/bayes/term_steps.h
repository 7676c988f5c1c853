#pragma once

#include <type_traits>

#include "core/base/triangle.h"
#include "core/bayes/term_table.h"

// Runs one term's own steps (terms/term.h) as steps of an executor (core/base/steps.h).
namespace cubreed {

/// The base of a step of sum() that has no addend(). Its addends(chain, term, segment) gives a
/// function of the index, so that whatever the addends have in common is worked out once.
struct SumOfFunction {};

/// Such a function, for the product of two vectors.
template <class Real>
struct ProductsOf {
  const Real* first;
  const double* second;

  CUBREED_SHARED double operator()(Index i) const { return first[i] * second[i]; }

  /// For a packed `cell` of the products among vectors that are `stride` apart.
  CUBREED_SHARED static ProductsOf of_cell(const double* vectors, Index stride, Index cell) {
    const CellPlace place(cell);
    return {vectors + place.row * stride, vectors + place.column * stride};
  }
};

using Products = ProductsOf<double>;

/// A step of the term at place `which` among those of its kind, in every chain that has one.
template <class Kind, class Step>
struct TermStep {
  const Chain* chains;
  TermArray<Kind> terms;
  int which;
  Step step;

  CUBREED_SHARED const Kind& own(int chain) const { return terms.at(chain, which); }

  CUBREED_SHARED Index count(int chain) const {
    return own(chain).is_present ? step.count(chains[chain], own(chain)) : 0;
  }

  CUBREED_SHARED SumShape shape(int chain) const {
    return own(chain).is_present ? step.shape(chains[chain], own(chain)) : SumShape{0, 0};
  }
  CUBREED_SHARED Index length(int chain, Index segment) const {
    return step.length(chains[chain], own(chain), segment);
  }
  CUBREED_SHARED double addend(int chain, Index segment, Index i) const {
    return step.addend(chains[chain], own(chain), segment, i);
  }
  CUBREED_SHARED void finish(int chain, Index segment, double total) const {
    step.finish(chains[chain], own(chain), segment, total);
  }
};

template <class Kind, class Step>
CUBREED_SHARED void run_range(const TermStep<Kind, Step>& step, int chain, Range range) {
  const Chain& c = step.chains[chain];
  const Kind& term = step.own(chain);
  for_each_below(step.count(chain), range, [&](Index i) { step.step(c, term, i); });
}

/// It keeps four totals, since an addition must wait for the one before.
template <class Kind, class Step, class = std::enable_if_t<std::is_base_of_v<SumOfFunction, Step>>>
CUBREED_SHARED double add_up(const TermStep<Kind, Step>& step, int chain, Index segment,
                             Range range, Index stride) {
  const auto addend = step.step.addends(step.chains[chain], step.own(chain), segment);
  double a = 0;
  double b = 0;
  double c = 0;
  double d = 0;
  Index i = range.first;
  for (; i + 3 * stride < range.last; i += 4 * stride) {
    a += addend(i);
    b += addend(i + stride);
    c += addend(i + 2 * stride);
    d += addend(i + 3 * stride);
  }
  for (; i < range.last; i += stride) a += addend(i);
  return (a + b) + (c + d);
}

/// What a term's static functions queue their steps with. `Engine` is a GibbsEngine.
template <class Engine, class Kind>
class TermRunner {
 public:
  TermRunner(Engine& engine, int which) : engine_(engine), which_(which) {}

  Engine& engine() const { return engine_; }

  template <class Step>
  void each(const Step& step) {
    engine_.each([&](const auto& table) { return bind(table, step); });
  }

  template <class Step>
  void sum(const Step& step) {
    engine_.sum([&](const auto& table) { return bind(table, step); });
  }

  /// Whether `test(term)` holds in any chain. It can read the term's sizes and flags.
  template <class Test>
  bool any(const Test& test) const {
    return engine_.any_task([&](const auto& table, int chain) {
      const Kind& term = table.template of_kind<Kind>().at(chain, which_);
      return term.is_present && test(term);
    });
  }

  /// The host's copy of the first chain's term, for a kind whose batches have one task.
  const Kind& term() const {
    return engine_.terms_on_host().template of_kind<Kind>().at(0, which_);
  }

 private:
  template <class Table, class Step>
  TermStep<Kind, Step> bind(const Table& table, const Step& step) const {
    return {table.chains, table.template of_kind<Kind>(), which_, step};
  }

  Engine& engine_;
  int which_;
};

/// A step that was written for a part of a term. `View` has the functions chain(c, term) and
/// part(term), which give what the step takes.
template <class View, class Step>
struct PartStep {
  Step step;

  template <class Kind>
  CUBREED_SHARED Index count(const Chain& c, const Kind& t) const {
    return step.count(View::chain(c, t), View::part(t));
  }
  template <class Kind>
  CUBREED_SHARED void operator()(const Chain& c, const Kind& t, Index i) const {
    step(View::chain(c, t), View::part(t), i);
  }
  template <class Kind>
  CUBREED_SHARED SumShape shape(const Chain& c, const Kind& t) const {
    return step.shape(View::chain(c, t), View::part(t));
  }
  template <class Kind>
  CUBREED_SHARED Index length(const Chain& c, const Kind& t, Index segment) const {
    return step.length(View::chain(c, t), View::part(t), segment);
  }
  template <class Kind>
  CUBREED_SHARED double addend(const Chain& c, const Kind& t, Index segment, Index i) const {
    return step.addend(View::chain(c, t), View::part(t), segment, i);
  }
  template <class Kind>
  CUBREED_SHARED void finish(const Chain& c, const Kind& t, Index segment, double total) const {
    step.finish(View::chain(c, t), View::part(t), segment, total);
  }
};

/// Queues such steps, as a TermRunner does.
template <class View, class Runner>
class PartRunner {
 public:
  explicit PartRunner(Runner& run) : run_(run) {}

  auto& engine() const { return run_.engine(); }

  template <class Step>
  void each(const Step& step) {
    run_.each(PartStep<View, Step>{step});
  }

  template <class Step>
  void sum(const Step& step) {
    run_.sum(PartStep<View, Step>{step});
  }

  template <class Test>
  bool any(const Test& test) const {
    return test(View::part(run_.term()));
  }

 private:
  Runner& run_;
};

}  // namespace cubreed
