#pragma once

#include <vector>

#include "core/base/team.h"
#include "core/reml/equations_layout.h"

// M = W'R^-1 W. It is linear in the coefficients of R^-1, so the records are summed once, and a
// round of REML costs no more for many records than for few.
namespace cubreed::reml::equations {

/// The pairs of nodes that meet in a record. M is stored as a dense block for each, in this order.
struct Pairs {
  explicit Pairs(const Layout& layout);

  /// For each node, itself and then the earlier nodes that it meets.
  sparse::Lists partners;
  Index cells = 0;
  double most_addends = 0;
  double products = 0;  // Of two cells of W, in summing the records.
};

/// A block of M, with a row for each effect of one node, and a column for each of the same or a
/// later one.
struct Pair {
  int row_node;
  int column_node;
  int rows;
  int columns;
  Index first_cell;

  bool is_diagonal() const { return row_node == column_node; }
};

template <class Visit>
void for_each_pair(const Layout& layout, const Pairs& pairs, const Visit& visit) {
  Index cell = 0;
  for (int node = 0; node < layout.nodes(); ++node) {
    for (const int other : pairs.partners[node]) {
      const Pair pair{other, node, layout.width(other), layout.width(node), cell};
      visit(pair);
      cell += Index{pair.rows} * pair.columns;
    }
  }
}

/// One cell of M gains `value` times one coefficient.
struct Addend {
  int cell;
  int coefficient;
  double value;
};

std::vector<Addend> sum_records(const Layout& layout, const Pairs& pairs, Team& team);

}  // namespace cubreed::reml::equations
