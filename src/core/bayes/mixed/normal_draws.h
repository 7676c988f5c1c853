#pragma once

#include "core/bayes/mixed/random_state.h"

// Draws a term's normal parts, in one direction t among its columns at a time: the effects of level
// i change by t v_i. Given all else, each level has some information q_i and a gradient g_i from
// its records, and its place x_i along t has the prior N(0, relation / precision). All the v_i are
// drawn at once.
//
// Directions alternate between the columns themselves, which suits levels with many records, and
// those in which the prior is independent, which suits levels with few.
namespace cubreed {

/// One part's draw in one direction.
struct DirectedDraw {
  int part;
  int k;

  CUBREED_SHARED const double* direction(const RandomState& t) const {
    return t.normal.direction + Index{k} * t.columns;
  }
  CUBREED_SHARED double prior_precision(const RandomState& t) const {
    return t.normal.prior_precision[k] / t.parts[part].share;
  }
  CUBREED_SHARED double place(const RandomState& t, Index i) const {
    double total = 0;
    for (int l = 0; l < t.columns; ++l) {
      total += t.normal.dual[k * t.columns + l] * t.parts[part].coordinate[l * t.coordinates + i];
    }
    return total;
  }
  CUBREED_SHARED RandomStream stream(const RandomState& t, Purpose purpose, Index i) const {
    return t.stream(purpose, (Index{k} * t.part_count + part) * t.levels + i);
  }
  /// Adds t times `change` at place i of an array that has `stride` in each column.
  CUBREED_SHARED void move(const RandomState& t, double* array, Index stride, Index i,
                           double change) const {
    for (int l = 0; l < t.columns; ++l) array[l * stride + i] += direction(t)[l] * change;
  }
};

/// A direction has the columns of one role alone, so that an observation has one level in it. It is
/// a column of the root of their covariances, given the other roles.
CUBREED_SHARED inline void choose_directions(const RandomState& t) {
  const int size = t.columns;
  double root[kMostCells];
  for (int i = 0, cell = 0; i < size; ++i) {
    for (int j = 0; j <= i; ++j, ++cell) {
      const bool is_kept = i == j || (t.role[i] == t.role[j] && *t.random.iteration % 2 == 1);
      root[cell] = is_kept ? t.precision[cell] : 0;
    }
  }
  invert(root, size);
  factorise(root, size);
  for (int k = 0; k < size; ++k) {
    double* own = t.normal.direction + Index{k} * size;
    double* dual = t.normal.dual + Index{k} * size;
    for (int l = 0; l < size; ++l) own[l] = l < k ? 0 : root[cell_of(l, k)] / root[cell_of(k, k)];
    double precision = 0;
    for (int l = 0; l < size; ++l) {
      dual[l] = symmetric_product(t.precision, size, l, own);
      precision += dual[l] * own[l];
    }
    for (int l = 0; l < size; ++l) dual[l] /= precision;
    t.normal.prior_precision[k] = precision;
  }
}

struct FindSlopes : DirectedDraw, RandomState::OverObservations {
  CUBREED_SHARED void operator()(const Chain&, const RandomState& t, Index i) const {
    const Design& design = t.design;
    double slope = 0;
    for (int cell = design.start[i]; cell < design.start[i + 1]; ++cell) {
      slope += design.value[cell] * direction(t)[design.column[cell]];
    }
    t.normal.slope[design.observation[i]] = slope;
  }
};

struct SumInformation {
  static constexpr int kValues = 2;
  Index first;  // The role's first list.

  CUBREED_SHARED static const Lists& lists(const RandomState& t) { return t.normal.observations; }

  CUBREED_SHARED static void add(const Chain&, const RandomState& t, int, Index cell,
                                 double* total) {
    const int at = lists(t).member[cell];
    if (t.normal.slope[at] == 0) return;
    const double weighted = t.normal.slope[at] * t.seen.weighted(at, t.normal.slope);
    total[0] += weighted;
    total[1] += t.normal.slope[at] * t.seen.score(at);
  }

