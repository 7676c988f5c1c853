#pragma once

#include <vector>

#include "core/iterative/sparse_rows.h"
#include "core/reml/model.h"

// Products with the precision B'B of a sparse lower triangle B, and solves with it. The words are
// those of a pedigree: a level's *parents* are the other cells of its row of B, and its
// *generation* is one more than any of theirs. A whole generation is worked on at once.
namespace cubreed::iterative {

/// The `squares` of B's diagonal, and the cells off it, each multiplied by its row's diagonal cell.
struct Ancestry {
  Ancestry(const reml::SparseCells& cells, const std::vector<double>& values, Index levels);
  Ancestry(std::vector<double> diagonal_squares, Rows links)
      : squares(std::move(diagonal_squares)), parents(std::move(links)) {}

  Index levels() const { return parents.size(); }

  std::vector<double> squares;
  Rows parents;
};

class Root {
 public:
  Root(Device& device, Ancestry ancestry);

  const Ancestry& ancestry() const { return ancestry_; }
  Index levels() const { return ancestry_.levels(); }

  /// to = B'B from + keep * to.
  void multiply(Vectors from, Vectors to, double keep);
  /// to = B' from.
  void multiply_half(Vectors from, Vectors to);

  /// The pivots with which solve() is exact.
  Factors exact_pivots() const { return {reciprocals_.data()}; }
  /// Those with which it nearly solves B'B + D, for the diagonal `information` D, which has a cell
  /// for each column of each level. Each level is absorbed into its parents, youngest first, and
  /// only the link that this would make between the two parents is left out. The levels `held` stay
  /// at zero.
  std::vector<double> pivots(std::vector<double> information, int columns,
                             const std::vector<int>& held) const;

  /// It passes up the pedigree, and then down. `from` may be `to`.
  void solve(Factors pivots, Vectors from, Vectors to) {
    pass_up(pivots, from, to);
    pass_down(pivots, to);
  }
  void pass_up(Factors pivots, Vectors from, Vectors to);
  void pass_down(Factors pivots, Vectors values);

 private:
  Root(Device& device, Ancestry& ancestry, const std::vector<int>& generation);
  void add_to_parents(Vectors from, Vectors to, double keep);

  Device& device_;
  Ancestry ancestry_;
  SparseRows parents_;
  SparseRows progeny_;
  Room squares_;
  Room reciprocals_;  // Of the squares.
  Room scratch_;
};

}  // namespace cubreed::iterative
