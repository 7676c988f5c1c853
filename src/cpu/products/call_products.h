#pragma once

#include <cstdint>
#include <vector>

#include "core/linalg/product_engine.h"
#include "cpu/runtime/executor.h"

namespace cubreed::cpu {

/// Multiplies hard calls in integers, and adds a sparse correction for the missing ones (see
/// missing_call_term() in core/linalg/product_engine.h).
class CallProducts {
 public:
  /// Allocates room for tiles of up to `items` individuals a side, which are multiplied in chunks
  /// of about `markers` markers.
  CallProducts(Executor& executor, Index items, Index markers);

  /// The memory of `to` must extend to a multiple of kRowBand rows and columns.
  void multiply(const FilledCalls& calls, const Tile& tile, Matrix to);

 private:
  /// The calls of a range of individuals at a range of markers.
  struct Patch {
    const GenotypeView& genotypes;
    Range individuals;
    Range markers;
  };

  template <int kBand, bool kTransposed = false>
  void unpack(const Patch& patch, Index quads, std::uint32_t* bands);
  void multiply_bands(const Tile& tile, int quads, Matrix to);
  void list_missing(const Patch& patch);
  /// Adds the terms of the missing calls that list_missing() last found to their individuals'
  /// products with `others`. If `diagonal` is set, only the upper triangle is needed.
  void correct(const Patch& others, const std::vector<double>& fill, bool others_are_rows,
               bool diagonal, Matrix to);

  Team& team_;
  RelationshipKernels kernels_;
  Index chunk_;
  std::uint32_t* rows_;
  std::uint32_t* columns_;
  PerChain<MissingTerms> terms_;  // Scratch space for each thread.
  /// For each individual, the markers with a missing call, numbered from the patch's first.
  std::vector<std::vector<std::uint16_t>> missing_;
};

}  // namespace cubreed::cpu
