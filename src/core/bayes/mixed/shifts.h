#pragma once

#include "core/bayes/mixed/random_state.h"

// Moves one column of a term's first normal part along a shift d, and the fixed effects back by
// their least-squares fit to it. The records see only what is left over, so the distance has nearly
// its prior's spread. Without this, an effect that all levels share, or a genetic trend, would be
// held by the intercept or the contemporary groups. A column's shifts take turns.
namespace cubreed {

struct ShiftStep {
  int k;

  CUBREED_SHARED const Shift& shift(const RandomState& t) const {
    const int count = t.shift_start[k + 1] - t.shift_start[k];
    return t.shifts[t.shift_start[k] + *t.random.iteration % count];
  }
};

enum ShiftSum : int { kShiftInformation, kShiftGradient, kShiftPrior, kShiftSums };

struct SumForShift : ShiftStep, RandomState::IntoSums {
  CUBREED_SHARED static SumShape shape(const Chain&, const RandomState& t) {
    return {kShiftSums, larger(t.design.count, t.coordinates)};
  }

  CUBREED_SHARED Index length(const Chain&, const RandomState& t, Index sum) const {
    return sum == kShiftPrior ? t.coordinates : shift(t).observations.size();
  }

  CUBREED_SHARED auto addends(const Chain&, const RandomState& t, Index sum) const {
    return [&t, own = shift(t), column = k, sum](Index i) {
      if (sum == kShiftPrior) {
        double total = 0;
        for (int l = 0; l < t.columns; ++l) {
          total += t.precision[cell_of(column, l)] * t.parts[0].coordinate[l * t.coordinates + i];
        }
        return total * own.dual[i];
      }
      const Index at = own.observations.first + i;
      const double left = own.leftover[i];
      if (left == 0) return 0.0;
      return left * (sum == kShiftGradient ? t.seen.score(at) : left * t.seen.information(at));
    };
  }
};

/// It leaves the distance in the place after the sums.
struct DrawShiftDistance : ShiftStep, RandomState::Once {
  CUBREED_SHARED void operator()(const Chain&, const RandomState& t, Index) const {
    const double share = t.parts[0].share;
    const double lhs =
        t.summed[kShiftInformation] + t.precision[cell_of(k, k)] * shift(t).squares / share;
    const double prior = is_planted(Fault::kShiftPrior) ? 0 : t.summed[kShiftPrior] / share;
    t.summed[kShiftSums] = (t.summed[kShiftGradient] - prior) / lhs +
                           t.stream(Purpose::kShift, k).normal() / sqrt(lhs);
    t.seen.shifted[shift(t).number] += t.summed[kShiftSums];
  }
};

struct MoveAlongShift : ShiftStep {
  CUBREED_SHARED static Index count(const Chain& c, const RandomState& t) {
    return larger(c.records, larger(t.levels, t.coordinates));
  }

  CUBREED_SHARED void operator()(const Chain&, const RandomState& t, Index i) const {
    const Shift& own = shift(t);
    const double distance = t.summed[kShiftSums];
    if (i < t.levels) t.parts[0].effect[k * t.levels + i] += distance * own.direction[i];
    if (i < t.coordinates && t.dense.rows > 0) {
      t.parts[0].coordinate[k * t.coordinates + i] += distance * own.dual[i];
    }
    if (i < own.observations.size()) {
      t.seen.residual[own.observations.first + i] -= distance * own.leftover[i];
    }
  }
};

template <class Runner>
void draw_shift(Runner& run, int k) {
  if (run.term().shift_start[k + 1] == run.term().shift_start[k]) return;
  run.sum(SumForShift{{k}, {}});
  run.each(DrawShiftDistance{{k}, {}});
  run.each(MoveAlongShift{{k}});
}

}  // namespace cubreed
