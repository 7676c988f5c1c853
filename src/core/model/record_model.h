#pragma once

#include <vector>

namespace cubreed {

/// A term with one level for each record.
struct FactorTerm {
  std::vector<int> level;  // By record, from zero. Every level has a record.
  int levels = 0;
};

/// The records of one trait, and all that explains them apart from genes:
///   response = basis * coefficients + the terms' levels + genetic value + e.
/// The columns of `basis` are orthonormal under the weights, and orthogonal to the flat term.
struct RecordModel {
  std::vector<double> response;
  std::vector<double> weight;
  int coefficients = 0;
  std::vector<double> basis;  // Records by coefficients, column-major.
  /// If true, the first term is fixed: the intercept, or a factor in its place. The rest are
  /// random.
  bool has_flat_term = false;
  std::vector<FactorTerm> terms;

  int flat_terms() const { return has_flat_term ? 1 : 0; }
  int flat_levels() const { return has_flat_term ? terms[0].levels : 0; }
  int random_terms() const { return static_cast<int>(terms.size()) - flat_terms(); }
  const FactorTerm& random_term(int which) const { return terms[flat_terms() + which]; }
};

}  // namespace cubreed
