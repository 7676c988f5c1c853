#pragma once

#include <functional>
#include <vector>

#include "core/base/team.h"
#include "core/reliability/cluster.h"
#include "core/reliability/small_matrices.h"

// Approximates each variable's covariance matrix in a large Gaussian model, by expectation
// propagation (Minka 2001) among clusters (cluster.h). A variable's precision is the sum of a
// message from each cluster that has it. A cluster's message is the precision that it finds for the
// variable, less what the other clusters told it. That is exact if no path leads from a cluster
// back to itself through others. The result does not depend on the number of threads.
namespace cubreed::reliability {

/// Adds the rows of one unit, such as an animal, which always stay in one cluster. Any thread may
/// call it.
using UnitReader = std::function<void(int unit, Rows& rows)>;

class ClusterGraph {
 public:
  /// `sizes` has the number of elements of each variable. Each of the `families` lists units, and
  /// becomes one cluster, or several if it is large. Older families should come first.
  ClusterGraph(std::vector<int> sizes, const sparse::Lists& families, const UnitReader& read,
               Team& team);

  /// What is added to this counts as information from outside the clusters.
  Eigen::Map<MatrixXd> precision(Index variable) {
    return {&precisions_[starts_[variable]], sizes_[variable], sizes_[variable]};
  }

  /// Passes messages up and down the families until they settle. It may be called again after the
  /// information has changed.
  void propagate();

 private:
  void add_to_diagonals(double precision);
  /// Each of these three returns the sum of the relative changes in the variables' precisions.
  double pass(bool is_upward);
  double update_wave(Range wave);
  /// It writes how the cluster's messages have changed to `changes`.
  double update(Cluster& cluster, Workspace& workspace, double* changes);

  Team& team_;
  std::vector<int> sizes_;
  std::vector<Index> starts_;
  std::vector<double> precisions_;
  std::vector<Cluster> clusters_;
  std::vector<Workspace> workspaces_;
  std::vector<double> changes_;
  bool has_messages_ = false;
};

}  // namespace cubreed::reliability
