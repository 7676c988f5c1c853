#pragma once

#include "core/bayes/terms/term.h"
#include "core/fixed/joint_draw.h"
#include "core/model/terms.h"

// The fixed effects of sparse columns, which start with the absorbed factor's levels. They are
// drawn all at once, so their chain mixes as well however the factors are nested or connected.
// core/fixed/joint_draw.h has the method.
namespace cubreed {

/// The columns of a fixed::Compressed in a back end's memory.
struct SparseSums {
  const int* start;
  const int* index;
  const double* multiple;

  template <class Memory>
  static SparseSums upload(const fixed::Compressed& sums, Memory& memory) {
    return {memory.constant(sums.start), memory.constant(sums.row), memory.constant(sums.value)};
  }

  CUBREED_SHARED int length(Index sum) const { return start[sum + 1] - start[sum]; }
  CUBREED_SHARED double addend(Index sum, Index i, const double* vector) const {
    return multiple[start[sum] + i] * vector[index[start[sum] + i]];
  }
};

struct SparseEffects {
  struct Stage {
    int first_sum;
    int sums;
    int typical_length;
  };

  int columns = 0;
  int stages = 0;
  /// The host reads these too, to size its steps, so they are not behind a pointer.
  Stage stage[fixed::JointDraw::kMostStages];
  SparseSums sums;
  const int* target;
  SparseSums by_record;  // The cells of the columns after the absorbed levels.
  double* coefficient;   // Of those columns.
  double* work;          // It starts with each record's weighted residual.
  double* noise;
  double* change;

  /// `work` has room for the records even if there are no columns.
  template <class Memory>
  static auto upload(const FixedTerm& spec, Index records, Memory& memory) {
    const fixed::JointDraw draw = fixed::plan_joint_draw(spec.sparse);
    SparseEffects common{};
    PerChain<double> coefficient{};
    common.columns = spec.sparse.columns();
    common.stages = static_cast<int>(draw.stage.size()) - 1;
    for (int k = 0; k < common.stages; ++k) {
      const int sums = draw.stage[k + 1] - draw.stage[k];
      const int cells = draw.sums.start[draw.stage[k + 1]] - draw.sums.start[draw.stage[k]];
      common.stage[k] = {draw.stage[k], sums, sums > 0 ? cells / sums : 0};
    }
    if (common.columns > 0) {
      common.sums = SparseSums::upload(draw.sums, memory);
      common.target = memory.constant(draw.target);
      common.by_record = SparseSums::upload(spec.sparse.x.transposed(spec.absorbed.levels), memory);
      coefficient = memory.saved(spec.name, "sparse_coefficient");
    }
    const auto work = memory.scratch(larger(records, draw.sums.rows));
    return [=, noise = draw.noise, change = draw.change](int k) {
      SparseEffects own = common;
      own.coefficient = coefficient[k];
      own.work = work[k];
      own.noise = work[k] + noise;
      own.change = work[k] + change;
      return own;
    };
  }

  /// What the columns after the absorbed levels add to a record.
  CUBREED_SHARED double fit_of(Index record) const {
    double fit = 0;
    const int cells = columns > 0 ? by_record.length(record) : 0;
    for (int i = 0; i < cells; ++i) fit += by_record.addend(record, i, coefficient);
    return fit;
  }
};

/// One stage of the draw, for a term that has `sparse` effects.
template <class Kind>
struct RunSparseStage {
  int number;

  CUBREED_SHARED SumShape shape(const Chain& /*c*/, const Kind& t) const {
    if (number >= t.sparse.stages) return {0, 0};
    return {t.sparse.stage[number].sums, t.sparse.stage[number].typical_length};
  }
  CUBREED_SHARED Index sum_of(const Kind& t, Index k) const {
    return t.sparse.stage[number].first_sum + k;
  }
  CUBREED_SHARED Index length(const Chain& /*c*/, const Kind& t, Index k) const {
    return t.sparse.sums.length(sum_of(t, k));
  }
  CUBREED_SHARED double addend(const Chain& /*c*/, const Kind& t, Index k, Index i) const {
    return t.sparse.sums.addend(sum_of(t, k), i, t.sparse.work);
  }
  CUBREED_SHARED void finish(const Chain& /*c*/, const Kind& t, Index k, double total) const {
    t.sparse.work[t.sparse.target[sum_of(t, k)]] = total;
  }
};

}  // namespace cubreed
