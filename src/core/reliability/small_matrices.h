#pragma once

#include "core/base/portable.h"
#include "core/linalg/eigen.h"

// Operations on the small symmetric matrices that each level has.
namespace cubreed::reliability {

using Eigen::MatrixXd;
using Eigen::VectorXd;

/// Rounding can take a pivot of a nearly singular matrix below this, and it is then raised to it.
constexpr double kLeastPivot = 1e-12;

/// Inverts a positive definite matrix in place. Both triangles are read and written.
void invert(double* cells, Index side);

inline MatrixXd inverse_of(MatrixXd cells) {
  invert(cells.data(), cells.rows());
  return cells;
}

/// A S A'.
MatrixXd between(const MatrixXd& outer, const MatrixXd& symmetric);

/// The matrix with its negative eigenvalues set to zero.
MatrixXd positive_part(const MatrixXd& symmetric);

/// The eigenvectors whose eigenvalues are more than rounding, each times its eigenvalue to this
/// power. With a power of 1/2 that is L, where L L' is the matrix. It has at least one column.
MatrixXd scaled_eigenvectors(const MatrixXd& symmetric, double power);

/// A square matrix for each item, stored as a column.
class Squares {
 public:
  Squares(Index side, Index items) : side_(side), cells_(side * side, items) {}

  Index side() const { return side_; }
  Index items() const { return cells_.cols(); }
  Eigen::Map<MatrixXd> operator[](Index item) { return {&cells_(0, item), side_, side_}; }
  Eigen::Map<const MatrixXd> operator[](Index item) const {
    return {&cells_(0, item), side_, side_};
  }
  MatrixXd& cells() { return cells_; }
  const MatrixXd& cells() const { return cells_; }
  MatrixXd sum() const {
    const VectorXd sums = cells_.rowwise().sum();
    return MatrixXd::Map(sums.data(), side_, side_);
  }

 private:
  Index side_;
  MatrixXd cells_;
};

/// Calls `job(item)` for every item on the team's threads, where each item is little work.
template <class Team, class Job>
void for_each_item(Team& team, Index items, const Job& job) {
  constexpr Index kAtOnce = 1024;
  team.for_each(ceil_div(items, kAtOnce), [&](Index piece) {
    const Range own = Range{0, items}.piece(piece, kAtOnce);
    for (Index item = own.first; item < own.last; ++item) job(item);
  });
}

}  // namespace cubreed::reliability
