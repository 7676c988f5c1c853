#pragma once

#include <vector>

#include "core/iterative/conjugate_gradients.h"
#include "core/iterative/root.h"

namespace cubreed::iterative {

/// Passes values from the genotyped g to the others n, by their regression in the pedigree:
///   x_n = -inverse(A^nn) A^ng x_g,
/// in blocks of the inverse of A (Fernando, Dekkers and Garrick 2014). E is that matrix, with the
/// identity for the genotyped. Only their ancestors without genotypes, a, need a solve, which is by
/// conjugate gradients. Anyone else gets the mean of its parents.
class Imputation {
 public:
  /// `genotyped` has the level of each row of the genotypes.
  Imputation(Device& device, const Ancestry& ancestry, const std::vector<int>& genotyped);

  const ChosenRows& genotyped() const { return genotyped_; }
  /// Multiplies by E.
  void spread(Vectors by_genotyped, Vectors by_level);
  /// The same, for the values that the genotyped have among those of all the levels.
  void regress(Vectors from, Vectors to);
  /// Multiplies by E'.
  void collect(Vectors by_level, Vectors by_genotyped);
  /// Multiplies by inverse(A^nn), with zeros for the genotyped.
  void relate_errors(Vectors by_level);

 private:
  struct Roles;
  Imputation(Device& device, const Roles& roles);
  /// Returns inverse(A^aa) times the right-hand side, which is overwritten.
  Vectors solve(Vectors right);
  /// The same, for the ancestors' rows of all the levels.
  Vectors solve_ancestors(Vectors by_level);

  Device& device_;
  ChosenRows genotyped_;
  ChosenRows ancestors_;
  Root others_;  // The whole pedigree, but with no parents for the genotyped or their ancestors.
  // A^aa is the sum of these two: what the ancestors' own rows of B give, and what their genotyped
  // progeny's do.
  Root among_ancestors_;
  SparseRows through_progeny_;
  SparseRows from_genotyped_;  // A^ag.
  SparseRows to_genotyped_;    // A^ga.
  Room pivots_;
  ConjugateGradients solver_;
  Room solution_;
  Room right_;
  Room by_genotyped_;
  Room by_level_;
};

}  // namespace cubreed::iterative
