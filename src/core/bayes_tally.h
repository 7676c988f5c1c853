#pragma once

#include "core/backend.h"
#include "core/bayes_state.h"

namespace cubreed {

/// What each chain gathers from its kept draws, in a back end's memory.
struct BayesTally {
  Index individuals = 0;
  Index trace_width = 0;
  const int* traced_slot = nullptr;
  PerChain<Moments> effect;
  PerChain<int> included;
  PerChain<Moments> value;
  PerChain<Moments> location;  // The model matrix's columns, then all levels.
  PerChain<double> trace;      // As BayesEngine::recent_traces().
};

template <class Executor>
BayesTally make_tally(Executor& executor, const BayesModel& model, const BayesState& state,
                      int chains) {
  BayesTally tally;
  tally.individuals = static_cast<Index>(model.panel.rows.size());
  tally.trace_width = state.parameters + static_cast<Index>(model.traced_slots.size());
  tally.traced_slot = executor.upload(model.traced_slots);
  tally.effect = executor.template allocate<Moments>(chains, state.markers);
  tally.included = executor.template allocate<int>(chains, state.markers);
  tally.value = executor.template allocate<Moments>(chains, tally.individuals);
  tally.location = executor.template allocate<Moments>(chains, state.coefficients + state.levels);
  tally.trace = executor.template allocate<double>(chains, tally.trace_width * kRecentDraws);
  return tally;
}

// The steps below add kept draw number `draw`, counted from one; `share` is its reciprocal.

struct KeepEffects {
  Effects genetics;
  BayesTally tally;
  double share;

  CUBREED_SHARED void operator()(int chain, Index marker) const {
    const float effect = genetics.effect[chain][marker];
    tally.effect[chain][marker].add(effect, share);
    tally.included[chain][marker] += effect != 0;
  }
};

struct KeepValues {
  PerChain<double> value;
  PerChain<Moments> moments;
  double share;

  CUBREED_SHARED void operator()(int chain, Index slot) const {
    moments[chain][slot].add(value[chain][slot], share);
  }
};

struct KeepLocations {
  BayesState s;
  BayesTally tally;
  double share;

  CUBREED_SHARED void operator()(int chain, Index i) const {
    double location = i < s.coefficients ? 0 : s.level[chain][i - s.coefficients];
    if (i < s.coefficients + s.flat_levels) {
      const double* row = s.to_fixed_effects[chain] + i * s.coefficients;
      for (int k = 0; k < s.coefficients; ++k) location += row[k] * s.coefficient[chain][k];
    }
    tally.location[chain][i].add(location, share);
  }
};

/// Runs over the parameters, then the traced individuals.
struct KeepTraces {
  BayesState s;
  BayesTally tally;
  Index draw;

  CUBREED_SHARED void operator()(int chain, Index i) const {
    tally.trace[chain][(draw - 1) % kRecentDraws * tally.trace_width + i] =
        i < s.parameters ? s.parameter[chain][i]
                         : s.genetics.value[chain][tally.traced_slot[i - s.parameters]];
  }
};

}  // namespace cubreed
