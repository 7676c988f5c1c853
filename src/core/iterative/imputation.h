#pragma once

#include <vector>

#include "core/iterative/conjugate_gradients.h"
#include "core/iterative/root.h"

namespace cubreed::iterative {

/// Passes values from the genotyped g to the others n, by their regression in the pedigree:
///   x_n = -inverse(A^nn) A^ng x_g,
/// in blocks of the inverse of A (Fernando, Dekkers and Garrick 2014). E is that matrix, with the
/// identity for the genotyped. Only their ancestors need a solve, which is by conjugate gradients.
/// Anyone else gets the mean of its parents.
class Imputation {
 public:
  /// `genotyped` has the level of each row of the genotypes.
  Imputation(Device& device, const Ancestry& ancestry, const std::vector<int>& genotyped);

  /// Multiplies by E.
  void spread(Vectors by_genotyped, Vectors by_level);
  /// The same, for the values that the genotyped have among those of all the levels.
  void regress(Vectors from, Vectors to);
  /// Multiplies by E'.
  void collect(Vectors by_level, Vectors by_genotyped);
  /// Multiplies by inverse(A^nn), with zeros for the genotyped.
  void relate_errors(Vectors by_level);

 private:
  struct Lines;
  Imputation(Device& device, const Ancestry& ancestry, const Lines& lines);
  /// Adds inverse(A^nn) times the residual, which is overwritten, to the solution.
  void solve(Vectors residual, Vectors solution);
  /// Finishes spread() from any values of the lines that are right for the genotyped.
  void complete(Vectors solution, Vectors by_level);

  Device& device_;
  // The *lines* are the genotyped and their ancestors.
  Root lines_;
  Root others_;  // The whole pedigree, but with no parents for those in the lines.
  // Each copies rows.
  SparseRows genotyped_to_lines_;
  SparseRows lines_to_genotyped_;
  SparseRows lines_to_levels_;
  SparseRows levels_to_lines_;
  Room is_other_;
  Room pivots_;
  ConjugateGradients solver_;
  Room solution_;
  Room residual_;
  Room by_level_;
};

/// The matrix that puts each row in one of these `places` among so many `rows`.
Rows placing(const std::vector<int>& places, Index rows);

}  // namespace cubreed::iterative
