#include <algorithm>

#include "core/reml/equations_solver.h"

// The traces of REML and the errors of the effects, from the inverse of Henderson's equations.
namespace cubreed::reml::equations {
namespace {

/// Adds a matrix among some columns to the cells of one among all `size` columns.
void add_among(const MatrixXd& part, const std::vector<int>& columns, Index size, double* whole) {
  for (Index j = 0; j < part.cols(); ++j) {
    for (Index i = 0; i < part.rows(); ++i) whole[columns[j] * size + columns[i]] += part(i, j);
  }
}

}  // namespace

/// For a block, (I (x) K) L'Z'P Z is its part of C^-1 T'M. Summing that over the levels gives L'
/// times the traces, with no subtraction, so each row is accurate however small L's column is.
std::vector<MatrixXd> EquationsSolver::traces() {
  const double* inverse = cholesky_->inverse();
  std::vector<MatrixXd> sums;
  for (const Block& block : layout_.blocks)
    sums.emplace_back(MatrixXd::Zero(block.width(), block.width()));
  // T C^-1 T' in M's cells, doubled in those that stand for both triangles.
  std::vector<double> errors(products_.size());
  MatrixXd cells;
  MatrixXd half;
  for_each_pair(layout_, outline_->pairs, [&](const Pair& pair) {
    const MatrixXd& left = factor_of(pair.row_node);
    const MatrixXd& right = factor_of(pair.column_node);
    MatrixXd& row_sum = sums[layout_.block_of[pair.row_node]];
    MatrixXd& column_sum = sums[layout_.block_of[pair.column_node]];
    const double times = pair.is_diagonal() ? 1 : 2;
    const Index first = pair.first_cell;
    if (pair.rows * pair.columns == 1) {
      const double cell = inverse[places_[first]];
      errors[first] = times * left(0, 0) * cell * right(0, 0);
      row_sum(0, 0) += cell * right(0, 0) * products_[first];
      if (!pair.is_diagonal()) column_sum(0, 0) += cell * left(0, 0) * products_[first];
      return;
    }
    cells.resize(pair.rows, pair.columns);
    for (Index k = 0; k < cells.size(); ++k) cells(k) = inverse[places_[first + k]];
    const auto products = MatrixXd::Map(&products_[first], pair.rows, pair.columns);
    half.noalias() = cells * right.transpose();
    MatrixXd::Map(&errors[first], pair.rows, pair.columns).noalias() = times * left * half;
    row_sum.noalias() += half * products.transpose();
    if (pair.is_diagonal()) return;
    half.noalias() = left * cells;
    column_sum.noalias() += half.transpose() * products;
  });
  return collect_traces(sums, errors);
}

std::vector<MatrixXd> EquationsSolver::collect_traces(const std::vector<MatrixXd>& sums,
                                                      const std::vector<double>& errors) const {
  std::vector<MatrixXd> all;
  for (const RandomEffects& term : model_.terms)
    all.emplace_back(MatrixXd::Zero(term.design.columns, term.design.columns));
  for (std::size_t b = 1; b < states_.size(); ++b) {
    const Block& block = layout_.blocks[b];
    const MatrixXd own = states_[b].covariance.inverse.transpose() * sums[b];
    add_among((own + own.transpose()) / 2, block.columns, all[block.term].rows(),
              all[block.term].data());
  }
  // The n records of one pattern, whose covariance is S, give n S^-1 - S^-1 H S^-1, where H is the
  // sum of their parts of W T C^-1 T'W'.
  std::vector<double> totals(coefficients_.size());
  for (const Addend& addend : addends_)
    totals[addend.coefficient] += addend.value * errors[addend.cell];
  for (const Pattern& pattern : layout_.patterns) {
    const int size = pattern.size();
    const MatrixXd inverse = MatrixXd::Map(&coefficients_[pattern.first_coefficient], size, size);
    const MatrixXd total = MatrixXd::Map(&totals[pattern.first_coefficient], size, size);
    const MatrixXd fitted = (total + total.transpose()) / 2;
    add_among(static_cast<double>(pattern.records) * inverse - inverse * fitted * inverse,
              pattern.columns, all.back().rows(), all.back().data());
  }
  return all;
}

/// This is the change in what evaluate() returns: that in log det K for each column, and the trace
/// of C^-1 times the change in C.
double EquationsSolver::root_trace(int term, const std::vector<double>& direction) {
  const double* inverse = cholesky_->inverse();
  const RootRelation& root = roots_.at(term);
  const SparseMatrix slope = root.precision_slope(direction);
  double total = model_.terms[term].design.columns * root.log_determinant_slope(direction);
  for (std::size_t b = 1; b < states_.size(); ++b) {
    const Block& block = layout_.blocks[b];
    const Index* place = states_[b].places.data();
    for (int node = 0; block.term == term && node < block.nodes; ++node) {
      for (SparseMatrix::InnerIterator cell(slope, node); cell; ++cell) {
        for (int c = 0; c < block.width(); ++c)
          total += (cell.row() == node ? 1 : 2) * cell.value() * inverse[*place++];
      }
    }
  }
  return total;
}

std::vector<double> EquationsSolver::fixed_variances() {
  const double* inverse = cholesky_->inverse();
  std::vector<double> variances(model_.fixed.levels);
  for (Index k = 0; k < model_.fixed.levels; ++k) variances[k] = inverse[structure_->place(k, k)];
  return variances;
}

MatrixXd EquationsSolver::level_errors(int term, const Advance& advance) {
  const Design& design = model_.terms[term].design;
  MatrixXd errors = MatrixXd::Zero(design.columns * design.columns, design.levels);
  // Progress is counted in levels, and each block is its share of every level.
  Index cells_done = 0;
  Index reported = 0;
  for (int b = 1; b < static_cast<int>(states_.size()); ++b) {
    const Block& block = layout_.blocks[b];
    if (block.term != term) continue;
    const Advance advance_block = [&](Index levels) {
      cells_done += levels * block.width();
      advance(cells_done / design.columns - reported);
      reported = cells_done / design.columns;
    };
    add_recorded_errors(b, errors);
    advance_block(block.nodes);
    if (block.nodes < design.levels) add_unrecorded_errors(b, errors, advance_block);
  }
  return errors;
}

void EquationsSolver::add_recorded_errors(int b, MatrixXd& errors) {
  const double* inverse = cholesky_->inverse();
  const Block& block = layout_.blocks[b];
  const MatrixXd& factor = states_[b].covariance.factor;
  MatrixXd cells(block.width(), block.width());
  MatrixXd half;
  for (int node = 0; node < block.nodes; ++node) {
    for (int j = 0; j < block.width(); ++j) {
      for (int i = 0; i < block.width(); ++i)
        cells(i, j) = inverse[structure_->place(block.effect(node, i), block.effect(node, j))];
    }
    half.noalias() = factor * cells;
    cells.noalias() = half * factor.transpose();
    add_among(cells, block.columns, model_.terms[block.term].design.columns,
              &errors(0, block.level(node)));
  }
}

/// A level without records has the errors of its regression on the basis, and the variance that
/// the regression leaves.
void EquationsSolver::add_unrecorded_errors(int b, MatrixXd& errors, const Advance& advance) {
  const Block& block = layout_.blocks[b];
  const BlockState& state = states_[b];
  const int width = block.width();
  std::vector<int> levels;
  for (int level = 0; level < errors.cols(); ++level) {
    if (!std::binary_search(block.recorded.begin(), block.recorded.end(), level))
      levels.push_back(level);
    const auto count = static_cast<Index>(levels.size());
    if (count == 0 || ((count + 1) * width <= kBatch && level + 1 < errors.cols())) continue;
    Eigen::VectorXd unexplained;
    const MatrixXd slopes = regress_on_basis(b, levels, unexplained);
    MatrixXd sides = MatrixXd::Zero(structure_->root().width, count * width);
    for (Index k = 0; k < sides.cols(); ++k)
      sides.col(k).segment(state.basis_rows(k % width).first, slopes.rows()) =
          slopes.col(k / width);
    cholesky_->root().forward(view(sides));
    for (Index k = 0; k < count; ++k) {
      const auto own = sides.middleCols(k * width, width);
      MatrixXd cells = own.transpose() * own;
      cells.diagonal().array() += std::max(unexplained[k], 0.0);
      add_among(state.covariance.factor * cells * state.covariance.factor.transpose(),
                block.columns, model_.terms[block.term].design.columns, &errors(0, levels[k]));
    }
    resources_.team.poll();
    advance(count);
    levels.clear();
  }
}

/// Returns K11^-1 K12 for at most kBatch levels 2, and writes the diagonal of K22 - K21 K11^-1 K12.
MatrixXd EquationsSolver::regress_on_basis(int b, const std::vector<int>& levels,
                                           Eigen::VectorXd& unexplained) {
  const Block& block = layout_.blocks[b];
  BlockState& state = states_[first_sharing(*outline_, b)];
  const Matrix relation = resources_.matrices[model_.terms[block.term].matrix];
  const Index rank = state.basis->rank;
  const auto count = static_cast<Index>(levels.size());
  unexplained.resize(count);
  for (Index k = 0; k < count; ++k) unexplained[k] = relation(levels[k], levels[k]);
  if (rank == 0) return MatrixXd(0, count);
  Algebra& algebra = cholesky_->root().algebra();
  if (state.basis_factor.data == nullptr)
    state.basis_factor = algebra.adopt(view(state.basis->factor));
  if (regressions_.data == nullptr)
    regressions_ = algebra.allocate(structure_->root().width, kBatch);
  const Matrix slopes = regressions_.corner(rank, count);
  algebra.fill(slopes, [&](Index k, Range rows, double* out) {
    for (Index i = rows.first; i < rows.last; ++i)
      *out++ = relation(block.recorded[state.basis->order[i]], levels[k]);
  });
  algebra.solve_left(transposed(state.basis_factor), slopes);
  const std::vector<double> half = algebra.download(slopes);
  unexplained -= MatrixXd::Map(half.data(), rank, count).colwise().squaredNorm().transpose();
  algebra.solve_left({state.basis_factor}, slopes);
  const std::vector<double> whole = algebra.download(slopes);
  return MatrixXd::Map(whole.data(), rank, count);
}

}  // namespace cubreed::reml::equations
