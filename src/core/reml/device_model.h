#pragma once

#include <functional>
#include <vector>

#include "core/reml/solver.h"
#include "core/sparse/lists.h"

// A Model in a back end's memory, and the tools that the dense solvers use on it.
namespace cubreed::reml {

/// Scratch space on a device. A device frees nothing, so this is reused for matrices of any shape.
class Buffer {
 public:
  explicit Buffer(Algebra& device) : device_(device) {}

  /// The columns of the result are adjacent. It takes the place of any earlier result.
  Matrix shaped(Index rows, Index columns);
  Matrix holding(const MatrixXd& cells);

 private:
  Algebra& device_;
  Matrix cells_;
};

/// The same cells in columns of another length. The columns of `matrix` must be adjacent.
inline Matrix reshaped(Matrix matrix, Index rows) {
  return {matrix.data, rows, matrix.rows * matrix.columns / rows, rows};
}

/// Returns outer' inner outer.
MatrixXd sandwich(const MatrixXd& outer, const MatrixXd& inner);

MatrixXd to_host(Algebra& device, Matrix from);
/// Of U'U, given the triangle U.
double factor_log_determinant(Algebra& device, Matrix factor);

SparseRows upload_rows(Algebra& device, const SparseCells& cells, Index rows);
/// The cells of Z', whose rows are the effects.
SparseCells transposed_cells(const Design& design);

/// Finds the cells of many small symmetric matrices that are products of columns.
class ColumnPairs {
 public:
  /// Pairs of columns in different blocks are left at zero.
  ColumnPairs(Algebra& device, const std::vector<int>& block);
  /// A column for each of the `matrices` in two stacks, with the cells of left' right.
  MatrixXd products(Matrix left, Matrix right, StackSteps steps, Index rows, Index matrices);
  /// The same for a stack whose matrices are the runs of adjacent columns of `stack`.
  MatrixXd squares(Matrix stack);

 private:
  Algebra& device_;
  Index columns_;
  std::vector<int> pairs_;
  const int* device_pairs_;
  Buffer sums_;
};

/// How many vectors are worked on at once, if each takes `height` cells of scratch space.
Index batch_size(Index height);

/// Calls `work` on each of the ranges of `size` that make up `count` items.
void for_each_batch(Index count, Index size, const std::function<void(Range)>& work);

class DeviceModel {
 public:
  DeviceModel(const Model& host_model, const Resources& resources);

  bool is_dense(int term) const { return model.terms[term].relation == Relation::kDense; }
  const Design& design(int term) const { return model.terms[term].design; }
  Matrix host_relation(int term) const { return host_relations_[model.terms[term].matrix]; }
  /// K on the device, which has no data for an identity.
  Matrix relation(int term) const;
  /// Those of a dense term are all the pairs, and of any other, those within its blocks.
  ColumnPairs& pairs(int term) { return pairs_[term]; }
  /// Some columns of a dense term's K.
  Table relation_columns(int term, const std::vector<int>& levels) const;

  /// Sends `vectors` to the device in batches, and joins the columns of `rows` cells that `work`
  /// gives for them. It needs `height` cells of scratch space for each vector.
  MatrixXd map_vectors(const Table& vectors, Index height, Index rows, const Advance& advance,
                       const std::function<MatrixXd(Matrix)>& work);

  const Model& model;
  Algebra& device;
  Team& team;

 private:
  const std::vector<Matrix>& host_relations_;
  std::vector<Matrix> relations_;
  std::vector<ColumnPairs> pairs_;
  Buffer vectors_;
};

}  // namespace cubreed::reml
