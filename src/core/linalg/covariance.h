#pragma once

#include <vector>

#include "core/linalg/products.h"

namespace cubreed {

struct ColumnSummary {
  std::vector<ColumnCentre> centre;  // Their sum is the mean of the values present.
  std::vector<double> count;         // Of those values.
  std::vector<double> squares;       // About that mean.
};

ColumnSummary summarise_columns(const Table& table, ProductEngine& engine, Team& team);

/// Whether each row has no missing value.
std::vector<int> complete_rows(const Table& table, Team& team);

struct CovariancePlan {
  bool correlation = false;
  bool pairwise = false;  // Otherwise a column with a missing value has no results.
  double missing = 0;     // Stands for a result that does not exist.
};

/// Does as R's cov() and cor(), for two tables with the same rows or for one table given twice.
/// Returns whether a correlation is missing for want of variation.
bool compute_covariance(const Table& x, const Table& y, const CovariancePlan& plan,
                        Multiplier& multiplier, Team& team);

}  // namespace cubreed
