#pragma once

#include <vector>

#include "core/reliability/cluster_graph.h"
#include "core/reml/solver.h"

namespace cubreed::reliability {

/// A root B (core/reml/model.h), by rows. The earlier levels in a level's row are called its
/// parents, which is what they are in a pedigree.
class Pedigree {
 public:
  struct Link {
    int parent;
    double value;
  };

  /// `values` replaces those of the root's cells, unless it is empty. With no cells, the levels are
  /// independent.
  Pedigree(Index levels, const reml::SparseCells& root, const std::vector<double>& values);

  Index levels() const { return parents_.size(); }
  bool has_links() const { return parents_.total() > 0; }
  sparse::ListsOf<Link>::List parents(Index level) const { return parents_[level]; }

  /// For each level, those whose parent with the most offspring it is, with full sibs together. A
  /// level without parents is in its own family.
  sparse::Lists families() const;
  /// Adds a level's row of B for each of `elements`, where level 0 is the variable `first`.
  void add_rows(int level, int first, int elements, Rows& rows) const;
  /// The graph of one effect for each level, with no records.
  ClusterGraph graph(Team& team) const;
  /// The relation, the inverse of B'B, times each column.
  MatrixXd relate(MatrixXd by_level, Team& team) const;

  /// Genotypes change the part of a level's variance that it has from its genotyped relatives. For
  /// the `genotyped`, `ratios` has the ratio of the new variance to the old. This gives each other
  /// level a mean of its parents' and offspring's ratios, weighted by those `parts`.
  void spread(const std::vector<int>& genotyped, const VectorXd& parts, VectorXd& ratios) const;

  /// Clusters take a level's parents to have independent errors, which those of related parents do
  /// not. This returns what that leaves out of each level's error variance, from the rest of it,
  /// the `errors`, and from the `diagonal` of the relation. It is zero for the `genotyped`. Any
  /// metafounders are the first levels, which `diagonal` lacks, and count as unknown parents.
  VectorXd inbreeding_errors(const VectorXd& errors, const VectorXd& diagonal,
                             const std::vector<int>& genotyped) const;

 private:
  std::vector<int> count_offspring() const;
  std::vector<bool> marked(const std::vector<int>& some) const;

  sparse::ListsOf<Link> parents_;
  std::vector<double> diagonal_;
};

}  // namespace cubreed::reliability
