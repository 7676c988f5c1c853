#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "core/linalg/eigen.h"
#include "core/reml/model.h"

// Lays a model's observations on a grid, on which their covariance is a part of
//   Sg (x) K + Se (x) I.
// A row of the grid is a level of the one dense relation K, or a further replicate of that level. A
// cell is a kind of observation, such as a trait in an environment: its observations have the same
// values in the same columns of the dense terms and the residual. A gap is a row's cell that has no
// observation.
namespace cubreed::reml {

/// What a term adds to Sg or Se: F S F', between the cells that it links.
struct GridTerm {
  Eigen::MatrixXd loadings;  // F, with a row for each cell.
  std::vector<int> link;     // In each row, the cells with the same number share a level.
};

struct Grid {
  Index cells = 0;
  int dense_term = -1;     // One of the terms whose relation is K.
  std::vector<int> level;  // Of each row, or -1 for a row that has none.
  /// The observations of each row are divided by this, so that its weight moves into K.
  std::vector<double> scale;
  std::vector<int> row;  // Of each observation.
  std::vector<int> cell;
  /// It is empty for a term of independent levels that does not fit the grid.
  std::vector<std::optional<GridTerm>> terms;

  Index rows() const { return static_cast<Index>(level.size()); }
  Index gaps() const { return rows() * cells - static_cast<Index>(row.size()); }
  /// The longest column of scratch space that the forms of one vector take, in so many columns.
  Index form_height(Index columns) const {
    return std::max(cells * cells, gaps() > 0 ? columns * std::max(rows(), gaps()) : rows());
  }
};

/// Returns nothing if the model has no grid with at most `most_rows` rows and as many gaps. If
/// `scales_rows`, the records of a row have the same weight, and otherwise those of a cell have.
std::optional<Grid> find_grid(const Model& model, bool scales_rows, Index most_rows);

}  // namespace cubreed::reml
