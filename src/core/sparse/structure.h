#pragma once

#include <algorithm>
#include <vector>

#include "core/linalg/matrix.h"
#include "core/sparse/analysis.h"

namespace cubreed::sparse {

/// Some adjacent rows of an upper triangle. Their panel has a column for each of their own
/// positions, and then one for each later position that they reach.
struct Supernode {
  int first = 0;
  int width = 0;
  Index offset = 0;  // Of the panel, among all the cells.

  Range own() const { return {first, first + width}; }
};

/// The cells that one supernode shares with a later one, its target. They are (i, j) for i in
/// `rows` and j from i onwards, where both count along the first supernode's reach.
struct Overlap {
  Range rows;
  const Supernode& target;
  const int* place;  // The row or column of the target's panel, for each i or j.

  Index column_offset(Index j) const { return target.offset + Index{place[j]} * target.width; }
  Index rows_end(Index j) const { return std::min(rows.last, j + 1); }
};

/// Where each cell of a factor is stored. An equation's position is its row of the factor.
class Structure {
 public:
  /// `held_order` has each held equation's place among them. If it is empty, they keep their order.
  Structure(const Graph& graph, const Analysis& analysis, const std::vector<int>& held_order = {});

  Index equations() const { return static_cast<Index>(position_.size()); }
  int position(Index equation) const { return position_[equation]; }
  Index cells() const { return root().offset + Index{root().width} * root().width; }
  /// The place among the cells for two equations, in either order, which the graph must link.
  Index place(Index equation, Index other) const;

  /// The number of supernodes before the root.
  int branches() const { return static_cast<int>(supernodes_.size()) - 1; }
  const Supernode& supernode(int s) const { return supernodes_[s]; }
  const Supernode& root() const { return supernodes_.back(); }
  Lists::List reach(int s) const { return reach_[s]; }
  Index longest_reach() const { return longest_reach_; }

  /// The square part of a panel, and the rest of it.
  Matrix triangle(int s, double* cells) const {
    const Supernode& own = supernodes_[s];
    return {cells + own.offset, own.width, own.width, own.width};
  }
  Matrix border(int s, double* cells) const {
    const Supernode& own = supernodes_[s];
    return {cells + own.offset + Index{own.width} * own.width, own.width, reach(s).size(),
            own.width};
  }

  /// Calls `visit(overlap)` for each target. `scratch` has room for the longest reach.
  template <class Visit>
  void for_each_overlap(int s, int* scratch, const Visit& visit) const {
    for (Index i = 0; i < reach(s).size();) {
      const Overlap next = overlap(s, i, scratch);
      visit(next);
      i = next.rows.last;
    }
  }

 private:
  void find_reaches(const Graph& graph, const Analysis& analysis);
  Overlap overlap(int s, Index from, int* scratch) const;

  std::vector<int> position_;
  std::vector<int> owner_;  // The supernode of each position.
  std::vector<Supernode> supernodes_;
  Lists reach_;  // In increasing order.
  Index longest_reach_ = 0;
};

}  // namespace cubreed::sparse
