#pragma once

#include <functional>
#include <vector>

#include "core/backend.h"
#include "core/effect_draws.h"

namespace cubreed {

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
  PooledMoments value;                  // By slot.
  PooledMoments location;               // The model matrix's columns, then all levels.
  std::vector<double> parameter_trace;  // Parameters by kept draws by chains.
  std::vector<double> value_trace;      // Traced individuals by traced draws by chains.
  std::vector<StoredDraw> draws;        // Chains by stored draws.
  Timing timing;
};

/// Runs the chains. `progress` gets the iterations done, about 20 times a second, and may throw.
/// Throws NumericalError if a chain leaves the finite numbers.
BayesResult run_chains(const Backend& backend, const BayesModel& model, const ChainPlan& plan,
                       Team& team, const std::function<void(int)>& progress);

/// A fit's stored draws, and where its markers are in other genotypes.
struct MatchedDraws {
  std::vector<StoredDrawView> draws;
  std::vector<int> column;  // By the fit's marker: its column, or -1.
  std::vector<int> sign;    // By the fit's marker: -1 where the other allele is counted, else 1.
};

/// Each individual's variance of x'a over the draws, where x is its counts less `marker_mean`.
std::vector<double> value_variances(const Backend& backend, const GenotypeView& genotypes,
                                    const std::vector<double>& marker_mean,
                                    const MatchedDraws& matched, Team& team);

}  // namespace cubreed
