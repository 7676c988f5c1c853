#include <algorithm>
#include <climits>
#include <cmath>
#include <functional>
#include <utility>

#include "core/reml/bordered_plan.h"
#include "core/reml/grid_inverse.h"

// Solves a model whose observations lie on a grid (grid.h) in the eigenvectors of its one dense
// relation (grid_inverse.h). One eigendecomposition serves every round of REML, and is the size of
// one trait however many there are. Terms that do not fit the grid go in the border
// (bordered_solver.h).
namespace cubreed::reml {
namespace {

/// Keeps only the cells of a matrix between the grid's cells that a term links.
MatrixXd linked(const GridTerm& term, MatrixXd by_cell) {
  for (Index d = 0; d < by_cell.cols(); ++d) {
    for (Index c = 0; c < by_cell.rows(); ++c) {
      if (term.link[c] != term.link[d]) by_cell(c, d) = 0;
    }
  }
  return by_cell;
}

class SpectralInverse final : public InnerInverse {
 public:
  SpectralInverse(DeviceModel& on, Grid grid)
      : on_(on),
        device_(on.device),
        grid_(std::move(grid)),
        inverse_(grid_, on.host_relation(grid_.dense_term), device_, on.team),
        cell_pairs_(device_, std::vector<int>(grid_.cells)) {
    SparseCells places;
    for (int i = 0; i < on.model.observations; ++i) {
      const double scale = grid_.scale[grid_.row[i]];
      places.add(i, static_cast<int>(grid_.cell[i] * grid_.rows() + grid_.row[i]), 1 / scale);
      scale_determinant_ += std::log(scale * scale);
    }
    from_grid_ = upload_rows(device_, places, on.model.observations);
    std::swap(places.row, places.column);
    to_grid_ = upload_rows(device_, places, grid_.rows() * grid_.cells);
    SparseCells levels;
    for (int row = 0; row < grid_.rows(); ++row) {
      if (grid_.level[row] >= 0) levels.add(row, grid_.level[row], 1 / grid_.scale[row]);
    }
    from_levels_ = upload_rows(device_, levels, grid_.rows());
  }

  std::optional<double> factorise(const std::vector<TermValues>& values) override {
    MatrixXd related = MatrixXd::Zero(grid_.cells, grid_.cells);
    MatrixXd independent = related;
    for (int term = 0; term <= on_.model.residual(); ++term) {
      const std::optional<GridTerm>& own = grid_.terms[term];
      if (!own) continue;
      (on_.is_dense(term) ? related : independent) +=
          linked(*own, sandwich(own->loadings.transpose(), values[term].covariance));
    }
    row_forms_.resize(0, 0);
    const std::optional<double> determinant = inverse_.factorise(related, independent);
    return determinant ? std::optional(*determinant + scale_determinant_) : std::nullopt;
  }

  void solve(Matrix by_observation) override {
    const Index height = grid_.rows() * grid_.cells;
    for_each_batch(by_observation.columns, batch_size(height), [&](Range batch) {
      const Matrix vectors = by_observation.column_block(batch);
      const Matrix on_grid = on_grid_.shaped(height, batch.size());
      device_.run(MultiplySparse{to_grid_, vectors, on_grid});
      inverse_.solve(reshaped(on_grid, grid_.rows()));
      device_.run(MultiplySparse{from_grid_, on_grid, vectors});
      on_.team.poll();
    });
  }

  MatrixXd trace(int term) override {
    const GridTerm& own = grid_.terms[term].value();
    return sandwich(own.loadings, linked(own, inverse_.trace(on_.is_dense(term))));
  }

  MatrixXd forms(int term, Matrix vectors) override {
    const Matrix by_row = on_grid_.shaped(grid_.rows(), vectors.columns);
    device_.run(MultiplySparse{from_levels_, vectors, by_row});
    return inverse_.forms(by_row, grid_.terms[term].value().loadings, on_.pairs(term));
  }

  Index form_height(int term) const override { return grid_.form_height(on_.design(term).columns); }

