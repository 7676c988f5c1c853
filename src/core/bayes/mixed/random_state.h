#pragma once

#include "core/bayes/mixed/lists.h"
#include "core/bayes/mixed/random_spec.h"

// The state of a random term (random_spec.h) in one chain, which its steps share.
namespace cubreed {

/// The cells of the design, for each of the observations that has any.
struct Design {
  Index count;
  const int* observation;
  const int* start;
  // By cell.
  const int* row;
  const int* column;
  const int* level;
  const double* value;
  const int* by_column;  // The cells of each column in turn.
  int column_start[kMostColumns + 1];

  /// Takes `effect(column, level)` from the residual of the i-th of those observations.
  template <class Effect>
  CUBREED_SHARED void subtract(Index i, double* residual, const Effect& effect) const {
    double total = 0;
    for (int cell = start[i]; cell < start[i + 1]; ++cell) {
      total += value[cell] * effect(column[cell], level[cell]);
    }
    residual[observation[i]] -= total;
  }
};

struct NormalPart {
  double share;
  double count;  // Of the independent normal vectors that it is made from.
  const int* is_held;
  double* effect;
  double* coordinate;  // For a dense relation, the z of its effects F z. Otherwise the effects.
};

/// What the draws of the normal parts need. They move the effects in one *direction* among the
/// columns at a time, so each is the draw of one number for each level.
struct NormalWork {
  // By direction: itself; what gives a level's place along it; and that place's prior precision.
  double* direction;
  double* dual;
  double* prior_precision;
  Lists observations;  // By role and level.
  double* slope;       // By observation: the change in its fit.
  // By level.
  double* information;
  double* gradient;
  double* change;
};

struct PedigreeWork {
  const int* sire;
  const int* dam;
  const double* precision;  // Of Mendelian sampling.
  Lists offspring;          // Its stages are the generations.
  // What each level passes to either parent, and to its sire and its dam.
  double* passed_information;
  double* passed_gradient;
};

struct DenseWork {
  static constexpr int kPieces = 64;

  Index rows;
  Index rank;
  const float* by_vector;  // F.
  const float* by_row;     // Its transpose.
  const double* eigenvalues;
  const double* weight;
  double* peak;    // In each piece of the levels, the most information over the weight.
  double* change;  // Of each coordinate.
};

struct Shift {
  int number;
  Range observations;
  const double* direction;
  const double* dual;
  const double* leftover;
  double squares;  // Of the direction, in the relation's inverse.
};

/// The products with E (single_step.h).
struct ImputationWork {
  Lists sums;
  const int* target;
  const int* spread;  // These stages are on the host.
  const int* collect;
  int spread_count;
  int collect_count;
  Index cells;  // Of each column's working vector.
  double* work;

  Index genotyped;
  const int* level;  // By slot.
  const double* unit;
};

struct MarkerPart : MarkerState {
  bool is_imputed;
  bool takes_correlations;  // Of the residuals, in the sweep.
  bool estimates_pleiotropy;
  /// Whether a column's latent effects on the loci of any other give that column's own values.
  bool has_common_values;
  bool is_recentred;
  double per_variance;
  Index slots;  // From one column of values to the next,
  Index swept;  // and of targets.
  PerChain<const double> slot_weight;
  int trait[kMostColumns];
  int residual_place[kMostColumns];
  int centre_shift[kMostColumns];
  double given_pleiotropy[kMostColumns];
  const double* centre_gap;  // By column and locus: the sweep's centre less the base's.

  Index record_count;  // Those that have cells.
  const int* record;
  const int* cell_start;  // By such a record and its column.
  Lists cells;            // By column and level.
  double* cell_residual;

  double* pleiotropy;
  double* level_value;      // By column and level: E X a, as the sweep centres X.
  double* offset;           // By column: what that centring has taken from every value.
  double* pull;             // By column and level: the sum of its weighted residuals.
  double* weight_in_class;  // By locus: one over its class's ratio, and then that class.
  float* derived_effect;
  const double* derived_value;
  ImputationWork imputation;
};

struct RandomState : SampledTerm {
  ChainRandom random;
  Observations seen;
  int columns;
  int role[kMostColumns];
  Index levels;
  Index coordinates;
  Design design;
  CovariancePrior prior;
  double* covariance;  // V.
  double* precision;   // Its inverse.

  int part_count;
  NormalPart parts[2];
  NormalWork normal;
  PedigreeWork pedigree;
  DenseWork dense;
  const Shift* shifts;  // By column.
  int shift_start[kMostColumns + 1];
  MarkerPart markers;  // If it is_present.

  double* standard;  // Room for the vectors whose products are summed,
  double* summed;    // and for those sums.
  double* total;     // By column and level.
  bool is_first;

  CUBREED_SHARED RandomStream stream(Purpose purpose, Index index) const {
    return random.stream(purpose, index);
  }

  /// The sum of the normal parts.
  CUBREED_SHARED double normal_effect(int k, Index level) const {
    double sum = 0;
    for (int p = 0; p < part_count; ++p) sum += parts[p].effect[k * levels + level];
    return sum;
  }

  /// What the sweep's centring has taken from the markers' part.
  CUBREED_SHARED double marker_offset(int k, Index level) const {
    return markers.offset[k] * (markers.is_imputed ? markers.imputation.unit[level] : 1);
  }

  struct Once {
    CUBREED_SHARED static Index count(const Chain&, const RandomState&) { return 1; }
  };

  struct OverLevels {
    CUBREED_SHARED static Index count(const Chain&, const RandomState& t) { return t.levels; }
  };

  struct OverObservations {
    CUBREED_SHARED static Index count(const Chain&, const RandomState& t) { return t.design.count; }
  };

  /// A sum whose totals go to `summed`.
  struct IntoSums : SumOfFunction {
    CUBREED_SHARED static void finish(const Chain&, const RandomState& t, Index segment,
                                      double found) {
      t.summed[segment] = found;
    }
  };
};

}  // namespace cubreed
