#pragma once

#include <optional>
#include <vector>

#include "core/reml/device_model.h"
#include "core/reml/grid.h"

// The inverse of the covariance of the observations on a Grid. With K = U diag(d) U' among the
// rows, the covariance of the whole grid, G = Sg (x) K + Se (x) I, has a small block for each
// eigenvalue when it is rotated by U, and its inverse has the blocks
//   W_k = (d_k Sg + Se)^-1.
// The gaps are absorbed as if each had a fixed effect, which is exact. If D picks them out,
//   Q = G^-1 - G^-1 D (D'G^-1 D)^-1 D'G^-1
// is zero at the gaps, and the inverse of the observations' covariance elsewhere, whose determinant
// is det G det D'G^-1 D.
namespace cubreed::reml {

class GridInverse {
 public:
  /// `relation` is K among the levels, on the host.
  GridInverse(const Grid& grid, Matrix relation, Algebra& device, Team& team);

  /// Takes Sg and Se. Returns the log determinant, or nothing if G is not positive definite.
  std::optional<double> factorise(const MatrixXd& related, const MatrixXd& independent);
  /// Multiplies by Q in place. Each vector is a run of columns, one for each cell.
  void solve(Matrix by_row);
  /// With Q_cd the part of Q between two cells, the matrix of tr(Q_cd K), or else of tr(Q_cd).
  const MatrixXd& trace(bool is_related);
  /// A column for each vector k over the rows: the matrix of (F (x) k)' Q (F (x) k). `pairs` are of
  /// the columns of the `loadings` F.
  MatrixXd forms(Matrix by_row, const MatrixXd& loadings, ColumnPairs& pairs);

 private:
  /// The rows of U at the gaps of one cell.
  Matrix gap_vectors(Index cell) const { return gap_vectors_.block(gaps_[cell], {0, rows_}); }
  /// One cell's part of each vector.
  Matrix cell_of(Matrix by_row, Index cell) const {
    return {&by_row(0, cell), rows_, by_row.columns / cells_, rows_ * cells_};
  }
  void find_gaps(const Grid& grid);
  std::optional<double> invert_blocks(const MatrixXd& related, const MatrixXd& independent);
  bool factorise_gaps();
  void absorb_gaps(Matrix rotated, Matrix scratch);
  /// A column for each eigenvalue, with its block of the rotated D (D'G^-1 D)^-1 D'.
  MatrixXd gap_blocks();

  Algebra& device_;
  Team& team_;
  Index rows_;
  Index cells_;
  Matrix vectors_;              // U.
  std::vector<double> values_;  // d.
  MatrixXd host_blocks_;        // A column for each W_k.
  Matrix blocks_;               // A row for each.
  std::vector<Range> gaps_;     // Those of each cell, among all the gaps.
  std::vector<Index> gapped_;   // The cells that have any.
  Matrix gap_vectors_;
  Matrix ones_;        // A row of them, which sums over a cell's gaps.
  Matrix gap_factor_;  // Of D'G^-1 D.
  std::vector<MatrixXd> traces_;
  Buffer rotated_{device_};
  Buffer scratch_{device_};
  Buffer by_gap_{device_};
  Buffer gap_inverse_{device_};
  Buffer loaded_{device_};
  Buffer small_{device_};
};

}  // namespace cubreed::reml