  MatrixXd level_forms(int term, const Advance& advance) override {
    if (on_.is_dense(term)) return relation_forms(on_, term, advance);
    const Design& design = on_.design(term);
    const GridTerm& own = grid_.terms[term].value();
    find_row_forms();
    MatrixXd all = MatrixXd::Zero(design.columns * design.columns, design.levels);
    std::vector<bool> is_done(design.levels);
    for (Index k = 0; k < design.cells(); ++k) {
      if (is_done[design.level[k]]) continue;
      is_done[design.level[k]] = true;
      const int i = design.observation[k];
      MatrixXd loadings = own.loadings;
      for (Index cell = 0; cell < grid_.cells; ++cell) {
        if (own.link[cell] != own.link[grid_.cell[i]]) loadings.row(cell).setZero();
      }
      MatrixXd::Map(&all(0, design.level[k]), design.columns, design.columns) =
          sandwich(loadings, MatrixXd::Map(&row_forms_(0, grid_.row[i]), grid_.cells, grid_.cells));
    }
    advance(design.levels);
    return all;
  }

 private:
  void find_row_forms() {
    if (row_forms_.size() > 0) return;
    const Table units{grid_.rows(), grid_.rows(), [](Index k, Range rows, double* out) {
                        for (Index i = rows.first; i < rows.last; ++i) *out++ = i == k ? 1 : 0;
                      }};
    const MatrixXd each_cell = MatrixXd::Identity(grid_.cells, grid_.cells);
    row_forms_ = on_.map_vectors(
        units, grid_.form_height(grid_.cells), each_cell.size(), [](Index) {},
        [&](Matrix batch) { return inverse_.forms(batch, each_cell, cell_pairs_); });
  }

  DeviceModel& on_;
  Algebra& device_;
  Grid grid_;
  GridInverse inverse_;
  ColumnPairs cell_pairs_;
  // These also divide by the rows' scales.
  SparseRows to_grid_;
  SparseRows from_grid_;
  SparseRows from_levels_;
  double scale_determinant_ = 0;
  MatrixXd row_forms_;  // A column for each row, with the inverse's block among its cells.
  Buffer on_grid_{device_};
};

std::vector<int> border_terms(const Grid& grid) {
  std::vector<int> terms;
  for (std::size_t term = 0; term < grid.terms.size(); ++term) {
    if (!grid.terms[term]) terms.push_back(static_cast<int>(term));
  }
  return terms;
}

class SpectralPlan final : public BorderedPlan {
 public:
  SpectralPlan(const Model& model, Effort effort, Grid grid)
      : BorderedPlan(model, effort, border_terms(grid)),
        grid_(std::move(grid)),
        rows_(static_cast<double>(grid_.rows())),
        cells_(static_cast<double>(grid_.cells)),
        gaps_(static_cast<double>(grid_.gaps())),
        cell_gaps_(Eigen::ArrayXd::Constant(grid_.cells, rows_)) {
    for (const int cell : grid_.cell) --cell_gaps_(cell);
  }

  std::string name() const override { return "spectral"; }
  /// Absorbing gaps magnifies rounding in the traces by the square of one over that variance.
  double least_residual() const override {
    return gaps_ > 0 ? 1e-6 : BorderedPlan::least_residual();
  }

  std::unique_ptr<Solver> start(const Resources& resources) const override {
    auto on = std::make_unique<DeviceModel>(model_, resources);
    auto inner = std::make_unique<SpectralInverse>(*on, grid_);
    return bordered_solver(std::move(on), std::move(inner), border_);
  }

 private:
  double gapped_cells() const { return static_cast<double>((cell_gaps_ > 0).count()); }

