#pragma once

#include <vector>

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

/// The fixed effects, as basis * coefficients + the levels of the absorbed factor. That factor is
/// the intercept, or a factor of many levels in its place, and costs no columns. The columns of the
/// basis are orthonormal under the weights, and orthogonal to it.
struct FixedTerm : Term {
  static constexpr const char* kKind = "fixed";

  int coefficients = 0;
  std::vector<double> basis;  // Records by coefficients, column-major.
  Factor absorbed;
  /// Turns the coefficients into the user's fixed effects: a row for each column of the model
  /// matrix, then one for each absorbed level, which is added to that level. Row-major.
  std::vector<double> to_effects;

  Index effects() const { return coefficients + absorbed.levels; }

  template <class Input>
  void read(const Input& from, const Model& model) {
    from["basis"].require(from["basis"].rows() == model.records(), "has no row for each record");
    coefficients = static_cast<int>(from["basis"].columns());
    basis = from["basis"].finite();
    absorbed = Factor::read(from["absorbed"], model.records());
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
