#pragma once

#include <vector>

#include "core/genotypes/genotype_view.h"

namespace cubreed {

// A back end keeps its own copy of the genotypes, a panel, laid out for its kernels. A panel's rows
// are slots. Slots and markers are padded to these multiples; the padding has no weight or effect.
constexpr Index kSlotMultiple = 512;
constexpr Index kMarkerMultiple = 1024;

/// What a back end makes its panel from.
struct PanelSource {
  GenotypeView genotypes;
  std::vector<int> rows;  // The individual in each slot.

  Index slots() const { return round_up(static_cast<Index>(rows.size()), kSlotMultiple); }
  Index padded_markers() const { return round_up(genotypes.markers, kMarkerMultiple); }

  /// Each marker's mean code, from its mean count.
  std::vector<double> centres(const std::vector<double>& mean) const {
    std::vector<double> centre(padded_markers());
    for (Index j = 0; j < genotypes.markers; ++j) centre[j] = mean[j] * genotypes.codes_per_allele;
    return centre;
  }

  /// Padding repeats the first individual, so that packing needs no test for it.
  std::vector<int> padded_rows() const {
    std::vector<int> padded = rows;
    padded.resize(slots(), rows.front());
    return padded;
  }
};

/// An array for each chain, in a back end's memory. Chains that share one have a stride of zero.
template <class T>
struct PerChain {
  T* data = nullptr;
  Index stride = 0;

  CUBREED_SHARED T* operator[](int chain) const { return data + chain * stride; }
};

/// Marker effects, and the genetic values X a that they give.
struct Effects {
  int chains = 0;
  PerChain<const double> centre;  // By marker: the mean code.
  PerChain<float> effect;         // By marker, for a copy of the allele.
  PerChain<double> value;         // By slot.
};

/// Adds `step` * (code - `centre`) to the genetic value of everyone called at `marker`.
struct Move {
  int marker;
  float step;
  float centre;
};

/// Lists of moves, end to end. Markers count from the panel's first, and rise within a list.
struct MoveGroups {
  std::vector<Move> moves;
  std::vector<int> start{0};  // By list, and one past the last.

  int size() const { return static_cast<int>(start.size()) - 1; }
};

/// Residuals are scaled by their largest size, or by this where all are zero.
constexpr float kLeastPeak = 1e-20F;

/// The product of centred calls with residuals, from three sums of those residuals: times the raw
/// code, over the missing calls (whose code is 3, and which take the mean), and over all slots.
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
