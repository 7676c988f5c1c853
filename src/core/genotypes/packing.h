#pragma once

#include <cstdint>
#include <vector>

#include "core/base/team.h"
#include "core/genotypes/genotype_view.h"

// Converts genotypes between plain matrices and packed storage. Matrices are column-major, with
// individuals in rows. `missing` is the caller's value for a missing call, and NaN also counts as
// missing. The caller owns every output, and must fill a packed output with zeros beforehand.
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
  std::vector<int> turned;   // For each selected marker, whether to count the other allele.
  int ploidy = 2;
};

void subset_genotypes(const GenotypeView& genotypes, const Selection& selection, Team& team,
                      std::uint8_t* packed);

/// Stacks the individuals of `sources`, which have the same markers, one set after another. `shape`
/// must have dosages if any source does.
void stack_genotypes(const std::vector<GenotypeView>& sources, const GenotypeShape& shape,
                     Team& team, std::uint8_t* packed);

/// Two calls of one individual at one marker, each rounded to a whole count.
struct Disagreement {
  int individual;
  int marker;
  int first;
  int second;
};

/// Merges rows of the genotypes: row i goes to `individual[i]` of `shape`, each of which must have
/// a row. Each takes the first call that it has. That is
/// made missing, and listed, if a later call differs by half an allele or more.
std::vector<Disagreement> merge_rows(const GenotypeView& genotypes,
                                     const std::vector<int>& individual, const GenotypeShape& shape,
                                     Team& team, std::uint8_t* packed);

/// Writes the dominance coding of `calls`: 1 for a heterozygote and 0 for a homozygote. A missing
/// call stays missing.
void mark_heterozygotes(const GenotypeView& calls, Team& team, std::uint8_t* packed);

}  // namespace cubreed
