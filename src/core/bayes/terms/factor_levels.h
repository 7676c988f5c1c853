#pragma once

#include <string>

#include "core/bayes/terms/term.h"
#include "core/model/terms.h"

// The effects of a factor's levels, fixed or random. Levels share no record, so they are
// independent given all else. With W the summed weight of a level's records, r the weighted sum of
// their residuals, and lhs = W + residual variance / the levels' variance,
//   level ~ N((r + W level) / lhs, residual variance / lhs).
namespace cubreed {

struct FactorLevels : SampledTerm {
  int levels = 0;
  int variance = -1;  // The position of the levels' variance, or -1 if they are fixed.
  Index first_level;  // Its number among the levels of all terms, which addresses random numbers.
  RecordGroups by_level;
  double* level;
};

/// Uploads a factor whose levels the term has declared in the array "level".
template <class Memory>
auto upload_levels(const std::string& term, const Factor& factor, int variance, Memory& memory) {
  const Index first = memory.positions().in_array(term, "level").first;
  const RecordGroups by_level = memory.group_records(factor.level, factor.levels);
  const auto level = memory.saved(term, "level");
  if (factor.levels > 0) memory.add_to_records(level, memory.constant(factor.level));
  return [=, levels = factor.levels](int chain) {
    return FactorLevels{{}, levels, variance, first, by_level, level[chain]};
  };
}

struct DrawLevels {
  CUBREED_SHARED static SumShape shape(const Chain& c, const FactorLevels& t) {
    return {t.levels, c.records / larger(t.levels, 1)};
  }

  CUBREED_SHARED static Index length(const Chain& /*c*/, const FactorLevels& t, Index level) {
    return t.by_level.size(level);
  }

  CUBREED_SHARED static double addend(const Chain& c, const FactorLevels& t, Index level, Index i) {
    const int record = t.by_level.record[t.by_level.start[level] + i];
    return c.weight[record] * c.residual_of(record);
  }

  CUBREED_SHARED static void finish(const Chain& c, const FactorLevels& t, Index level,
                                    double total) {
    const double residual = c.residual_variance();
    const double weight = t.by_level.weight[level];
    const double lhs = weight + (t.variance < 0 ? 0 : residual / c.parameter[t.variance]);
    const double z = c.stream(Purpose::kLevel, t.first_level + level).normal();
    t.level[level] = (total + weight * t.level[level]) / lhs + z * sqrt(residual / lhs);
  }
};

}  // namespace cubreed
