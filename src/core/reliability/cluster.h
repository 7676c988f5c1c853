#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "core/sparse/lists.h"

// A cluster is a small part of a Gaussian model whose errors are found exactly, given what the rest
// of the model says of each of its variables. A variable is a short vector, such as one animal's
// effects on all the traits.
namespace cubreed::reliability {

/// The coefficient of one element of a variable.
struct Coefficient {
  int variable;
  int element;
  double value;
};

/// Each row r adds r r' to the precision matrix. Coefficients in the same place add up.
using Rows = sparse::ListsOf<Coefficient>;

/// A cluster's precision matrix, with its variables in the order in which they are eliminated.
struct Cluster {
  std::vector<int> variables;
  /// For each element in turn, the later elements in its column of the Cholesky factor.
  std::vector<int> starts;
  std::vector<std::uint16_t> later;
  /// For each element in turn, its diagonal cell and then its cells in those rows.
  std::vector<double> cells;
  /// For each variable in turn, the precision matrix that this cluster last gave it.
  std::vector<double> messages;

  int elements() const { return static_cast<int>(starts.size()) - 1; }
};

/// One thread's room for a cluster's lower triangle. Only the cells of its factor are touched.
class Workspace {
 public:
  void load(const Cluster& cluster);
  /// Replaces the loaded cells by those of the inverse (Takahashi, Fagan and Chen 1973).
  void invert(const Cluster& cluster);
  double& operator()(Index row, Index column) { return cells_[column * stride_ + row]; }

 private:
  void factorise(const Cluster& cluster);

  Index stride_ = 0;
  std::vector<double> cells_;
  std::vector<double> multipliers_;
  std::vector<double> products_;
};

/// Gathers rows, and makes them into a cluster.
class ClusterBuilder {
 public:
  /// `sizes` has the number of elements of every variable.
  explicit ClusterBuilder(const std::vector<int>& sizes) : sizes_(sizes) {}

  void add(const Rows& rows);
  Index elements() const { return elements_; }
  /// Returns the cluster of the rows that were added since the last call.
  Cluster finish(Workspace& workspace);

 private:
  const std::vector<int>& sizes_;
  std::unordered_map<int, int> numbers_;  // Of each variable, among `variables_`.
  std::vector<int> variables_;
  Rows rows_;  // In those numbers.
  Index elements_ = 0;
};

}  // namespace cubreed::reliability
