#pragma once

#include <cstdint>
#include <vector>

#include "core/team.h"

namespace cubreed {

struct SimulationPlan {
  Index individuals = 0;
  std::vector<int> chromosome;   // Of each marker; markers are in map order.
  std::vector<double> position;  // Of each marker, in Morgans.
  Index qtl = 0;
  double missing_rate = 0;
  std::int32_t seed = 0;
};

struct Simulation {
  std::vector<double> effect;       // Of each marker: standard normal at QTL, else zero.
  std::vector<double> value;        // Of each individual: its complete counts times `effect`.
  std::vector<double> environment;  // Of each individual: standard normal.
  std::vector<int> is_male;
};

/// Simulates diploids whose haplotypes are mosaics of a few founders', which are themselves in
/// linkage disequilibrium. Writes hard calls to `packed`: caller-owned, and zero beforehand.
Simulation simulate_population(const SimulationPlan& plan, Team& team, std::uint8_t* packed);

}  // namespace cubreed
