
#include "core/reml/equations_solver.h"

// The time and memory of a fit by Henderson's equations. Dense relations are taken to have full
// rank, since their cells are not yet known.
namespace cubreed::reml {
namespace equations {
namespace {

// Measured costs, in Work's host steps.
constexpr double kPerProduct = 0.05;  // One multiplication by BLAS, in a thin panel or a solve.
constexpr double kPerUpdate = 1.5;
constexpr double kPerSupernode = 200;
constexpr double kPerPair = 100;  // Of nodes, where they are not single equations.
/// The multiplications of large matrices that take as long as one host step, on two cores.
constexpr double kProductsPerStep = 40;

/// Sums over the dense blocks.
struct DenseSizes {
  double squares = 0;     // Of the recorded levels, for each Basis.
  double cubes = 0;       // The same.
  double factors = 0;     // The squares of those that keep a factor for their other levels.
  double unrecorded = 0;  // The multiplications for the errors of those levels.
  double relations = 0;   // The squares of all the levels, for each column.
};

DenseSizes dense_sizes(const Outline& outline) {
  DenseSizes sizes;
  const double root = outline.analysis.root;
  for (int b = 0; b < static_cast<int>(outline.layout.blocks.size()); ++b) {
    const Block& block = outline.layout.blocks[b];
    if (block.relation != Relation::kDense) continue;
    const auto levels = static_cast<double>(outline.model.terms[block.term].design.levels);
    const double square = static_cast<double>(block.nodes) * block.nodes;
    sizes.unrecorded += (levels - block.nodes) * (square + block.width() * root * root / 2);
    sizes.relations += block.width() * levels * levels;
    if (first_sharing(outline, b) != b) continue;
    sizes.squares += square;
    sizes.cubes += square * block.nodes;
    if (block.nodes < levels) sizes.factors += square;
  }
  return sizes;
}

class EquationsPlan final : public SolverPlan {
 public:
  EquationsPlan(const Model& model, Effort effort)
      : outline_(std::make_shared<Outline>(model)),
        effort_(effort),
        dense_(dense_sizes(*outline_)) {
    for (const Block& block : outline_->layout.blocks) {
      if (block.relation == Relation::kRoot)
        precision_cells_ += block.width() * outline_->roots.at(block.term).precision().nonZeros();
    }
    for_each_pair(outline_->layout, outline_->pairs, [&](const Pair& pair) {
      const double cells = static_cast<double>(pair.rows) * pair.columns;
      pair_steps_ += cells == 1 ? 20 : kPerPair + cells * (10 + pair.rows + pair.columns);
    });
  }

  std::string name() const override { return "equations"; }

  /// The residual's traces are a difference of terms that grow as the square of its inverse.
  double least_residual() const override { return 1e-5; }

  double form_products(int term) const override {
    const sparse::Analysis& analysis = outline_->analysis;
    const double steps = analysis.cells + 2.0 * outline_->pairs.cells + 10.0 * effects();
    return outline_->model.terms[term].design.columns *
           (analysis.root * analysis.root / 2 + kProductsPerStep * steps);
  }

  std::unique_ptr<Solver> start(const Resources& resources) const override {
    return std::make_unique<EquationsSolver>(outline_, resources);
  }

  Work work() const override {
    const sparse::Analysis& analysis = outline_->analysis;
    const double rounds = effort_.rounds + 1;  // The last gives the errors.
    const double vectors = rounds * (effort_.parameters + 2);
    const double square = analysis.root * analysis.root;
    const double of_root =
        rounds * square * analysis.root / 2 + vectors * square + dense_.unrecorded;
    const double set_up = 5 * outline_->pairs.products + 50 * (stored_cells() + design_cells()) +
                          5 * analysis.indices + dense_.cubes * 0.75 / kProductsPerStep;
    const double round = 3 * kPerProduct * analysis.products + 2 * kPerUpdate * analysis.updates +
                         kPerSupernode * analysis.supernodes.size() + 5 * analysis.cells + square +
                         pair_steps_ + 4 * outline_->pairs.most_addends + 5 * precision_cells_ +
                         dense_.relations;
    const double vector = 2 * analysis.cells + 30 * effects() + 3 * design_cells() +
                          10.0 * outline_->model.observations;
    Work work;
    work.host_steps = set_up + rounds * round + vectors * vector;
    if (!has_large_root()) {
      work.host_steps += of_root / kProductsPerStep;
      return work;
    }
    work.calls = rounds;
    work.bytes = 2 * rounds * sizeof(double) * square;
    work.double_products = of_root;
    return work;
  }

  MemoryNeeds memory(const Device& device) const override {
    const Layout& layout = outline_->layout;
    const double root = outline_->analysis.root;
    // Each cell of M has a place, a value and an error, and W is also stored transposed.
    const double sums =
        sizeof(Addend) * outline_->pairs.most_addends + 24 * stored_cells() + 24 * design_cells();
    const double vectors = effects() * (EquationsSolver::batch(layout.effects()) + 8.0) +
                           3 * root * EquationsSolver::kBatch;
    const double bases = dense_.squares + dense_.factors;
    MemoryNeeds needs;
    needs.host = outline_->analysis.bytes(true) + sums + sizeof(double) * (vectors + bases);
    if (device.profile.copies_inputs && has_large_root()) {
      // A map has at most a quarter of its relation's cells. The rest allows for working space.
      needs.device = sizeof(double) * (root * (2.25 * root + 2048) + dense_.factors);
    }
    return needs;
  }

 private:
  double effects() const { return outline_->layout.effects(); }
  double design_cells() const { return static_cast<double>(outline_->layout.design.total()); }
  double stored_cells() const { return outline_->pairs.cells + precision_cells_; }
  bool has_large_root() const {
    return outline_->analysis.root >= sparse::DenseRoot::kLeastForDevice;
  }

  std::shared_ptr<const Outline> outline_;
  Effort effort_;
  DenseSizes dense_;
  double precision_cells_ = 0;
  double pair_steps_ = 0;
};

}  // namespace
}  // namespace equations

std::unique_ptr<SolverPlan> plan_equations(const Model& model, Effort effort) {
  return std::make_unique<equations::EquationsPlan>(model, effort);
}

}  // namespace cubreed::reml
