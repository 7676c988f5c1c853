#pragma once

#include <cstdint>
#include <vector>

#include "core/linalg/product_engine.h"
#include "cpu/runtime/executor.h"

namespace cubreed::cpu {

/// The products of hard calls, in integers, with a sparse correction for the missing ones.
class CallProducts {
 public:
  /// For tiles of up to `items` individuals a side, taken about `markers` markers at a time.
  CallProducts(Executor& executor, Index items, Index markers);

  /// `to` has room for whole bands.
  void multiply(const FilledCalls& calls, const Tile& tile, Matrix to);

 private:
  /// Some individuals' calls at some markers.
  struct Patch {
    const GenotypeView& genotypes;
    Range individuals;
    Range markers;
  };

  void unpack(const Patch& patch, int band, std::uint32_t* bands);
  void multiply_bands(const Tile& tile, int quads, Matrix to);
  void list_missing(const Patch& patch);
  /// For the individuals that list_missing() was given, against all of `others`, or only those on
  /// one side of the diagonal.
  void correct(const Patch& others, const std::vector<double>& fill, bool others_are_rows,
               bool diagonal, Matrix to);

  Team& team_;
  RelationshipKernels kernels_;
  Index step_;
  std::uint32_t* rows_;
  std::uint32_t* columns_;
  PerChain<MissingTerms> terms_;  // For each thread.
  std::vector<std::vector<std::uint16_t>>
      missing_;  // By individual: markers, from the patch's first.
};

}  // namespace cubreed::cpu
