#pragma once

#include <functional>

#include "core/genotypes/packing.h"
#include "formats/pgen_index.h"

namespace cubreed {

/// Packed storage that the caller owns, for the individuals and markers that are selected.
struct PgenOutput {
  std::uint8_t* codes = nullptr;
  bool as_dosages = false;  // A call with no dosage then stands for its own.
  /// If it is not null, it gets the first haplotype's count of each hard call, packed as hard calls
  /// are. That is missing for a heterozygote with no phase.
  std::uint8_t* phase = nullptr;
};

/// Writes all of `output` with counts of the alternative allele. The selection is in rising order,
/// and has only markers with two alleles. `progress` gets the share that is done. Throws PgenError.
void read_pgen(std::istream& file, const std::vector<PgenRecord>& records, Index individuals,
               const Selection& selection, const std::function<void(double)>& progress,
               const PgenOutput& output);

}  // namespace cubreed
