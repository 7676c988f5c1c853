#include "core/bayes/gibbs_engine.h"
#include "core/bayes/scoring_engine.h"
#include "cuda/runtime/backend.cuh"
#include "cuda/runtime/executor.cuh"
#include "cuda/sweep/panel.cuh"
#include "cuda/sweep/sweep.cuh"

namespace cubreed::cuda {
namespace {

/// The classes from which the core's templates build this back end's engines.
struct SamplerTypes {
  using Executor = cuda::Executor;
  using Panel = cuda::Panel;
  using Sweep = cuda::Sweep;
};

}  // namespace

double CudaBackend::sweep_bytes(SweepSize size) const {
  return panel_and_sweep_bytes<SamplerTypes>(size, device_);
}

std::unique_ptr<BayesEngine> CudaBackend::bayes_engine(const BayesBatch& batch, Team& team) const {
  return std::make_unique<GibbsEngine<SamplerTypes>>(device_, batch, team);
}

std::unique_ptr<ValueEngine> CudaBackend::value_engine(const PanelSource& source,
                                                       const std::vector<double>& marker_mean,
                                                       int draws, Team& team) const {
  return std::make_unique<ScoringEngine<SamplerTypes>>(device_, source, marker_mean, draws, team);
}

}  // namespace cubreed::cuda
