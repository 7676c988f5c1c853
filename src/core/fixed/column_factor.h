#pragma once

#include <vector>

#include "core/fixed/cross_products.h"

// Finds which sparse columns of a model matrix follow from the others, and factors the rest.
//
// A small pivot of X'WX only marks a column as suspect, since cross-products have half the digits
// of the columns. Its regression on the columns before it is then taken from the column itself. If
// nothing is left, as lm() judges that, the column is aliased and the regression is a null vector.
// Otherwise it is doubtful, and is left for a dense QR decomposition.
namespace cubreed::fixed {

struct ColumnFactor {
  std::vector<double> norm;  // Of every column, under the weights.
  std::vector<int> kept;     // In increasing order.
  std::vector<int> order;    // As in SparseColumns, for the kept columns alone.
  Compressed root;
  std::vector<int> doubtful;
  Compressed null;  // A vector for each of the other columns.
};

/// None of the first `absorbed` columns, which share no record, is found doubtful.
ColumnFactor factor_columns(const Compressed& x, const std::vector<double>& weight, int absorbed,
                            const FactorTools& tools);

}  // namespace cubreed::fixed