  CUBREED_SHARED void finish(const Chain&, const RandomState& t, int, Index list,
                             const double* total) const {
    t.normal.information[list - first] = fmax(total[0], 0.0);
    t.normal.gradient[list - first] = total[1];
  }
};

/// Integrates each level out, from the last generation to the first. That leaves a precision w on
/// the mean of its parents' changes, which links the two. A made-up observation of their present
/// difference, with the precision w / 4, cancels the link, and leaves w / 2 on each. It costs
/// nothing where both parents move together, as whole families and generations do.
struct AbsorbIntoParents : DirectedDraw {
  static constexpr int kValues = 2;

  CUBREED_SHARED static const Lists& lists(const RandomState& t) { return t.pedigree.offspring; }

  CUBREED_SHARED static void add(const Chain&, const RandomState& t, int, Index cell,
                                 double* total) {
    const int link = lists(t).member[cell];
    total[0] += t.pedigree.passed_information[link / 2];
    total[1] += t.pedigree.passed_gradient[link];
  }

  /// It leaves the level's change as `change`, plus `information` times its parents' mean change.
  CUBREED_SHARED void finish(const Chain&, const RandomState& t, int, Index i,
                             const double* total) const {
    const int parents[2] = {t.pedigree.sire[i], t.pedigree.dam[i]};
    double mendelian = place(t, i);
    int movable = 0;
    for (const int parent : parents) {
      if (parent < 0 || is_held(t, parent)) continue;
      mendelian -= place(t, parent) / 2;
      ++movable;
    }
    const double prior = prior_precision(t) * t.pedigree.precision[i];
    const double information = t.normal.information[i] + total[0];
    const double gradient = t.normal.gradient[i] + total[1];
    const double variance = is_held(t, i) ? 0 : 1 / (prior + information);
    const RandomStream::Normals noise = stream(t, Purpose::kLevel, i).two_normals();
    t.normal.change[i] = (gradient - prior * mendelian) * variance + noise.first * sqrt(variance);
    t.normal.information[i] = prior * variance;
    const double link = is_held(t, i) ? prior : prior * information * variance;
    const double pull = (link * mendelian + prior * gradient * variance) / 2;
    const bool has_noise = movable == 2 && !is_planted(Fault::kMateNoise);
    const double apart = has_noise ? noise.second * sqrt(link) / 2 : 0;
    t.pedigree.passed_information[i] = link / (movable == 2 ? 2 : 4);
    t.pedigree.passed_gradient[2 * i] = pull + apart;
    t.pedigree.passed_gradient[2 * i + 1] = pull - apart;
  }

 private:
  CUBREED_SHARED bool is_held(const RandomState& t, Index i) const {
    return t.parts[part].is_held != nullptr && t.parts[part].is_held[i] != 0;
  }
};

struct DrawGeneration : DirectedDraw {
  Range levels;

