#include "core/reml/equations_solver.h"

#include <algorithm>
#include <cmath>

#include "core/reml/patterns.h"

// Writes Henderson's equations, factorises them and solves them.
namespace cubreed::reml::equations {
namespace {

/// Adds W' times a vector to another.
void add_by_effect(const Layout& layout, const double* by_observation, double* by_effect) {
  for (Index row = 0; row < layout.design.size(); ++row) {
    for (const DesignCell& cell : layout.design[row])
      by_effect[cell.effect] += cell.value * by_observation[row];
  }
}

/// Takes W times a vector from another.
void subtract_fitted(const Layout& layout, const double* by_effect, double* by_observation) {
  for (Index row = 0; row < layout.design.size(); ++row) {
    double fitted = 0;
    for (const DesignCell& cell : layout.design[row]) fitted += cell.value * by_effect[cell.effect];
    by_observation[row] -= fitted;
  }
}

}  // namespace

Index EquationsSolver::batch(Index effects) {
  constexpr Index kCells = Index{1} << 22;
  return std::clamp<Index>(kCells / (effects + 1), 16, kBatch);
}

std::optional<double> EquationsSolver::evaluate(const std::vector<TermValues>& values) {
  std::optional<double> total = invert_residual(values.back().covariance);
  if (!total) return std::nullopt;
  for (auto& [term, root] : roots_) root.set(values[term].root);
  for (std::size_t b = 1; b < states_.size(); ++b) {
    const Block& block = layout_.blocks[b];
    const auto found = factorise_covariance(part_of(values[block.term].covariance, block.columns));
    if (!found) return std::nullopt;
    states_[b].covariance = *found;
  }
  cholesky_->clear();
  write_products();
  for (std::size_t b = 1; b < states_.size(); ++b)
    *total += layout_.blocks[b].width() * add_precision(layout_.blocks[b], states_[b]);
  const std::optional<double> of_equations = cholesky_->factorise();
  if (!of_equations || !std::isfinite(*total)) return std::nullopt;
  return *total + *of_equations;
}

/// Sets the coefficients, and returns log det R.
std::optional<double> EquationsSolver::invert_residual(const MatrixXd& covariance) {
  double total = 0;
  for (const Pattern& pattern : layout_.patterns) {
    const Eigen::LLT<MatrixXd> factor(part_of(covariance, pattern.columns));
    if (factor.info() != Eigen::Success) return std::nullopt;
    const int size = pattern.size();
    MatrixXd::Map(&coefficients_[pattern.first_coefficient], size, size) =
        factor.solve(MatrixXd::Identity(size, size));
    total += 2 * pattern.records * factor.matrixLLT().diagonal().array().log().sum();
  }
  for (const double spread : model_.terms.back().design.value) {
    if (spread != 1) total += std::log(spread * spread);
  }
  return total;
}

/// Sets M, and writes T'M T to the factor's cells.
void EquationsSolver::write_products() {
  std::fill(products_.begin(), products_.end(), 0.0);
  for (const Addend& addend : addends_)
    products_[addend.cell] += addend.value * coefficients_[addend.coefficient];
  double* cells = cholesky_->cells();
  MatrixXd half;
  MatrixXd whole;
  for_each_pair(layout_, outline_->pairs, [&](const Pair& pair) {
    const MatrixXd& left = factor_of(pair.row_node);
    const MatrixXd& right = factor_of(pair.column_node);
    const double* own = &products_[pair.first_cell];
    if (pair.rows * pair.columns == 1) {
      cells[places_[pair.first_cell]] = left(0, 0) * *own * right(0, 0);
      return;
    }
    half.noalias() = MatrixXd::Map(own, pair.rows, pair.columns) * right;
    whole.noalias() = left.transpose() * half;
    for (Index k = 0; k < whole.size(); ++k) cells[places_[pair.first_cell + k]] = whole(k);
  });
}

/// Adds K^-1 for each of the block's columns, and returns log det K.
double EquationsSolver::add_precision(const Block& block, const BlockState& state) {
  double* cells = cholesky_->cells();
  if (block.relation == Relation::kIdentity) {
    for (int effect = block.first_effect; effect < block.effect(block.nodes, 0); ++effect)
      cells[structure_->place(effect, effect)] += 1;
    return 0;
  }
  if (block.relation == Relation::kRoot) {
    const RootRelation& root = roots_.at(block.term);
    const Index* place = state.places.data();
    for (Index k = 0; k < root.precision().nonZeros(); ++k) {
      for (int c = 0; c < block.width(); ++c) cells[*place++] += root.precision().valuePtr()[k];
    }
    return root.log_determinant();
  }
  const Matrix root = structure_->triangle(structure_->branches(), cells);
  for (int c = 0; c < block.width(); ++c) {
    const Matrix own = root.block(state.basis_rows(c), state.basis_rows(c));
    for (Index j = 0; j < own.columns; ++j)
      Eigen::VectorXd::Map(&own(0, j), j + 1) += state.basis->precision.col(j).head(j + 1);
  }
  return state.basis->log_determinant;
}

void EquationsSolver::to_positions(const double* by_effect, double* by_position) const {
  for (int node = 0; node < layout_.nodes(); ++node) {
    const MatrixXd& factor = factor_of(node);
    const int first = layout_.first_effect[node];
    for (Index c = 0; c < factor.cols(); ++c) {
      by_position[structure_->position(first + c)] =
          sparse::dot(&factor(0, c), by_effect + first, factor.rows());
    }
  }
}

void EquationsSolver::to_effects(const double* by_position, double* by_effect) const {
  std::fill_n(by_effect, layout_.effects(), 0.0);
  for (int node = 0; node < layout_.nodes(); ++node) {
    const MatrixXd& factor = factor_of(node);
    const int first = layout_.first_effect[node];
    for (Index c = 0; c < factor.cols(); ++c) {
      const double value = by_position[structure_->position(first + c)];
      for (Index a = 0; a < factor.rows(); ++a) by_effect[first + a] += factor(a, c) * value;
    }
  }
}

/// Multiplies by R^-1 as if every weight were 1, since W already holds the weights.
void EquationsSolver::weigh(const double* by_observation, double* weighed) const {
  for (const Record& record : layout_.records) {
    const double* inverse = &coefficients_[layout_.patterns[record.pattern].first_coefficient];
    const Range rows = record.observations;
    for (Index row = rows.first; row < rows.last; ++row, inverse += rows.size())
      weighed[row] = sparse::dot(inverse, by_observation + rows.first, rows.size());
  }
}

/// With C x = T'W'R^-1 c - (k, 0), a is R^-1 (c - W T x), and b is the first part of x.
Sides EquationsSolver::solve(const Sides& right) {
  const Index fixed = right.fixed.rows();
  const auto spread =
      Eigen::VectorXd::Map(model_.terms.back().design.value.data(), model_.observations);
  Sides solution{MatrixXd(model_.observations, right.fixed.cols()), right.fixed};
  Eigen::VectorXd scaled;
  Eigen::VectorXd by_effect(layout_.effects());
  const Range all{0, right.fixed.cols()};
  for (Index k = 0; k * batch(by_effect.size()) < all.last; ++k) {
    const Range columns = all.piece(k, batch(by_effect.size()));
    MatrixXd sides(by_effect.size(), columns.size());
    for (Index j = columns.first; j < columns.last; ++j) {
      scaled = right.observations.col(j).cwiseQuotient(spread);
      weigh(scaled.data(), &solution.observations(0, j));
      by_effect.setZero();
      by_effect.head(fixed) = -right.fixed.col(j);
      add_by_effect(layout_, &solution.observations(0, j), by_effect.data());
      to_positions(by_effect.data(), sides.col(j - columns.first).data());
    }
    cholesky_->solve(view(sides));
    for (Index j = columns.first; j < columns.last; ++j) {
      to_effects(sides.col(j - columns.first).data(), by_effect.data());
      solution.fixed.col(j) = by_effect.head(fixed);
      scaled = right.observations.col(j).cwiseQuotient(spread);
      subtract_fitted(layout_, by_effect.data(), scaled.data());
      weigh(scaled.data(), &solution.observations(0, j));
      solution.observations.col(j).array() /= spread.array();
    }
    resources_.team.poll();
  }
  return solution;
}

MatrixXd EquationsSolver::relate(int term, const MatrixXd& by_level) {
  const RandomEffects& own = model_.terms[term];
  if (own.relation == Relation::kIdentity) return by_level;
  if (own.relation == Relation::kRoot) return roots_.at(term).relate(by_level);
  MatrixXd vectors = by_level;
  MatrixXd related(by_level.rows(), by_level.cols());
  resources_.host.multiply({resources_.matrices[own.matrix]}, {view(vectors)}, {}, view(related));
  return related;
}

MatrixXd EquationsSolver::relate_slope(int term, const std::vector<double>& direction,
                                       const MatrixXd& by_level) {
  return roots_.at(term).relate_slope(direction, by_level);
}

}  // namespace cubreed::reml::equations
