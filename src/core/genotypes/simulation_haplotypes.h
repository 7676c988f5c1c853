#pragma once

#include <cstdint>
#include <vector>

#include "core/base/random.h"
#include "core/genotypes/simulation.h"

namespace cubreed {

/// Draws individuals' haplotypes at some of the markers, the loci. A haplotype has a bit for each
/// locus, in whole words, and an individual's haplotype from its sire comes before that from its
/// dam. Crossovers depend only on the seed, the individual and the chromosome, so draws at
/// different sets of loci describe the same genomes.
class HaplotypeSampler {
 public:
  using Word = std::uint64_t;
  static constexpr Index kWordBits = 64;

  /// `loci` must ascend. `ancestors` may be empty if no founder is to be drawn.
  HaplotypeSampler(const SimulationPlan& plan, const AncestralAlleles& ancestors,
                   const std::vector<int>& loci);

  /// The length of one haplotype.
  Index words() const { return words_; }

  /// Writes two mosaics of ancestral haplotypes, of the breeds that the plan gives this founder.
  void draw_founder(Index individual, Word* out) const;

  /// Writes a gamete of each parent, whose two haplotypes are given.
  void draw_offspring(Index individual, const Word* sire, const Word* dam, Word* out) const;

 private:
  /// The loci of one chromosome.
  struct Span {
    int chromosome;
    Index begin;
    Index end;
  };

  /// Fills a span of `out` with segments, which end at `breaks` random points per Morgan. Each is
  /// copied from the haplotype that `next_source()` returns.
  template <class NextSource>
  void splice(const Span& span, double breaks, RandomStream& random, const NextSource& next_source,
              Word* out) const;

  const SimulationPlan& plan_;
  RandomKey key_;
  Index words_;
  std::vector<double> position_;  // Of each locus, in Morgans along its chromosome.
  std::vector<Span> spans_;
  std::vector<Word> ancestors_;  // Haplotypes, by breed and then by ancestor.
};

}  // namespace cubreed
