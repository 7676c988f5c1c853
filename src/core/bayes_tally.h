#pragma once

#include "core/bayes_state.h"

namespace cubreed {

/// What each chain gathers from its kept draws, in a back end's memory.
struct BayesTally {
  Index individuals = 0;
  Index traced = 0;
  int traced_stride = 1;
  const int* traced_slot = nullptr;
  PerChain<Moments> effect;
  PerChain<int> included;
  PerChain<Moments> value;
  PerChain<Moments> location;        // The model matrix's columns, then all levels.
  PerChain<double> parameter_trace;  // Parameters by kept draws, column-major.
  PerChain<double> value_trace;      // Traced individuals by traced draws, column-major.
};

template <class Executor>
BayesTally make_tally(Executor& executor, const BayesModel& model, const BayesState& state,
                      const ChainPlan& plan) {
  BayesTally tally;
  const int chains = plan.chains;
  tally.individuals = static_cast<Index>(model.panel.rows.size());
  tally.traced = static_cast<Index>(model.traced_slots.size());
  tally.traced_stride = plan.traced_stride();
  tally.traced_slot = executor.upload(model.traced_slots);
  tally.effect = executor.template allocate<Moments>(chains, state.markers);
  tally.included = executor.template allocate<int>(chains, state.markers);
  tally.value = executor.template allocate<Moments>(chains, tally.individuals);
  tally.location = executor.template allocate<Moments>(chains, state.coefficients + state.levels);
  tally.parameter_trace =
      executor.template allocate<double>(chains, Index{state.parameters} * plan.kept());
  tally.value_trace = executor.template allocate<double>(chains, tally.traced * plan.traced());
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
    if (i < s.parameters) {
      tally.parameter_trace[chain][(draw - 1) * s.parameters + i] = s.parameter[chain][i];
    } else if (draw % tally.traced_stride == 0) {
      const Index traced = i - s.parameters;
      tally.value_trace[chain][(draw / tally.traced_stride - 1) * tally.traced + traced] =
          s.genetics.value[chain][tally.traced_slot[traced]];
    }
  }
};

}  // namespace cubreed
