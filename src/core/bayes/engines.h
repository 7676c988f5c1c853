#pragma once

#include <vector>

#include "core/base/team.h"
#include "core/bayes/loci.h"
#include "core/bayes/task.h"

// All that the sampler's drivers know of a back end. Every array runs through one chain, then the
// next. GibbsEngine and ScoringEngine implement these from three classes that a back end names:
//   Executor  owns memory and runs steps (core/base/steps.h);
//   Panel     holds the genotypes; score(effects, slots) sets the values of those slots, whose
//             ends are multiples of kSlotMultiple, to X a; coupled_counts() is for single-step;
//   Sweep     run(pass) makes a pass over the loci, and keeps the swept slots' values current;
//             choose_route() picks kernels that suit the chains' state, and numbers that choice.
namespace cubreed {

/// Runs the chains of a batch. Work may be queued: it is done once a call returns data.
class BayesEngine {
 public:
  virtual ~BayesEngine() = default;
  /// Puts every task's chains where they were after `done` iterations.
  virtual void restore(const std::vector<SavedChains>& tasks, int done) = 0;
  virtual void iterate() = 0;
  /// Recomputes the genetic values that the sweep carries along, so that rounding cannot build up.
  virtual void rebuild_values() = 0;
  /// Adds the current state to the tallies as kept draw number `draw`, counted from one.
  virtual void keep(int draw) = 0;
  virtual std::vector<double> parameters(int task) = 0;
  /// Copies every chain's effects as they are now, without waiting for queued work.
  virtual void snap_effects() = 0;
  /// The last such copy, by sweep, chain and column. Each is padded to a multiple of
  /// kMarkerMultiple.
  virtual const float* snapped_effects() = 0;
  /// Each chain's Chain::trace.
  virtual std::vector<double> recent_traces(int task) = 0;
  virtual SavedChains save(int task) = 0;
};

/// Applies draws of the effects a to a panel.
class ValueEngine {
 public:
  virtual ~ValueEngine() = default;
  /// Adds X a for several draws, padded as BayesEngine's effects, to the running moments. Those
  /// past the first `count` are ignored.
  virtual void add(const std::vector<float>& effects, int count) = 0;
  /// By slot: the sum of squared deviations over the draws that were added.
  virtual std::vector<double> squares() = 0;
  /// For each list of moves, the sum over individuals of the squared values that it gives.
  virtual std::vector<double> sums_of_squares(const MoveGroups& groups) = 0;
};

/// What the memory of a sweep depends on.
struct SweepSize {
  GenotypeShape shape;
  double missing_calls = 0;
  int chains = 1;
  int grams = 1;  // Distinct X'WX.
  /// SweepSchedule::sparsity, or zero where every sweep is full.
  int sparsity = 0;
  int columns = 1;  // Of each Markov chain. They all count among the `chains`.
};

}  // namespace cubreed
