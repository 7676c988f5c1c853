#pragma once

#include <optional>
#include <vector>

#include "core/base/team.h"
#include "core/sparse/dense_root.h"
#include "core/sparse/panels.h"
#include "core/sparse/structure.h"

// The Cholesky factor U'U = A of a sparse symmetric matrix, by supernodes, and the selected
// inverse: those cells of A^-1 that lie in the factor's pattern (Takahashi, Fagan and Chen 1973).
// CHOLMOD, which R's Matrix has, is not used: through Matrix it cannot give a factor's size before
// making it, or be interrupted, and the C interface changes between versions.
//
// Describe A as a Graph, analyse() that, and make a Structure and then a Cholesky. For each A with
// that pattern, clear(), add to the cells() at each Structure::place(), and factorise().
namespace cubreed::sparse {

class Cholesky {
 public:
  /// A large root goes to `device`, which may be `host`. All four must outlive this object.
  Cholesky(const Structure& structure, Algebra& host, Algebra& device, Team& team,
           std::vector<Dependence> dependences = {});

  void clear();
  double* cells() { return factor_; }
  /// Returns log det A, or nothing if A is not positive definite.
  std::optional<double> factorise();
  /// For a positive semi-definite A. Where a pivot's square is at most `threshold`, that row of U
  /// becomes the identity's. Returns the positions of those rows. The device must be the host.
  std::vector<int> factorise_dropping(double threshold);

  // The rows of B are the equations' positions.
  /// Replaces B by U^-T B, whose cross-products are B'A^-1 B.
  void forward(Matrix b);
  /// Replaces B by A^-1 B.
  void solve(Matrix b);
  /// The cells of A^-1, in the same places as A's. They are computed once for each factorisation.
  const double* inverse();

  DenseRoot& root() { return root_; }

 private:
  Matrix tile(Index rows, Index columns);
  /// Calls `visit(rows, columns, scratch)` for each tile of an overlap, in a reach of this
  /// `length`.
  template <class Visit>
  void for_each_tile(const Overlap& overlap, Index length, const Visit& visit) {
    const Range all{overlap.rows.first, length};
    for (Index k = 0; k * kTileColumns < all.size(); ++k) {
      if (k > 0) team_.poll();
      const Range columns = all.piece(k, kTileColumns);
      const Range rows{all.first, overlap.rows_end(columns.last - 1)};
      visit(rows, columns, tile(rows.size(), columns.size()));
    }
  }
  void pace(int s, Index columns);
  void update_targets(int s);
  void update_by_tiles(Matrix border, const Overlap& overlap);
  void backward(Matrix b);
  void invert_panel(int s);
  void multiply_by_tiles(Matrix border, const Overlap& overlap, Matrix to);

  const Structure& structure_;
  PanelAlgebra panels_;
  Team& team_;
  double* factor_;
  double* inverse_ = nullptr;
  bool is_inverted_ = false;
  DenseRoot root_;
  std::vector<int> places_;
  std::vector<double> tile_;
  Index unpolled_ = 0;  // The work since the last check for an interrupt.
};

}  // namespace cubreed::sparse
