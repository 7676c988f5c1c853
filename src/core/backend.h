#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/bayes_model.h"
#include "core/bayes_state.h"
#include "core/evolution.h"
#include "core/product_engine.h"
#include "core/quadratic_problem.h"
#include "core/selection.h"
#include "core/team.h"

// All that the drivers know of a back end. Every array runs through one chain, then the next.
namespace cubreed {

/// BayesTally, on the host.
struct ChainTallies {
  std::vector<Moments> effect;
  std::vector<int> included;
  std::vector<Moments> value;
  std::vector<Moments> location;
};

constexpr int kRecentDraws = 64;

/// Runs the chains of one model. Work may be queued: it is done once a call returns data.
class BayesEngine {
 public:
  virtual ~BayesEngine() = default;
  virtual void iterate() = 0;
  /// Recomputes the genetic values that the sweep carries along, so that rounding cannot build up.
  virtual void rebuild_values() = 0;
  /// Adds the current state to the tallies as kept draw number `draw`, counted from one.
  virtual void keep(int draw) = 0;
  virtual std::vector<double> parameters() = 0;
  /// Padded to a multiple of kMarkerMultiple for each chain.
  virtual std::vector<float> effects() = 0;
  /// For each chain, kRecentDraws rows of the parameters and then the traced individuals' values.
  /// Kept draws fill the rows in turn, and then start again from the first.
  virtual std::vector<double> recent_traces() = 0;
  virtual ChainTallies tallies() = 0;
};

/// Gathers the moments of X a over draws of a, in several chains at once.
class ValueEngine {
 public:
  virtual ~ValueEngine() = default;
  /// Adds each chain's draw number `draw`, counted from one. Padded as BayesEngine::effects().
  virtual void add(const std::vector<float>& effects, int draw) = 0;
  virtual std::vector<Moments> moments() = 0;
};

/// An engine refers to the Team that it is made with, which must outlive it.
class Backend {
 public:
  virtual ~Backend() = default;
  /// Bytes of the back end's own memory that its panel and sweep take.
  virtual double sweep_bytes(const GenotypeShape& shape, double missing_calls,
                             int chains) const = 0;
  virtual std::unique_ptr<BayesEngine> bayes_engine(const BayesModel& model, int chains,
                                                    Team& team) const = 0;
  virtual std::unique_ptr<ValueEngine> value_engine(const PanelSource& source,
                                                    const std::vector<double>& marker_mean,
                                                    int chains, Team& team) const = 0;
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
  std::string problem;  // Why the first device cannot be used; empty if it can.
};

// Defined in src/cpu.
/// The instruction sets that this build can use on this CPU, slowest first.
std::vector<std::string> cpu_instruction_sets();
std::unique_ptr<Backend> cpu_backend(const std::string& instruction_set);

// Defined in src/cuda, by absent.cpp in a build without CUDA. All but the first throw DeviceError
// where there is no usable device.
CudaReport cuda_report();
/// Loads "cublas" or "cusolver".
void cuda_load_library(const std::string& name);
double cuda_free_bytes();
std::unique_ptr<Backend> cuda_backend();

}  // namespace cubreed
