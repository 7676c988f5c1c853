#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/bayes_chain.h"
#include "core/bayes_model.h"
#include "core/evolution.h"
#include "core/product_engine.h"
#include "core/quadratic_problem.h"
#include "core/selection.h"
#include "core/team.h"

// All that the drivers know of a back end. Every array runs through one chain, then the next.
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
  /// The last such copy, padded to a multiple of kMarkerMultiple for each chain.
  virtual const float* snapped_effects() = 0;
  /// Each chain's Tally::trace.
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
};

/// An engine refers to the Team that it is made with, which must outlive it.
class Backend {
 public:
  virtual ~Backend() = default;
  /// Bytes of the back end's own memory that its panel and sweep take.
  virtual double sweep_bytes(SweepSize size) const = 0;
  virtual std::unique_ptr<BayesEngine> bayes_engine(const BayesBatch& batch, Team& team) const = 0;
  /// It takes `draws` draws at a time.
  virtual std::unique_ptr<ValueEngine> value_engine(const PanelSource& source,
                                                    const std::vector<double>& marker_mean,
                                                    int draws, Team& team) const = 0;
  /// `tile` forces the side of the tiles, and is a multiple of 16; zero leaves it to the back end.
  virtual std::unique_ptr<ProductEngine> product_engine(Index tile, Team& team) const = 0;
  virtual std::unique_ptr<Algebra> algebra(Team& team) const = 0;
  /// `problem` must outlive it.
  virtual std::unique_ptr<Population> quadratic_population(const QuadraticProblem& problem,
                                                           const BreedingPlan& plan,
                                                           Team& team) const = 0;
};

struct CudaDevice {
  std::string name;
  std::string capability;
  double memory = 0;  // Bytes.
};

struct CudaReport {
  bool built = false;
  std::string runtime_version;
  std::string driver_version;
  std::vector<CudaDevice> devices;
  std::string problem;  // Why the device that was asked about cannot be used; empty if it can.
};

// Defined in src/cpu.
/// The instruction sets that this build can use on this CPU, slowest first.
std::vector<std::string> cpu_instruction_sets();
std::unique_ptr<Backend> cpu_backend(const std::string& instruction_set);

// Defined in src/cuda, by absent.cpp in a build without CUDA. Devices are numbered from zero. All
// but the first two throw DeviceError where there is no usable device, as in a forked process.
/// Starts that device.
CudaReport cuda_report(int device);
/// Starts none of them.
int cuda_device_count();
/// Starts the device, and makes it that of the functions below.
void cuda_select(int device);
/// Loads "cublas" or "cusolver".
void cuda_load_library(const std::string& name);
double cuda_free_bytes();
std::unique_ptr<Backend> cuda_backend();

}  // namespace cubreed
