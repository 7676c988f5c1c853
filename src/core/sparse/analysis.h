#pragma once

#include <vector>

#include "core/sparse/lists.h"

// Chooses the order in which a sparse symmetric matrix is factorised, and finds what the factor
// will cost, in time and memory that grow with the matrix and not with the factor. The methods are
// in Davis (2006), Direct Methods for Sparse Linear Systems, chapters 4 and 7.
namespace cubreed::sparse {

/// Which cells of a symmetric matrix may be other than zero. A node is a run of equations that have
/// the same pattern, such as the traits of one animal. Two linked nodes share a dense block.
struct Graph {
  std::vector<int> first{0};  // Each node's first equation, and then the number of equations.
  Lists links;                // Each node's neighbours, from both_ways().
  /// The number of nodes at the end that are all linked to each other, whatever `links` says.
  int held = 0;

  int nodes() const { return static_cast<int>(first.size()) - 1; }
  int free_nodes() const { return nodes() - held; }
  int equations() const { return first.back(); }
  int width(int node) const { return first[node + 1] - first[node]; }
};

/// Lists each link once at each end. It may be given at either end, and more than once.
Lists both_ways(const Lists& links);

/// A supernode is a run of the factor's rows that is stored as one dense panel. The last is the
/// root, which is square, and ends with the held nodes.
struct Analysis {
  Lists supernodes;  // The nodes of each, in the order of elimination.
  double root = 0;   // Its equations.
  // These leave out the root.
  double cells = 0;
  double indices = 0;
  double products = 0;  // The multiplications of one factorisation.
  double updates = 0;   // The times that it changes a cell of a later supernode.

  /// On the host, for a factor, or for a factor and its selected inverse.
  double bytes(bool with_inverse) const;
};

Analysis analyse(const Graph& graph);

}  // namespace cubreed::sparse
