#include <algorithm>
#include <climits>
#include <cmath>

#include "core/base/errors.h"
#include "core/iterative/solver.h"

namespace cubreed::iterative {
namespace {

/// About how many iterations a solve takes, which is the roughest part of a price. The other
/// numbers are from the times of whole solves (docs/single-step.md).
constexpr double kIterations = 120;
/// The same for the imputation, within each of those.
constexpr double kInnerIterations = 10;

/// Counts over a model's terms. Those of genomic terms include their columns.
struct Sizes {
  explicit Sizes(const reml::Model& model)
      : observations(static_cast<double>(model.observations)),
        effects(static_cast<double>(model.fixed.levels)),
        unknowns(effects),
        design_cells(static_cast<double>(model.fixed.cells())) {
    for (int t = 0; t < model.residual(); ++t) add(model.terms[t], model);
  }

  void add(const reml::RandomEffects& term, const reml::Model& model) {
    const auto levels = static_cast<double>(term.design.levels);
    const auto columns = static_cast<double>(term.design.columns);
    const auto root = static_cast<double>(term.root.size());
    effects += levels * columns;
    design_cells += static_cast<double>(term.design.cells());
    root_cells += root;
    if (term.relation == reml::Relation::kDense) dense_cells += levels * levels;
    if (term.relation == reml::Relation::kDense) dense_cubes += levels * levels * levels;
    if (term.relation != reml::Relation::kMarkers || !model.markers) {
      unknowns += levels * columns;
      return;
    }
    markers = static_cast<double>(model.markers->genotypes.markers);
    genotyped = static_cast<double>(model.markers->genotypes.individuals);
    unknowns += columns * (markers + (root > 0 ? 2 * levels : 0));
    genomic_columns += columns;
    // The genotyped seldom have more than twice their number of further ancestors.
    if (root > 0)
      ancestors = std::max(ancestors, std::min(levels - genotyped, 2 * genotyped) * columns);
    if (root > 0) root_cells += 2 * root;
  }

  /// On the device, for each vector of a batch.
  double vector_bytes() const {
    return sizeof(double) * (5 * unknowns + 6 * effects + 5 * observations + 5 * ancestors +
                             (2 * genotyped + 2 * markers) * genomic_columns);
  }

  /// Batches are larger for small models, and even a national one has a few vectors in each.
  Index batch() const { return static_cast<Index>(std::clamp(2e9 / vector_bytes(), 4.0, 32.0)); }

  double observations;
  double effects;
  double unknowns;
  double design_cells;
  double root_cells = 0;
  double dense_cells = 0;
  double dense_cubes = 0;
  double markers = 0;
  double genotyped = 0;
  double genomic_columns = 0;
  double ancestors = 0;  // Of the genotyped, without genotypes themselves, and by column.
};

class Plan final : public reml::SolverPlan {
 public:
  Plan(const reml::Model& model, reml::Effort effort, double tolerance)
      : model_(model), effort_(effort), tolerance_(tolerance), sizes_(model) {
    // Sparse products number the effects of all the terms together, in 32 bits.
    if (sizes_.effects > INT_MAX)
      throw MemoryError("The model has more than 2,147,483,647 effects, which is the limit.");
  }

  std::string name() const override { return "iterative"; }
  double least_residual() const override { return 1e-5; }

  double form_products(int term) const override {
    return kIterations * static_cast<double>(model_.terms[term].design.columns) *
           (sizes_.genotyped * sizes_.markers * sizes_.genomic_columns + 40 * vector_steps());
  }

  std::unique_ptr<reml::Solver> start(const reml::Resources& resources) const override {
    return std::make_unique<Solver>(model_, resources, sizes_.batch(), tolerance_);
  }

  Work work() const override {
    // A round of REML solves for its parameters and a few simulated records, and one round for
    // some 120 more (R/reml_sampled.R), all in about a third of the iterations.
    const double samples = effort_.rounds > 0 ? 8 * effort_.rounds + 120 : 0;
    const double vectors =
        1 + effort_.solves / 2 + (effort_.rounds * effort_.parameters + samples) / 3;
    const double passes = kIterations * (1 + effort_.rounds * 2);
    const double genotypes = sizes_.genotyped * sizes_.markers;
    Work work;
    work.calls = passes * (sizes_.ancestors > 0 ? 0.25 : 0.02);
    work.bytes = genotypes / 4 + 24 * (sizes_.design_cells + sizes_.root_cells);
    work.host_steps = 100 * (sizes_.design_cells + sizes_.root_cells) +
                      40 * samples * (sizes_.observations + sizes_.effects);
    // A vector adds half as much again to a pass.
    work.genotype_products =
        2 * genotypes * (passes + kIterations * vectors * sizes_.genomic_columns / 2);
    work.cubes = 4 * (sizes_.dense_cubes + sizes_.markers * square(MarkerBlocks::kMarkers));
    work.double_products = 2 * sizes_.dense_cells * (4 * passes + kIterations * vectors);
    work.sparse_cells = kIterations * vectors * vector_steps();
    return work;
  }

  MemoryNeeds memory(const cubreed::Device& device) const override {
    const double batch =
        effort_.rounds + effort_.solves > 0 ? static_cast<double>(sizes_.batch()) : 1;
    const double cells = sizes_.design_cells + sizes_.root_cells;
    MemoryNeeds needs;
    needs.device = batch * sizes_.vector_bytes() + 24 * cells + 40 * sizes_.observations +
                   24 * sizes_.effects + 8 * sizes_.unknowns +
                   8 * (sizes_.markers * MarkerBlocks::kLeading + 4 * sizes_.dense_cells);
    if (model_.markers) {
      const auto vectors = static_cast<Index>(batch * sizes_.genomic_columns);
      needs.device += device.backend.genotype_product_bytes(model_.markers->genotypes, vectors);
    }
    // REML also holds the simulated records, their sums by level, and a vector for each parameter.
    const double copies = effort_.rounds > 0 ? 8 : 4;
    needs.host = 36 * cells + 8 * copies * batch * (sizes_.observations + sizes_.effects) +
                 24 * effort_.parameters * sizes_.observations;
    return needs;
  }

 private:
  /// The cells that one vector's iteration reads or writes, apart from the genotypes.
  double vector_steps() const {
    return 2 * sizes_.design_cells + 4 * sizes_.observations + 4 * sizes_.effects +
           20 * sizes_.unknowns + 2 * kInnerIterations * 8 * sizes_.ancestors;
  }

  const reml::Model& model_;
  reml::Effort effort_;
  double tolerance_;
  Sizes sizes_;
};

}  // namespace
}  // namespace cubreed::iterative

namespace cubreed::reml {

std::unique_ptr<SolverPlan> plan_iterative(const Model& model, Effort effort, double tolerance) {
  return std::make_unique<iterative::Plan>(model, effort, tolerance);
}

}  // namespace cubreed::reml
