#pragma once

#include <cstdint>
#include <vector>

#include "core/base/team.h"

namespace cubreed {

struct SimulationPlan {
  std::vector<int> breed;  // Of each haplotype, from zero: an individual's two, then the next's.
  double fst = 0;
  std::vector<int> chromosome;   // Of each marker; markers are in map order.
  std::vector<double> position;  // Of each marker, in Morgans.
  Index qtl = 0;
  double dominance_mean = 0;  // Of d over the size of a.
  double dominance_sd = 0;
  double missing_rate = 0;
  std::int32_t seed = 0;
};

struct Simulation {
  std::vector<double> effect;     // Of each marker: standard normal at QTL, else zero.
  std::vector<double> dominance;  // Of each marker.
  // Of each individual, from its complete calls. The second is of the substitution effects at the
  // population's expected allele frequencies.
  std::vector<double> genetic_value;
  std::vector<double> breeding_value;
  std::vector<double> environment;  // Of each individual: standard normal.
  std::vector<int> is_male;
};

/// Simulates diploids whose haplotypes are mosaics of a few founders' of their breed, which are
/// themselves in linkage disequilibrium.
/// Writes hard calls to `packed`: caller-owned, and zero beforehand.
Simulation simulate_population(const SimulationPlan& plan, Team& team, std::uint8_t* packed);

}  // namespace cubreed
