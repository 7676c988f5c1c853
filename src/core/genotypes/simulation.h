#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

#include "core/base/random.h"
#include "core/base/team.h"

namespace cubreed {

constexpr int kAncestors = 32;        // The ancestral haplotypes of each breed.
constexpr double kMosaicBreaks = 10;  // Per Morgan, in all the generations since those ancestors.

struct SimulationPlan {
  std::vector<int> breed;  // Each haplotype's breed, from zero. An individual's two are adjacent.
  double fst = 0;
  std::vector<int> chromosome;   // Of each marker; markers are in map order.
  std::vector<double> position;  // Of each marker, in Morgans.
  Index qtl = 0;
  double dominance_mean = 0;  // The mean of the degree of dominance, d / |a|.
  double dominance_sd = 0;
  double missing_rate = 0;
  std::int32_t seed = 0;
};

struct Simulation {
  std::vector<double> effect;     // Of each marker: standard normal at QTL, else zero.
  std::vector<double> dominance;  // Of each marker.
  // Each individual's values, from its calls before any are made missing. The breeding value uses
  // the substitution effects at the population's expected allele frequencies.
  std::vector<double> genetic_value;
  std::vector<double> breeding_value;
  std::vector<double> environment;  // Of each individual: standard normal.
  std::vector<int> is_male;
};

/// Has a word for each breed and marker, in which bit a is the allele of ancestral haplotype a.
using AncestralAlleles = std::vector<std::vector<std::uint32_t>>;

AncestralAlleles draw_ancestral_alleles(const SimulationPlan& plan, Team& team);

/// Simulates diploid individuals and a trait, and writes their hard calls to `packed`. The caller
/// owns `packed`, and must fill it with zeros beforehand.
Simulation simulate_population(const SimulationPlan& plan, Team& team, std::uint8_t* packed);

/// Visits those of `count` calls that are to be missing, by drawing the geometric gaps between
/// them.
template <class Visit>
void for_each_hidden(const SimulationPlan& plan, RandomStream random, Index count,
                     const Visit& visit) {
  if (plan.missing_rate == 0) return;
  const double log_called = log1p(-plan.missing_rate);
  for (Index k = 0;; ++k) {
    const double gap = log(random.uniform()) / log_called;
    if (gap >= static_cast<double>(count - k)) return;
    k += static_cast<Index>(gap);
    visit(k);
  }
}

}  // namespace cubreed
