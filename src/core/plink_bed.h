#pragma once

#include <cstdint>
#include <string>

#include "core/genotype_view.h"
#include "core/team.h"

namespace cubreed {

/// Four individuals share a byte, so a .fam that is a line or two off can still fit the size of its
/// .bed. The last byte of each marker gives that away.
struct BedEdge {
  bool calls_in_padding = false;  // The bits past the last individual differ between markers.
  bool last_is_padding = false;   // The last individual's bits are zero at every marker.
};

/// Reads a marker-major .bed of the given shape into `packed` (caller-owned), as counts of the
/// first allele. The caller has checked the three header bytes. Throws FileError.
BedEdge read_bed(const std::string& path, const GenotypeShape& shape, Team& team,
                 std::uint8_t* packed);

}  // namespace cubreed
