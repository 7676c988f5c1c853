#pragma once

#include <vector>

#include "core/genotypes/genotype_view.h"

namespace cubreed {

// A panel is a back end's own copy of the genotypes, arranged to suit its kernels. Its rows are
// called slots, and each holds the genotypes of one individual. The numbers of slots and markers
// are padded to these multiples; padding has a weight and an effect of zero.
constexpr Index kSlotMultiple = 512;
constexpr Index kMarkerMultiple = 1024;

/// The genotypes, and the choice of their rows, from which a back end makes its panel.
struct PanelSource {
  GenotypeView genotypes;
  std::vector<int> rows;  // The individual in each slot.

  Index slots() const { return round_up(static_cast<Index>(rows.size()), kSlotMultiple); }
  Index padded_markers() const { return round_up(genotypes.markers, kMarkerMultiple); }

  /// Converts each marker's mean allele count into its mean code.
  std::vector<double> centres(const std::vector<double>& mean) const {
    std::vector<double> centre(padded_markers());
    for (Index j = 0; j < genotypes.markers; ++j) centre[j] = mean[j] * genotypes.codes_per_allele;
    return centre;
  }

  /// Returns `rows` padded with copies of the first individual, so that the code that packs a panel
  /// need not treat padding specially.
  std::vector<int> padded_rows() const {
    std::vector<int> padded = rows;
    padded.resize(slots(), rows.front());
    return padded;
  }
};

/// An array for each chain, in a back end's memory. If all the chains use the same array, the
/// stride is zero.
template <class T>
struct PerChain {
  T* data = nullptr;
  Index stride = 0;

  CUBREED_SHARED T* operator[](int chain) const { return data + chain * stride; }
};

/// Each chain's marker effects a, and the genetic values X a that they give.
struct Effects {
  int chains = 0;
  PerChain<const double> centre;  // Each marker's mean code.
  PerChain<float> effect;         // Each marker's effect of one copy of the allele.
  PerChain<double> value;         // Each slot's genetic value.
};

/// A change in one marker's effect. Applying it adds `change` * (code - `centre`) to the genetic
/// value of every individual who is called at `marker`.
struct Move {
  int marker;
  float change;  // For each unit of the code, which for dosages is less than an allele.
  float centre;
};

/// Several lists of moves, stored end to end. Markers are numbered from the start of the panel, and
/// are in increasing order within a list.
struct MoveGroups {
  std::vector<Move> moves;
  std::vector<int> start{0};  // Where each list starts, followed by the end of the last.

  int size() const { return static_cast<int>(start.size()) - 1; }
};

/// Residuals are divided by their largest absolute value before they are rounded to integers. This
/// is the least divisor, for when they are all zero.
constexpr float kLeastPeak = 1e-20F;

/// Returns x'e, where x is a marker's centred calls and e the residuals, from three sums of e:
/// weighted by the raw code, over the missing calls, and over all slots. A missing call has the raw
/// code 3, and must add nothing because it is replaced by the mean.
CUBREED_SHARED inline double centred_product(double by_code, double missing, double all,
                                             double centre) {
  return by_code - Calls::kMissing * missing - centre * (all - missing);
}

/// Allocates Effects that are all zero.
template <class Executor>
Effects allocate_effects(Executor& executor, const PanelSource& source,
                         PerChain<const double> centre, int chains) {
  return {chains, centre, executor.template allocate<float>(chains, source.padded_markers()),
          executor.template allocate<double>(chains, source.slots())};
}

}  // namespace cubreed
