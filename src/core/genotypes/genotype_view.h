#pragma once

#include <cstdint>

#include "core/base/portable.h"

namespace cubreed {

/// Hard calls take 2 bits each, starting from a byte's low bits. The code is the number of copies
/// of the marker's counted allele.
struct Calls {
  static constexpr unsigned kMissing = 3;
  static constexpr Index bytes(Index individuals) { return ceil_div(individuals, 4); }

  CUBREED_SHARED static unsigned get(const std::uint8_t* column, Index individual) {
    return column[individual >> 2] >> (2 * (individual & 3)) & 3U;
  }
  /// The individual's two bits must be zero beforehand, unless the code is kMissing.
  static void set(std::uint8_t* column, Index individual, unsigned code) {
    column[individual >> 2] |= code << (2 * (individual & 3));
  }
};

/// Dosages take 16 bits each, low byte first. The code is the allele count times
/// `codes_per_allele`.
struct Dosages {
  static constexpr unsigned kMissing = 0xFFFF;
  static constexpr Index bytes(Index individuals) { return 2 * individuals; }

  CUBREED_SHARED static unsigned get(const std::uint8_t* column, Index individual) {
    return column[2 * individual] | static_cast<unsigned>(column[2 * individual + 1]) << 8;
  }
  static void set(std::uint8_t* column, Index individual, unsigned code) {
    column[2 * individual] = code & 0xFFU;
    column[2 * individual + 1] = code >> 8;
  }
};

struct GenotypeShape {
  Index individuals = 0;
  Index markers = 0;
  int codes_per_allele = 1;  // 1 means hard calls.

  CUBREED_SHARED bool has_dosages() const { return codes_per_allele != 1; }
  Index column_bytes() const {
    return has_dosages() ? Dosages::bytes(individuals) : Calls::bytes(individuals);
  }
};

/// A view of packed genotypes, which does not own them. Each marker has a column of whole bytes, in
/// which any bits after the last individual are zero.
struct GenotypeView : GenotypeShape {
  const std::uint8_t* data = nullptr;

  bool is(const GenotypeView& other) const {
    return data == other.data && individuals == other.individuals;
  }

  const std::uint8_t* column(Index marker) const { return data + marker * column_bytes(); }
};

/// Calls `job` with a Calls or a Dosages, whichever `shape` uses.
template <class Job>
auto with_coding(const GenotypeShape& shape, const Job& job) {
  return shape.has_dosages() ? job(Dosages{}) : job(Calls{});
}

}  // namespace cubreed
