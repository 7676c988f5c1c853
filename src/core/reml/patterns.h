#pragma once

#include <Eigen/Core>
#include <climits>
#include <map>
#include <vector>

#include "core/base/errors.h"
#include "core/reml/model.h"

// A record's *pattern* is the list of the residual's columns that it has. The records of one
// pattern share a square of residual covariances.
namespace cubreed::reml {

/// Calls `on_pattern(columns, first_cell)` for each new pattern, with the place of its square among
/// those of all patterns, and then `on_record(observations, pattern)` for each record. Returns the
/// cells of all the squares.
template <class OnPattern, class OnRecord>
int find_patterns(const Design& residual, const OnPattern& on_pattern, const OnRecord& on_record) {
  std::map<std::vector<int>, int> numbers;
  std::vector<int> columns;
  Index cells = 0;
  for (Index row = 0; row < residual.cells();) {
    const Index first = row;
    columns.clear();
    for (; row < residual.cells() && residual.level[row] == residual.level[first]; ++row)
      columns.push_back(residual.column[row]);
    const auto [found, is_new] = numbers.try_emplace(columns, static_cast<int>(numbers.size()));
    if (is_new) {
      const Index next = cells + (row - first) * (row - first);
      if (next > INT_MAX)
        throw MemoryError("The records have too many patterns of missing traits.");
      on_pattern(columns, static_cast<int>(cells));
      cells = next;
    }
    on_record(Range{first, row}, found->second);
  }
  return static_cast<int>(cells);
}

/// The covariances among some `columns`.
inline Eigen::MatrixXd part_of(const Eigen::MatrixXd& covariance, const std::vector<int>& columns) {
  Eigen::MatrixXd part(columns.size(), columns.size());
  for (Index j = 0; j < part.cols(); ++j) {
    for (Index i = 0; i < part.rows(); ++i) part(i, j) = covariance(columns[i], columns[j]);
  }
  return part;
}

}  // namespace cubreed::reml
