#pragma once

#include <optional>
#include <vector>

#include "core/base/portable.h"
#include "core/genotypes/genotype_view.h"

// The linear mixed model of N observations, each of which is one trait of one record:
//   y = X b + the sum over terms of Z u,   Var(u) = S (x) K,   V = the sum of Z (S (x) K) Z'.
// A term has an effect for each of its columns, such as traits or environments, at each of its
// levels, such as individuals. S is the covariance among the columns, K the relation among the
// levels, and (x) the Kronecker product. The residual is the last term: its levels are the records.
namespace cubreed::reml {

/// The cells of a sparse matrix, in no order. Cells in the same place add up.
struct SparseCells {
  std::vector<int> row;
  std::vector<int> column;
  std::vector<double> value;

  Index size() const { return static_cast<Index>(value.size()); }
  void add(int at_row, int at_column, double cell) {
    row.push_back(at_row);
    column.push_back(at_column);
    value.push_back(cell);
  }
};

/// The cells of Z, sorted by observation. An observation has a few, or none.
struct Design {
  Index columns = 0;
  Index levels = 0;
  std::vector<int> observation;
  std::vector<int> column;
  std::vector<int> level;
  std::vector<double> value;

  Index cells() const { return static_cast<Index>(value.size()); }
  Index effects() const { return columns * levels; }
  /// The place in u of the effect that a cell multiplies.
  Index effect(Index cell) const { return column[cell] * levels + level[cell]; }
};

enum class Relation {
  kIdentity,
  kDense,    // K is given whole, and may be singular.
  kRoot,     // K^-1 = B'B for a sparse lower triangle B, as with a pedigree or an autoregression.
  kMarkers,  // K is from the model's Markers, and in single-step from a root too.
};

/// A genomic relation that is never formed: G = M diag(share) M', for the centred counts M. In
/// single-step the genotyped have (1 - polygenic) G + polygenic A, where A^-1 = B'B, and the other
/// levels follow from them by the pedigree.
struct Markers {
  GenotypeView genotypes;
  std::vector<int> level;     // Of each row of the genotypes.
  std::vector<double> mean;   // Each marker's mean count.
  std::vector<double> share;  // The variance of each marker's effect.
  double polygenic = 0;
};

struct RandomEffects {
  Design design;
  /// A number for each column. Columns in different blocks never covary.
  std::vector<int> block;
  Relation relation = Relation::kIdentity;
  int matrix = -1;   // Which of the dense matrices K is. Terms may share one.
  SparseCells root;  // B. No two of its cells are in the same place.
  /// If the root's first levels are metafounders, the share of each in the pedigree.
  std::vector<double> metafounders;
};

struct Model {
  Index observations = 0;
  Design fixed;  // X, as one column whose levels are the fixed effects. It has full rank.
  /// In the last, each observation has exactly one cell, whose value is its weight to the power
  /// -1/2. A record's observations are adjacent, and are in different columns of one block.
  std::vector<RandomEffects> terms;
  std::optional<Markers> markers;

  int residual() const { return static_cast<int>(terms.size()) - 1; }
};

}  // namespace cubreed::reml
