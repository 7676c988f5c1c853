#pragma once

#include <algorithm>
#include <vector>

#include "core/fixed/sparse_columns.h"
#include "core/model/model.h"
#include "core/model/variance_prior.h"

// The terms that both the sampler and REML fit. R makes them in R/model_term_*.R.
namespace cubreed {

struct ResidualTerm : Term {
  static constexpr const char* kKind = "residual";

  VariancePrior prior;

  template <class Input>
  void read(const Input& from, const Model& /*model*/) {
    prior = VariancePrior::read(from["prior"]);
  }
};

/// A level for each record.
struct Factor {
  std::vector<int> level;  // By record, from zero.
  int levels = 0;

  /// A factor that is absent has no levels.
  template <class Input>
  static Factor read(const Input& from, Index records) {
    if (from.is_null()) return {};
    const int levels = from["levels"].integer(1, records);
    return {from["level"].sized(records).indices(levels), levels};
  }
};

/// The fixed effects, as basis * coefficients + the levels of the absorbed factor + the sparse
/// columns of any other large terms. That factor is the intercept, or a factor of many levels in
/// its place. The columns of the basis are orthonormal under the weights, and orthogonal to the
/// others.
struct FixedTerm : Term {
  static constexpr const char* kKind = "fixed";

  int coefficients = 0;
  std::vector<double> basis;  // Records by coefficients, column-major.
  Factor absorbed;
  fixed::SparseColumns sparse;  // If there are any, the absorbed levels are the first.
  /// Turns the coefficients into the user's fixed effects: a row for each column of the basis, then
  /// one for each absorbed level and each further sparse column, which is added to its effect.
  /// Row-major.
  std::vector<double> to_effects;

  Index effects() const { return coefficients + std::max(absorbed.levels, sparse.columns()); }

  template <class Input>
  void read(const Input& from, const Model& model) {
    from["basis"].require(from["basis"].rows() == model.records(), "has no row for each record");
    coefficients = static_cast<int>(from["basis"].columns());
    basis = from["basis"].finite();
    absorbed = Factor::read(from["absorbed"], model.records());
    sparse = fixed::SparseColumns::read(from["sparse"], model.records());
    from["sparse"].require(sparse.columns() == 0 || sparse.columns() >= absorbed.levels,
                           "lacks the absorbed levels");
    to_effects = from["to_effects"].sized(effects() * coefficients).numbers();
  }
};

/// Independent normal effects of a factor's levels, with one variance.
struct RandomTerm : Term {
  static constexpr const char* kKind = "random";

  Factor factor;
  VariancePrior prior;

  template <class Input>
  void read(const Input& from, const Model& model) {
    factor = Factor::read(from["factor"].filled(), model.records());
    prior = VariancePrior::read(from["prior"]);
  }
};

}  // namespace cubreed