  CUBREED_SHARED Index count(const Chain&, const RandomState&) const { return levels.size(); }
  CUBREED_SHARED void operator()(const Chain&, const RandomState& t, Index number) const {
    const Index i = levels.first + number;
    const auto of = [&](int parent) { return parent < 0 ? 0 : t.normal.change[parent]; };
    t.normal.change[i] +=
        t.normal.information[i] * (of(t.pedigree.sire[i]) + of(t.pedigree.dam[i])) / 2;
    move(t, t.parts[part].effect, t.levels, i, t.normal.change[i]);
  }
};

// With a dense relation, every level's information is padded up to s W for one number s. The
// coordinates z of the effects F z are then independent.

struct FindPeaks {
  CUBREED_SHARED static Index count(const Chain&, const RandomState&) { return DenseWork::kPieces; }
  CUBREED_SHARED void operator()(const Chain&, const RandomState& t, Index piece) const {
    double peak = 0;
    for (Index i = piece; i < t.levels; i += DenseWork::kPieces) {
      const double weight = t.dense.weight[i % t.dense.rows];
      if (weight > 0) peak = fmax(peak, t.normal.information[i] / weight);
    }
    t.dense.peak[piece] = peak;
  }
};

CUBREED_SHARED inline double highest_peak(const DenseWork& dense) {
  double peak = 0;
  for (int piece = 0; piece < DenseWork::kPieces; ++piece) peak = fmax(peak, dense.peak[piece]);
  return peak;
}

struct PadLevels : DirectedDraw, RandomState::OverLevels {
  CUBREED_SHARED void operator()(const Chain&, const RandomState& t, Index i) const {
    const double padded = highest_peak(t.dense) * t.dense.weight[i % t.dense.rows];
    t.normal.gradient[i] +=
        padding_noise(padded, t.normal.information[i], stream(t, Purpose::kPadding, i));
  }
};

struct DrawCoordinates : DirectedDraw, SumOfFunction {
  CUBREED_SHARED static SumShape shape(const Chain&, const RandomState& t) {
    return {t.coordinates, t.dense.rows};
  }
  CUBREED_SHARED static Index length(const Chain&, const RandomState& t, Index) {
    return t.dense.rows;
  }
  CUBREED_SHARED static auto addends(const Chain&, const RandomState& t, Index j) {
    const DenseWork& dense = t.dense;
    return ProductsOf<float>{dense.by_vector + j % dense.rank * dense.rows,
                             t.normal.gradient + j / dense.rank * dense.rows};
  }
  CUBREED_SHARED void finish(const Chain&, const RandomState& t, Index j, double gradient) const {
    const double prior = prior_precision(t);
    const double lhs = prior + highest_peak(t.dense) * t.dense.eigenvalues[j % t.dense.rank];
    t.dense.change[j] =
        (gradient - prior * place(t, j)) / lhs + stream(t, Purpose::kLevel, j).normal() / sqrt(lhs);
    move(t, t.parts[part].coordinate, t.coordinates, j, t.dense.change[j]);
  }
};

struct SpreadCoordinates : DirectedDraw, SumOfFunction {
  CUBREED_SHARED static SumShape shape(const Chain&, const RandomState& t) {
    return {t.levels, t.dense.rank};
  }
  CUBREED_SHARED static Index length(const Chain&, const RandomState& t, Index) {
    return t.dense.rank;
  }
  CUBREED_SHARED static auto addends(const Chain&, const RandomState& t, Index i) {
    const DenseWork& dense = t.dense;
    return ProductsOf<float>{dense.by_row + i % dense.rows * dense.rank,
                             dense.change + i / dense.rows * dense.rank};
  }
  CUBREED_SHARED void finish(const Chain&, const RandomState& t, Index i, double change) const {
    t.normal.change[i] = change;
    move(t, t.parts[part].effect, t.levels, i, change);
  }
};

struct TakeChanges : DirectedDraw, RandomState::OverObservations {
  CUBREED_SHARED void operator()(const Chain&, const RandomState& t, Index i) const {
    t.design.subtract(i, t.seen.residual, [&](int column, int level) {
      return direction(t)[column] * t.normal.change[level];
    });
  }
};

template <class Runner>
void draw_in_direction(Runner& run, DirectedDraw draw) {
  const RandomState& t = run.term();
  if (draw.part == 0) run.each(FindSlopes{draw, {}});
  sum_lists(run, SumInformation{t.role[draw.k] * t.levels}, t.role[draw.k]);
  if (t.dense.rows > 0) {
    run.each(FindPeaks{});
    run.each(PadLevels{draw, {}});
    run.sum(DrawCoordinates{draw, {}});
    run.sum(SpreadCoordinates{draw, {}});
  } else {
    const Lists& offspring = t.pedigree.offspring;
    for (int g = offspring.stage_count - 1; g >= 0; --g) sum_lists(run, AbsorbIntoParents{draw}, g);
    for (int g = 0; g < offspring.stage_count; ++g) {
      run.each(DrawGeneration{draw, offspring.stages[g].lists});
    }
  }
  run.each(TakeChanges{draw, {}});
}

}  // namespace cubreed
