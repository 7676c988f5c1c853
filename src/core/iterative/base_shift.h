#pragma once

#include <vector>

#include "core/iterative/sparse_rows.h"

namespace cubreed::iterative {

/// Metafounders give all the levels of a term a common effect, which is as large as their own and
/// which the records cannot tell from the fixed effects. Conjugate gradients would stall on it. So
/// the unknowns of the fixed effects are b + F r, where r has each column's effect in the
/// pedigree's base, and X F is that column of Z summed over the levels. The records then depend on
/// the term's unknowns only through u - r. Any F gives the same solution.
class BaseShift {
 public:
  /// `shares` weight the metafounders, whose rows of the effects start at `first`. `coefficients`
  /// is F, with a column for each of the term's.
  BaseShift(Device& device, const std::vector<double>& shares, Index first, Vectors coefficients);

  /// Turns the fixed effects' unknowns, which are the first rows of `effects`, into b.
  void to_effects(Vectors effects);
  /// Multiplies by the transpose of that.
  void to_unknowns(Vectors effects);

 private:
  BaseShift(Device& device, Index first, const Rows& shares, const Rows& coefficients);

  Device& device_;
  Index columns_;
  Range fixed_;
  Range metafounders_;
  SparseRows metafounders_to_base_;
  SparseRows base_to_metafounders_;
  SparseRows base_to_fixed_;
  SparseRows fixed_to_base_;
  Room base_;
};

}  // namespace cubreed::iterative