  Work inner_work(double vectors) const override {
    const double gap_products = rows_ * (gaps_ * gaps_ + cell_gaps_.square().sum()) / 2 +
                                kStepProducts * rows_ * gaps_ * gapped_cells() / 2;
    const double solves = (2 * rows_ * gaps_ + gaps_ * gaps_) * (vectors + 3 * kReadVectors) +
                          2 * rows_ * rows_ * (cells_ * vectors + 3 * kReadVectors) +
                          kStepProducts * rows_ * cells_ * (cells_ + 4) * vectors;
    const double gap_cube = gaps_ * gaps_ * gaps_;
    double errors = 0;
    bool has_independent = false;
    for (int term = 0; term < model_.residual(); ++term) {
      const bool is_dense = model_.terms[term].relation == Relation::kDense;
      if (is_dense) errors += inner_form_products(term) * model_.terms[term].design.levels;
      has_independent = has_independent || (!is_dense && grid_.terms[term]);
    }
    if (has_independent) errors += rows_ * products_of_form(cells_);
    Work work;
    work.cubes = 1.5 * rows_ * rows_ * rows_;  // Every eigenvector is needed.
    work.host_steps =
        (evaluations() + effort_.rounds) * rows_ * (200 + cells_ * cells_ * (10 + cells_ / 2));
    work.double_products = evaluations() * (gap_products + gap_cube / 6 + solves) +
                           effort_.rounds * (gap_products + gap_cube / 3) + errors;
    work.bytes = sizeof(double) * rows_ * (rows_ + 2 * evaluations() * cells_ * cells_);
    work.calls = 2 + evaluations() * (gaps_ / 4000 + square(gapped_cells()) / 500);
    return work;
  }

  MemoryNeeds inner_memory(const DeviceProfile& profile) const override {
    const double solved = std::max(border_width(), effort_.parameters) + 1;
    double scratch = 3 * batch_cells(rows_ * cells_, solved) + batch_cells(gaps_, solved);
    double forms = 0;
    for (int term = 0; term < model_.residual(); ++term) {
      if (!grid_.terms[term]) continue;
      const RandomEffects& own = model_.terms[term];
      const Index columns = own.relation == Relation::kDense ? own.design.columns : grid_.cells;
      const double height = 2 * rows_ + (gaps_ > 0 ? columns * (rows_ + gaps_) : rows_);
      forms = std::max(forms, height * batch_size(grid_.form_height(columns)));
    }
    // On a GPU, inverting a matrix takes room for another.
    scratch += kBatchBuffers * forms + gaps_ * (rows_ + (profile.copies_inputs ? 3 : 2) * gaps_) +
               rows_ * (cell_gaps_.maxCoeff() + 2 * cells_ * cells_);
    // The CPU frees the working space of the eigendecomposition, but a GPU keeps it.
    const double workspace = std::max(2.0, profile.eigen_workspace) * rows_ * rows_;
    scratch = profile.copies_inputs ? scratch + workspace : std::max(scratch, workspace);
    return {sizeof(double) * (rows_ * rows_ + scratch),
            sizeof(double) * 4 * rows_ * cells_ * cells_};
  }

  double products_of_form(double columns) const {
    return rows_ * (rows_ + cells_ * cells_ + 3 * kStepProducts) +
           columns * (gaps_ * (rows_ + gaps_ / 2) +
                      kStepProducts * (rows_ * gapped_cells() + gaps_ * columns / 2));
  }

  double inner_form_products(int term) const override {
    return products_of_form(static_cast<double>(model_.terms[term].design.columns));
  }

  Grid grid_;
  double rows_;
  double cells_;
  double gaps_;
  Eigen::ArrayXd cell_gaps_;
};

}  // namespace

std::unique_ptr<SolverPlan> plan_spectral(const Model& model, Effort effort) {
  const std::vector<double>& scales = model.terms.back().design.value;
  const bool is_weighted =
      std::adjacent_find(scales.begin(), scales.end(), std::not_equal_to<>()) != scales.end();
  const auto products = [](const SolverPlan& plan) {
    return plan.work().double_products + 3 * plan.work().cubes;
  };
  std::unique_ptr<SolverPlan> best;
  for (const bool scales_rows : {false, true}) {
    if (scales_rows && !is_weighted) break;
    std::optional<Grid> grid = find_grid(model, scales_rows, kMostDenseRows);
    if (!grid) continue;
    auto plan = std::make_unique<SpectralPlan>(model, effort, std::move(*grid));
    // BLAS takes all the border's cells for one of a term's columns as one vector.
    const double width = plan->border_width();
    if (width > kMostDenseRows || width * model.observations > INT_MAX) continue;
    if (!best || products(*plan) < products(*best)) best = std::move(plan);
  }
  return best;
}

}  // namespace cubreed::reml
