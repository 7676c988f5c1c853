#pragma once

#include "core/backend.h"
#include "cpu/runtime/kernels.h"

namespace cubreed::cpu {

/// Makes the CPU's engines. Its functions are defined beside those engines, in the engines.cpp of
/// cpu/sweep/, cpu/products/ and cpu/search/.
class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const InstructionSet& instruction_set) : instruction_set_(instruction_set) {}

  double sweep_bytes(SweepSize size) const override;
  std::unique_ptr<BayesEngine> bayes_engine(const BayesBatch& batch, Team& team) const override;
  std::unique_ptr<ValueEngine> value_engine(const PanelSource& source,
                                            const std::vector<double>& marker_mean, int draws,
                                            Team& team) const override;
  std::unique_ptr<ProductEngine> product_engine(Index tile, Team& team) const override;
  std::unique_ptr<cubreed::Algebra> algebra(Team& team) const override;
  double genotype_product_bytes(GenotypeShape shape, Index vectors) const override;
  std::unique_ptr<SearchPopulation> quadratic_population(const QuadraticProblem& problem,
                                                         const BreedingPlan& plan,
                                                         Team& team) const override;

 private:
  InstructionSet instruction_set_;
};

}  // namespace cubreed::cpu
