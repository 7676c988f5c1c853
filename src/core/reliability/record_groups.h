#pragma once

#include <vector>

#include "core/reliability/model_graph.h"

// Relatives often have their records in the same group, such as a cage or a trial, whose effect
// then takes up much of what they share. Clusters see that in a pedigree. Without one, the markers'
// equations must absorb the groups.
namespace cubreed::reliability {

struct RecordGroups {
  /// With more groups than this there are so many records that no one group matters, and none is
  /// absorbed.
  static constexpr Index kMost = 16384;

  std::vector<int> group;  // Of each row of the genotypes, or -1. It is empty if there are none.
  /// For each group, the share of its records' information on their mean that its effect takes.
  std::vector<double> absorbed;

  Index size() const { return static_cast<Index>(absorbed.size()); }
};

/// Groups the genotyped by their records, in whichever term absorbs the most. `errors` has
/// those of each independent term's v when the genotyped are known.
RecordGroups find_record_groups(const Problem& problem, const ModelGraph& layout,
                                const std::vector<Squares>& errors);

}  // namespace cubreed::reliability
