#pragma once

#include <functional>
#include <vector>

#include "core/backend.h"
#include "core/effect_draws.h"

namespace cubreed {

struct ChainPlan {
  int chains = 1;
  int iterations = 0;  // Burn-in included.
  int burn_in = 0;
  int thin = 1;

  int kept() const { return (iterations - burn_in) / thin; }
};

struct Traces {
  std::vector<double> parameters;  // Parameters by chains by kept draws.
  std::vector<double> values;      // Traced individuals by chains by up to 1,000 of the kept draws.
};

/// Both run on the calling thread, and may throw.
struct ChainMonitor {
  /// Gets the iterations done, about 20 times a second.
  std::function<void(int)> progress;
  /// Gets the traces when the chains reach their length, and returns the length they should have.
  /// Chains that go on are the very ones that a longer plan would have given.
  std::function<int(const Traces&)> review;
};

struct PooledMoments {
  std::vector<double> mean;
  std::vector<double> variance;  // NaN from a single draw.
};

/// Wall time, in seconds.
struct Timing {
  double setup = 0;
  double burn_in = 0;
  double sampling = 0;
};

struct BayesResult {
  PooledMoments effect;
  std::vector<double> inclusion;
  PooledMoments value;            // By slot.
  PooledMoments location;         // The model matrix's columns, then all levels.
  std::vector<StoredDraw> draws;  // Chains by stored draws.
  Timing timing;
};

/// Throws NumericalError if a chain leaves the finite numbers.
BayesResult run_chains(const Backend& backend, const BayesModel& model, ChainPlan plan, Team& team,
                       const ChainMonitor& monitor);

/// Each individual's variance of x'a over the draws, where x is its counts less `marker_mean`.
std::vector<double> value_variances(const Backend& backend, const GenotypeView& genotypes,
                                    const std::vector<double>& marker_mean,
                                    const std::vector<StoredDrawView>& stored, Team& team);

}  // namespace cubreed
