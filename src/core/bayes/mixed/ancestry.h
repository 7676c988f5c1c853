#pragma once

#include <vector>

#include "core/fixed/sparse_columns.h"

// The pedigree of a term's levels, and the regression E of them all on the genotyped:
//   x_n = -inverse(A^nn) A^ng x_g,
// in blocks of the inverse of A (Fernando, Dekkers and Garrick 2014). Only the ancestors of the
// genotyped need a solve. Anyone else gets the mean of its parents.
namespace cubreed {

/// Levels come by generation, and parents are in earlier ones. Independent levels are one
/// generation of founders.
struct LevelPedigree {
  std::vector<int> sire;  // Or -1.
  std::vector<int> dam;
  std::vector<double> variance;  // Of Mendelian sampling.
  std::vector<int> generation;   // The first level of each, and then the number of levels.

  Index levels() const { return static_cast<Index>(sire.size()); }

  /// For each level, twice each of its offspring, plus one where it is the dam.
  fixed::Compressed offspring() const;

  template <class Input>
  static LevelPedigree read(const Input& from, Index levels) {
    if (from.is_null()) return {};
    LevelPedigree pedigree{from["sire"].sized(levels).integers(-1, levels - 1),
                           from["dam"].sized(levels).integers(-1, levels - 1),
                           from["variance"].sized(levels).positive(),
                           from["generation"].filled().integers(0, levels)};
    from.require(pedigree.is_in_order(), "has a parent that is not of an earlier generation");
    return pedigree;
  }

 private:
  bool is_in_order() const;
};

/// From level_imputation() in R/bayes_mixed_relations.R.
struct ImputationSpec {
  std::vector<int> genotyped;   // The level in each slot of the panel.
  std::vector<int> ancestors;   // Theirs that have no genotypes.
  fixed::SparseColumns factor;  // Of A^nn among those. Its columns X are the identity.

  template <class Input>
  static ImputationSpec read(const Input& from, Index levels) {
    if (from.is_null()) return {};
    const Index count = from["ancestors"].size();
    ImputationSpec spec{from["genotyped"].filled().indices(levels),
                        from["ancestors"].indices(levels),
                        fixed::SparseColumns::read(from["factor"], count)};
    from.require(spec.factor.columns() == count, "has no factor of its ancestors");
    return spec;
  }
};

/// Products with E and with its transpose, as stages of sparse sums on one working vector, which
/// begins with the levels. `spread` starts from the genotyped's cells, and `collect` leaves its
/// result in them.
struct ImputationPlan {
  fixed::Compressed sums;     // A column for each sum, with a row for each cell of the vector.
  std::vector<int> target;    // The cell that each sum is written to.
  std::vector<int> stage{0};  // Each stage's first sum, and then the number of sums.
  // The stages of each product, in turn.
  std::vector<int> spread;   // By E.
  std::vector<int> collect;  // By its transpose.

  ImputationPlan(const LevelPedigree& pedigree, const ImputationSpec& spec);

  /// On the host.
  void run(const std::vector<int>& stages, std::vector<double>& work) const;
};

}  // namespace cubreed
