#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "core/genotypes/genotype_view.h"
#include "core/genotypes/packing.h"

namespace cubreed {

/// Four individuals share a byte, so a .fam that is a line or two off can still fit the size of its
/// .bed. The last byte of each marker gives that away.
struct BedEdge {
  bool calls_in_padding = false;  // The bits past the last individual differ between markers.
  bool last_is_padding = false;   // The last individual's bits are zero at every marker.
};

/// Reads some markers and individuals of a marker-major .bed that has `individuals` in all, as
/// counts of the first allele. It writes all of `packed`, which is caller-owned. The caller has
/// checked the three header bytes. `progress` gets the share that is done. Throws FileError.
BedEdge read_bed(const std::string& path, Index individuals, const Selection& selection,
                 const std::function<void(double)>& progress, std::uint8_t* packed);

/// Writes diploid hard calls, with the counted allele as the first. Throws FileError.
void write_bed(const std::string& path, const GenotypeView& genotypes);

}  // namespace cubreed
