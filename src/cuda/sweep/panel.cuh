#pragma once

#include <cstdint>
#include <vector>

#include "core/bayes/mixed/coupling.h"
#include "core/genotypes/panel.h"
#include "cuda/runtime/executor.cuh"

namespace cubreed::cuda {

constexpr int kBlock = 1024;  // Markers in a block.
static_assert(kMarkerMultiple % kBlock == 0);

/// The genotypes on the device, as a column of 32-bit words for each marker. Dosages are in slot
/// order. In a word of calls, the 2-bit field f of byte b is slot 4 f + b, so that a shift and a
/// mask give a quad: four consecutive slots, a byte each.
struct Codes {
  const std::uint32_t* words;
  unsigned column_bytes;
  int codes_per_allele;

  __device__ const std::uint32_t* column(unsigned marker) const {
    const char* first = reinterpret_cast<const char*>(words) + std::size_t{marker} * column_bytes;
    return reinterpret_cast<const std::uint32_t*>(first);
  }

  __device__ uint4 quad(Calls, Index marker, Index quad) const {
    const unsigned bytes = column(marker)[quad >> 2] >> 2 * (quad & 3);
    return {bytes & 3U, bytes >> 8 & 3U, bytes >> 16 & 3U, bytes >> 24 & 3U};
  }

  __device__ uint4 quad(Dosages, Index marker, Index quad) const {
    const uint2 pairs = reinterpret_cast<const uint2*>(column(marker))[quad];
    return {pairs.x & 0xFFFFU, pairs.x >> 16, pairs.y & 0xFFFFU, pairs.y >> 16};
  }

  /// A quad's codes less `centre`, and zero where the call is missing.
  template <class Coding>
  __device__ float4 centred(Index marker, Index which, float centre) const {
    const auto one = [centre](unsigned code) {
      // Putting the code in the mantissa of 2^23 is faster than converting it.
      const float value = __uint_as_float(0x4B000000U | code) - 8388608.0F;
      return code == Coding::kMissing ? 0.0F : value - centre;
    };
    const uint4 codes = quad(Coding{}, marker, which);
    return {one(codes.x), one(codes.y), one(codes.z), one(codes.w)};
  }
};

/// A list of moves for each chain and block. The scan writes it, and the update reads it.
struct MoveLists {
  PerChain<Move> moves;  // kBlock places for each block.
  PerChain<int> count;   // By block.
};

/// Owns the device's copy of the genotypes, and applies marker effects to it.
class Panel {
 public:
  Panel(Executor& executor, const PanelSource& source, int chains);

  const Codes& codes() const { return codes_; }
  const GenotypeShape& shape() const { return shape_; }
  int blocks() const { return blocks_; }
  const MoveLists& lists() const { return lists_; }

  /// Sets the genetic values of `slots` to X a, where a holds the effects.
  void score(const Effects& effects, Range slots);

  /// Q X for all the slots, with the counts centred on `centre`. The executor owns the memory.
  DenseCounts coupled_counts(const Coupling& coupling, const double* centre);

  /// For each list of moves, sums the squares of the values that it gives to the first `slots`.
  std::vector<double> sums_of_squares(const MoveGroups& groups, Index slots);

 private:
  void pack(const PanelSource& source, std::uint32_t* words);

  Executor& executor_;
  GenotypeShape shape_;  // Padded.
  int blocks_;
  Codes codes_;
  MoveLists lists_;
};

}  // namespace cubreed::cuda
