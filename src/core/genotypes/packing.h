#pragma once

#include <cstdint>
#include <vector>

#include "core/base/team.h"
#include "core/genotypes/genotype_view.h"

// Moves genotypes between plain matrices and packed storage. Matrices are column-major, with
// individuals in rows; `missing` is the caller's value for a missing call, and NaN is one too.
// Every output is caller-owned, and packed outputs are zero beforehand.
namespace cubreed {

struct CountSurvey {
  Index first_invalid = -1;  // Offset of the first count outside 0 to ploidy, or -1.
  bool whole = true;         // No count has a fraction.
};

template <class Count>
CountSurvey survey_counts(const Count* counts, Index size, Count missing, int ploidy, Team& team);

template <class Count>
void pack_counts(const Count* counts, Count missing, const GenotypeShape& shape, Team& team,
                 std::uint8_t* packed);

template <class Count>
void unpack_counts(const GenotypeView& genotypes, Count missing, Team& team, Count* counts);

struct Selection {
  std::vector<int> individuals;
  std::vector<int> markers;  // -1 gives a marker with no calls.
  std::vector<int> turned;   // By selected marker: whether to count the other allele.
  int ploidy = 2;
};

void subset_genotypes(const GenotypeView& genotypes, const Selection& selection, Team& team,
                      std::uint8_t* packed);

/// Puts the individuals of `parts`, which have the same markers, one after another. `shape` has
/// dosages if any part does.
void stack_genotypes(const std::vector<GenotypeView>& parts, const GenotypeShape& shape, Team& team,
                     std::uint8_t* packed);

/// Writes hard calls that are 1 where `calls` are 1, missing where they are missing, and else 0.
void mark_heterozygotes(const GenotypeView& calls, Team& team, std::uint8_t* packed);

}  // namespace cubreed
