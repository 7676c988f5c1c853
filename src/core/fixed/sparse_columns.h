#pragma once

#include <vector>

#include "core/fixed/compressed.h"

namespace cubreed::fixed {

/// Columns X of a model matrix that have full rank, with the Cholesky factor U'U = X'WX of those
/// columns in another order. R makes them in R/model_fixed_sparse.R.
struct SparseColumns {
  Compressed x;
  std::vector<int> order;  // The column of X at each position in U.
  Compressed root;         // U. The diagonal is the last cell of each column.

  int columns() const { return static_cast<int>(order.size()); }
  double diagonal(int position) const { return root.value[root.start[position + 1] - 1]; }

  /// Calls `visit(row, value)` for each cell of U above the diagonal at a position.
  template <class Visit>
  void for_each_above(int position, const Visit& visit) const {
    for (int k = root.start[position]; k < root.start[position + 1] - 1; ++k) {
      visit(root.row[k], root.value[k]);
    }
  }

  /// Replace b, which is by position, by U^-T b and by U^-1 b.
  void forward(std::vector<double>& b) const;
  void backward(std::vector<double>& b) const;

  /// Replaces `y` by its residuals from weighted least squares, and writes a coefficient for each
  /// column of X.
  void regress(const std::vector<double>& weight, double* y, double* coefficients) const;

  /// There are no columns if `from` is null.
  template <class Input>
  static SparseColumns read(const Input& from, Index records) {
    if (from.is_null()) return {};
    SparseColumns result{Compressed::read(from["x"]), {}, Compressed::read(from["root"])};
    result.order = from["order"].sized(result.x.columns()).indices(result.x.columns());
    from.require(result.x.rows == records && result.is_factor(), "has no factor of its columns");
    return result;
  }

 private:
  bool is_factor() const;
};

}  // namespace cubreed::fixed
