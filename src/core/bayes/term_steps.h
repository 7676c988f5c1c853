#pragma once

#include "core/bayes/term_table.h"

// Runs one term's own steps (terms/term.h) as steps of an executor (core/base/steps.h).
namespace cubreed {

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

 private:
  template <class Table, class Step>
  TermStep<Kind, Step> bind(const Table& table, const Step& step) const {
    return {table.chains, table.template of_kind<Kind>(), which_, step};
  }

  Engine& engine_;
  int which_;
};

}  // namespace cubreed
