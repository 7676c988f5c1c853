#pragma once

#include <vector>

#include "core/linalg/products.h"

namespace cubreed {

struct ColumnSummary {
  std::vector<ColumnCentre> centre;  // Pivot plus shift is the mean of the values present.
  std::vector<double> count;         // The number of values present.
  std::vector<double> squares;       // Their sum of squares about that mean.
};

ColumnSummary summarise_columns(const Table& table, ProductEngine& engine, Team& team);

/// Returns, for each row, whether it has no missing value.
std::vector<int> complete_rows(const Table& table, Team& team);

struct CovariancePlan {
  bool correlation = false;
  bool pairwise = false;  // Otherwise a column with a missing value has no results.
  double missing = 0;     // The value to write where a result does not exist.
};

/// Computes what R's cov() or cor() would, for two tables with the same rows or for one table given
/// twice. Returns whether any correlation is missing because a column does not vary.
bool compute_covariance(const Table& x, const Table& y, const CovariancePlan& plan,
                        Multiplier& multiplier, Team& team);

}  // namespace cubreed
