#pragma once

#include <cstdint>
#include <istream>
#include <stdexcept>
#include <vector>

#include "core/base/portable.h"

// PLINK 2's .pgen, as its specification describes it: github.com/chrchang/plink-ng, pgen_spec.
namespace cubreed {

/// Something is wrong with a .pgen. The message follows the file's name.
struct PgenError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Where one marker's bytes are, and what tracks they hold.
struct PgenRecord {
  Index offset = 0;
  Index length = 0;
  std::uint8_t type = 0;

  /// How the hard calls are compressed, from 0 to 7.
  int compression() const { return type & 7; }
  /// Whether the calls are stored as differences from the last marker's that were not.
  bool needs_base() const { return (type & 6) == 2; }
  bool has_further_alleles() const { return (type & 8) != 0; }
  bool has_phase() const { return (type & 16) != 0; }
  /// Who has a dosage: 0 nobody, 1 those in a list, 2 everyone, 3 those in an array of bits.
  int dosage_form() const { return type >> 5 & 3; }
};

/// Reads the header, which is the start of the .pgen or all of its .pgen.pgi. The file must have
/// these numbers of individuals and markers, and its records must lie within `file_bytes`.
/// Throws PgenError.
std::vector<PgenRecord> read_pgen_index(std::istream& header, Index individuals, Index markers,
                                        Index file_bytes);

}  // namespace cubreed
