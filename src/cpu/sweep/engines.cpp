#include "core/bayes/gibbs_engine.h"
#include "core/bayes/scoring_engine.h"
#include "cpu/runtime/backend.h"
#include "cpu/runtime/executor.h"
#include "cpu/sweep/panel.h"
#include "cpu/sweep/sweep.h"

namespace cubreed::cpu {
namespace {

/// The classes from which the core's templates build this back end's engines.
struct SamplerTypes {
  using Executor = cpu::Executor;
  using Panel = cpu::Panel;
  using Sweep = cpu::Sweep;
};

}  // namespace

double CpuBackend::sweep_bytes(SweepSize size) const {
  return panel_and_sweep_bytes<SamplerTypes>(size);
}

std::unique_ptr<BayesEngine> CpuBackend::bayes_engine(const BayesBatch& batch, Team& team) const {
  return std::make_unique<GibbsEngine<SamplerTypes>>(instruction_set_, batch, team);
}

std::unique_ptr<ValueEngine> CpuBackend::value_engine(const PanelSource& source,
                                                      const std::vector<double>& marker_mean,
                                                      int draws, Team& team) const {
  return std::make_unique<ScoringEngine<SamplerTypes>>(instruction_set_, source, marker_mean, draws,
                                                       team);
}

}  // namespace cubreed::cpu
