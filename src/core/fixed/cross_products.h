#pragma once

#include <functional>
#include <vector>

#include "core/base/team.h"
#include "core/fixed/sparse_columns.h"
#include "core/linalg/algebra.h"

namespace cubreed::fixed {

struct FactorTools {
  Algebra& algebra;  // On the host.
  Team& team;
  /// Is told of the cells that are about to be stored, and throws if they are too many.
  std::function<void(double)> check_cells;
};

/// A Cholesky factor of Z'Z that leaves out each column whose pivot is too small.
struct PartialFactor {
  SparseColumns kept;        // Its `x` is Z, of whose columns its `order` lists the kept.
  std::vector<int> dropped;  // Columns of Z.
  Compressed above;          // For each of those, what its column of U would have had.
};

/// Factors the cross-products of these `columns` of Z, in an order that keeps the factor sparse.
PartialFactor factor_cross_products(const Compressed& z, const std::vector<int>& columns,
                                    double least_pivot, const FactorTools& tools);

}  // namespace cubreed::fixed
