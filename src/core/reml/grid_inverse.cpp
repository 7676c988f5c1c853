#include "core/reml/grid_inverse.h"

#include <algorithm>
#include <cmath>

namespace cubreed::reml {
namespace {

/// The eigenvalues whose blocks a thread takes at a time.
constexpr Index kBlocksAtOnce = 256;

}  // namespace

GridInverse::GridInverse(const Grid& grid, Matrix relation, Algebra& device, Team& team)
    : device_(device),
      team_(team),
      rows_(grid.rows()),
      cells_(grid.cells),
      vectors_(device.allocate(rows_, rows_)),
      host_blocks_(cells_ * cells_, rows_),
      blocks_(device.allocate(rows_, cells_ * cells_)) {
  device.fill(vectors_, [&](Index k, Range rows, double* out) {
    for (Index i = rows.first; i < rows.last; ++i) {
      *out++ = grid.level[i] < 0 || grid.level[k] < 0
                   ? 0
                   : relation(grid.level[i], grid.level[k]) / (grid.scale[i] * grid.scale[k]);
    }
  });
  values_ = device.decompose(vectors_);
  team.poll();
  find_gaps(grid);
}

void GridInverse::find_gaps(const Grid& grid) {
  std::vector<bool> is_observed(rows_ * cells_);
  for (std::size_t i = 0; i < grid.row.size(); ++i)
    is_observed[grid.cell[i] * rows_ + grid.row[i]] = true;
  SparseCells picks;
  for (Index cell = 0; cell < cells_; ++cell) {
    const Index first = picks.size();
    for (int row = 0; row < rows_; ++row) {
      if (!is_observed[cell * rows_ + row]) picks.add(static_cast<int>(picks.size()), row, 1);
    }
    gaps_.push_back({first, picks.size()});
    if (picks.size() > first) gapped_.push_back(cell);
  }
  if (gapped_.empty()) return;
  gap_vectors_ = device_.allocate(picks.size(), rows_);
  gap_factor_ = device_.allocate(picks.size(), picks.size());
  device_.run(MultiplySparse{upload_rows(device_, picks, picks.size()), vectors_, gap_vectors_});
  Index most = 0;
  for (const Range own : gaps_) most = std::max(most, own.size());
  by_gap_.shaped(most, rows_);  // It would otherwise grow from cell to cell.
  ones_ = Buffer(device_).holding(MatrixXd::Ones(1, most));
}

std::optional<double> GridInverse::factorise(const MatrixXd& related, const MatrixXd& independent) {
  traces_.clear();
  const std::optional<double> whole = invert_blocks(related, independent);
  if (!whole || gapped_.empty()) return whole;
  if (!factorise_gaps()) return std::nullopt;
  return *whole + factor_log_determinant(device_, gap_factor_);
}

std::optional<double> GridInverse::invert_blocks(const MatrixXd& related,
                                                 const MatrixXd& independent) {
  Eigen::VectorXd determinants(rows_);
  team_.for_each(ceil_div(rows_, kBlocksAtOnce), [&](Index piece) {
    const Range some = Range{0, rows_}.piece(piece, kBlocksAtOnce);
    Eigen::LLT<MatrixXd> factor(cells_);
    for (Index k = some.first; k < some.last; ++k) {
      factor.compute(values_[k] * related + independent);
      determinants(k) = factor.info() == Eigen::Success
                            ? 2 * factor.matrixLLT().diagonal().array().log().sum()
                            : std::nan("");
      auto inverse = MatrixXd::Map(&host_blocks_(0, k), cells_, cells_);
      inverse.setIdentity();
      factor.solveInPlace(inverse);
    }
  });
  if (!determinants.allFinite()) return std::nullopt;
  device_.fill(blocks_, [this](Index place, Range rows, double* out) {
    for (Index k = rows.first; k < rows.last; ++k) *out++ = host_blocks_(place, k);
  });
  return determinants.sum();
}

bool GridInverse::factorise_gaps() {
  for (const Index d : gapped_) {
    for (const Index c : gapped_) {
      if (c > d) break;
      const Matrix scaled = by_gap_.shaped(gaps_[c].size(), rows_);
      device_.run(ScaleCells{gap_vectors(c), &blocks_(0, c + d * cells_), 0, 1, scaled});
      device_.multiply({scaled}, transposed(gap_vectors(d)), {},
                       gap_factor_.block(gaps_[c], gaps_[d]));
      team_.poll();
    }
  }
  return device_.factorise(gap_factor_);
}

void GridInverse::solve(Matrix by_row) {
  const Matrix rotated = rotated_.shaped(rows_, by_row.columns);
  const Matrix solved = scratch_.shaped(rows_, by_row.columns);
  device_.multiply(transposed(vectors_), {by_row}, {}, rotated);
  if (!gapped_.empty()) absorb_gaps(rotated, solved);
  device_.run(MultiplyBlocks{blocks_, cells_, cells_, rotated, solved});
  device_.multiply({vectors_}, {solved}, {}, by_row);
}

/// Takes D (D'G^-1 D)^-1 D'G^-1 times each vector from it.
void GridInverse::absorb_gaps(Matrix rotated, Matrix scratch) {
  const Range all{0, rotated.columns / cells_};
  const Matrix by_gap = by_gap_.shaped(gap_factor_.rows, all.size());
  device_.run(MultiplyBlocks{blocks_, cells_, cells_, rotated, scratch});
  for (const Index c : gapped_)
    device_.multiply({gap_vectors(c)}, {cell_of(scratch, c)}, {}, by_gap.block(gaps_[c], all));
  device_.solve_left(transposed(gap_factor_), by_gap);
  device_.solve_left({gap_factor_}, by_gap);
  for (const Index c : gapped_) {
    device_.multiply(transposed(gap_vectors(c)), {by_gap.block(gaps_[c], all)}, {-1, 1},
                     cell_of(rotated, c));
  }
}

MatrixXd GridInverse::gap_blocks() {
  MatrixXd blocks = MatrixXd::Zero(cells_ * cells_, rows_);
  const Matrix inverse = gap_inverse_.shaped(gap_factor_.rows, gap_factor_.rows);
  device_.run(AddCells{gap_factor_, inverse, false});
  device_.invert(inverse);
  for (const Index d : gapped_) {
    device_.run(Mirror{inverse.block(gaps_[d], gaps_[d])});
    for (const Index c : gapped_) {
      if (c > d) break;
      const Matrix product = by_gap_.shaped(gaps_[c].size(), rows_);
      device_.multiply({inverse.block(gaps_[c], gaps_[d])}, {gap_vectors(d)}, {}, product);
      device_.run(ScaleCells{product, gap_vectors(c).data, 1, gap_vectors_.stride, product});
      const Matrix sums = small_.shaped(1, rows_);
      device_.multiply({ones_.corner(1, product.rows)}, {product}, {}, sums);
      blocks.row(c + d * cells_) = blocks.row(d + c * cells_) = to_host(device_, sums);
      team_.poll();
    }
  }
  return blocks;
}

const MatrixXd& GridInverse::trace(bool is_related) {
  if (traces_.empty()) {
    MatrixXd blocks = host_blocks_;
    if (!gapped_.empty()) {
      const MatrixXd absorbed = gap_blocks();
      team_.for_each(rows_, [&](Index k) {
        const MatrixXd whole = MatrixXd::Map(&host_blocks_(0, k), cells_, cells_);
        const MatrixXd own = MatrixXd::Map(&absorbed(0, k), cells_, cells_);
        MatrixXd::Map(&blocks(0, k), cells_, cells_) -= sandwich(whole, own);
      });
    }
    const MatrixXd plain = blocks.rowwise().sum();
    const MatrixXd related = blocks * Eigen::VectorXd::Map(values_.data(), rows_);
    traces_ = {MatrixXd::Map(plain.data(), cells_, cells_),
               MatrixXd::Map(related.data(), cells_, cells_)};
  }
  return traces_[is_related ? 1 : 0];
}

MatrixXd GridInverse::forms(Matrix by_row, const MatrixXd& loadings, ColumnPairs& pairs) {
  const Index columns = loadings.cols();
  const Index count = by_row.columns;
  const Matrix rotated = rotated_.shaped(rows_, count);
  const Matrix stack = scratch_.shaped(rows_, gapped_.empty() ? count : columns * count);
  const Matrix squares = stack.corner(rows_, count);
  const Matrix sums = small_.shaped(cells_ * cells_, count);
  device_.multiply(transposed(vectors_), {by_row}, {}, rotated);
  device_.run(ScaleCells{rotated, rotated.data, 1, rows_, squares});
  device_.multiply(transposed(blocks_), {squares}, {}, sums);
  const MatrixXd by_cell = to_host(device_, sums);
  MatrixXd all(columns * columns, count);
  for (Index k = 0; k < count; ++k) {
    MatrixXd::Map(&all(0, k), columns, columns) =
        sandwich(loadings, MatrixXd::Map(&by_cell(0, k), cells_, cells_));
  }
  if (gapped_.empty()) return all;

  const Matrix loaded = loaded_.shaped(rows_ * cells_, columns);  // Each W_k F.
  const Matrix by_gap = by_gap_.shaped(gap_factor_.rows, stack.columns);
  device_.multiply({reshaped(blocks_, rows_ * cells_)}, {small_.holding(loadings)}, {}, loaded);
  for (const Index c : gapped_) {
    const Matrix own = loaded.block({c * rows_, (c + 1) * rows_}, {0, columns});
    device_.run(MultiplyBlocks{own, columns, 1, rotated, stack});
    device_.multiply({gap_vectors(c)}, {stack}, {}, by_gap.block(gaps_[c], {0, stack.columns}));
  }
  device_.solve_left(transposed(gap_factor_), by_gap);
  return all - pairs.squares(by_gap);
}

}  // namespace cubreed::reml
