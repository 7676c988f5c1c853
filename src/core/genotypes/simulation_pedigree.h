#pragma once

#include <cstdint>
#include <vector>

#include "core/genotypes/simulation.h"

// Drops genes down a pedigree in two passes. While parents are being selected, only the QTL are
// followed, a generation at a time. Once the pedigree is known, the same meioses are repeated at
// all the markers, for the genotyped and their ancestors alone.
//
// Individuals are numbered from zero, generation by generation. The founders come first, and are
// those to whom the plan gives breeds.
namespace cubreed {

struct QtlEffects {
  std::vector<int> markers;    // In ascending order.
  std::vector<double> effect;  // Traits x QTL, column-major.
  Index traits = 0;
};

struct Generation {
  Index first = 0;  // The number of its first individual, which is zero for the founders.
  Index size = 0;
  // Each individual's sire and then its dam, as places in the generation before. Founders have
  // none.
  std::vector<int> parents;
  const std::uint64_t* haplotypes_before = nullptr;  // What breed_generation() wrote for that one.
};

/// The words that hold an individual's two haplotypes at so many loci.
Index diplotype_words(Index loci);

/// Writes each individual's haplotypes at the QTL to `haplotypes`, and its allele counts times the
/// effects to `values`: individuals x traits, column-major. The caller owns both.
void breed_generation(const SimulationPlan& plan, const QtlEffects& qtl,
                      const Generation& generation, Team& team, std::uint64_t* haplotypes,
                      double* values);

struct SimulatedPedigree {
  // The numbers of the sire and then the dam of each individual after the founders. Both must be
  // lower than its own.
  std::vector<int> parents;
  std::vector<int> genotyped;
};

/// Writes the hard calls of the genotyped to `packed`, which the caller owns and need not clear.
void drop_markers(const SimulationPlan& plan, const SimulatedPedigree& pedigree, Team& team,
                  std::uint8_t* packed);

}  // namespace cubreed
