#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/base/portable.h"

// A back end is a device that makes engines. This file only names them, so that a change to one
// engine rebuilds no other.
namespace cubreed {

class Algebra;
class BayesEngine;
class ProductEngine;
class SearchPopulation;
class Team;
class ValueEngine;
struct BayesBatch;
struct BreedingPlan;
struct GenotypeShape;
struct PanelSource;
struct QuadraticProblem;
struct SweepSize;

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
  /// Bytes of the back end's own memory that Algebra::genotype_product() takes, if no call has
  /// more than so many vectors.
  virtual double genotype_product_bytes(GenotypeShape shape, Index vectors) const = 0;
  /// `problem` must outlive it.
  virtual std::unique_ptr<SearchPopulation> quadratic_population(const QuadraticProblem& problem,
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
