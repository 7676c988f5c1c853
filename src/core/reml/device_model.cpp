#include "core/reml/device_model.h"

#include <algorithm>
#include <cmath>

namespace cubreed::reml {

Matrix Buffer::shaped(Index rows, Index columns) {
  if (rows * columns > cells_.rows) cells_ = device_.allocate(rows * columns, 1);
  return {cells_.data, rows, columns, rows};
}

Matrix Buffer::holding(const MatrixXd& cells) {
  const Matrix to = shaped(cells.rows(), cells.cols());
  if (cells.size() > 0) device_.copy(cells.data(), cells.rows(), to);
  return to;
}

MatrixXd sandwich(const MatrixXd& outer, const MatrixXd& inner) {
  return outer.transpose() * (inner * outer);
}

MatrixXd to_host(Algebra& device, Matrix from) {
  if (from.rows * from.columns == 0) return MatrixXd::Zero(from.rows, from.columns);
  // A GPU sends one long column much faster than many short ones, but limits its length.
  const Index cells = from.rows * from.columns;
  const Matrix sent = from.stride == from.rows && cells < (1 << 27) ? reshaped(from, cells) : from;
  return MatrixXd::Map(device.download(sent).data(), from.rows, from.columns);
}

double factor_log_determinant(Algebra& device, Matrix factor) {
  double total = 0;
  for (const double pivot : device.download({factor.data, 1, factor.rows, factor.stride + 1}))
    total += 2 * std::log(pivot);
  return total;
}

SparseRows upload_rows(Algebra& device, const SparseCells& cells, Index rows) {
  const sparse::Lists by_row = sparse::members_by_group(cells.row, rows);
  std::vector<int> column(cells.size());
  MatrixXd value(cells.size(), 1);
  for (Index k = 0; k < cells.size(); ++k) {
    column[k] = cells.column[by_row.items[k]];
    value(k) = cells.value[by_row.items[k]];
  }
  return {device.upload(by_row.int_starts()), device.upload(column),
          Buffer(device).holding(value).data};
}

SparseCells transposed_cells(const Design& design) {
  SparseCells cells{std::vector<int>(design.cells()), design.observation, design.value};
  for (Index k = 0; k < design.cells(); ++k) cells.row[k] = static_cast<int>(design.effect(k));
  return cells;
}

ColumnPairs::ColumnPairs(Algebra& device, const std::vector<int>& block)
    : device_(device), columns_(static_cast<Index>(block.size())), sums_(device) {
  for (int b = 0; b < columns_; ++b) {
    for (int a = 0; a <= b; ++a) {
      if (block[a] == block[b]) pairs_.insert(pairs_.end(), {a, b});
    }
  }
  device_pairs_ = device.upload(pairs_);
}

MatrixXd ColumnPairs::products(Matrix left, Matrix right, StackSteps steps, Index rows,
                               Index matrices) {
  const Matrix sums = sums_.shaped(static_cast<Index>(pairs_.size()) / 2, matrices);
  device_.run(PairProducts{left.data, right.data, steps, rows, device_pairs_, sums});
  const MatrixXd by_pair = to_host(device_, sums);
  MatrixXd cells = MatrixXd::Zero(columns_ * columns_, matrices);
  for (Index k = 0; k < matrices; ++k) {
    for (Index pair = 0; pair < sums.rows; ++pair) {
      const Index a = pairs_[2 * pair];
      const Index b = pairs_[2 * pair + 1];
      cells(a + b * columns_, k) = cells(b + a * columns_, k) = by_pair(pair, k);
    }
  }
  return cells;
}

MatrixXd ColumnPairs::squares(Matrix stack) {
  return products(stack, stack, {columns_ * stack.stride, stack.stride, 1}, stack.rows,
                  stack.columns / columns_);
}

Index batch_size(Index height) {
  constexpr Index kMostVectors = 2048;  // Enough to keep a GPU busy.
  constexpr Index kMostCells = kMostVectors * 10240;
  return std::clamp<Index>(kMostCells / std::max<Index>(height, 1), 1, kMostVectors);
}

void for_each_batch(Index count, Index size, const std::function<void(Range)>& work) {
  for (Index batch = 0; batch < ceil_div(count, size); ++batch)
    work(Range{0, count}.piece(batch, size));
}

DeviceModel::DeviceModel(const Model& host_model, const Resources& resources)
    : model(host_model),
      device(resources.device),
      team(resources.team),
      host_relations_(resources.matrices),
      relations_(resources.matrices.size()),
      vectors_(device) {
  for (const RandomEffects& term : model.terms) {
    const bool dense = term.relation == Relation::kDense;
    pairs_.emplace_back(device, dense ? std::vector<int>(term.block.size()) : term.block);
    if (dense && relations_[term.matrix].data == nullptr)
      relations_[term.matrix] = device.adopt(host_relations_[term.matrix]);
  }
}

Matrix DeviceModel::relation(int term) const {
  return is_dense(term) ? relations_[model.terms[term].matrix] : Matrix{};
}

Table DeviceModel::relation_columns(int term, const std::vector<int>& levels) const {
  const Matrix whole = host_relation(term);
  return {whole.rows, static_cast<Index>(levels.size()),
          [whole, levels](Index k, Range rows, double* out) {
            std::copy_n(&whole(rows.first, levels[k]), rows.size(), out);
          }};
}

MatrixXd DeviceModel::map_vectors(const Table& vectors, Index height, Index rows,
                                  const Advance& advance,
                                  const std::function<MatrixXd(Matrix)>& work) {
  MatrixXd results(rows, vectors.columns);
  const Index size = batch_size(std::max({height, rows, vectors.rows}));
  for_each_batch(vectors.columns, size, [&](Range batch) {
    const Matrix sent = vectors_.shaped(vectors.rows, batch.size());
    device.fill(
        sent, [&](Index k, Range some, double* out) { vectors.read(batch.first + k, some, out); });
    results.middleCols(batch.first, batch.size()) = work(sent);
    team.poll();
    advance(batch.size());
  });
  return results;
}

}  // namespace cubreed::reml
