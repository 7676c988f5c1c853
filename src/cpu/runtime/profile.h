#pragma once

#include <cmath>

#include "core/base/workload.h"

namespace cubreed::cpu {

/// The rates are those of docs/performance.md on 2 cores. More threads divide each time by a power
/// of their ratio to 2, which is 1 for work that scales perfectly.
inline DeviceProfile profile(int threads) {
  const auto scaled = [&](double seconds, double power) {
    return seconds / std::pow(threads / 2.0, power);
  };
  DeviceProfile cpu;
  cpu.unit_seconds.integer_products = scaled(4.8e-12, 1);
  cpu.unit_seconds.double_products = scaled(2.4e-11, 1);
  cpu.unit_seconds.cubes = scaled(6e-11, 0.75);
  cpu.unit_seconds.markers = scaled(5e-8, 0.5);
  cpu.unit_seconds.genotypes = scaled(2.5e-11, 0.5);
  cpu.unit_seconds.pairs = 2.8e-9;
  cpu.unit_seconds.host_steps = 1e-9;
  cpu.unit_seconds.sparse_cells = scaled(1e-9, 0.7);
  cpu.unit_seconds.genotype_products = scaled(2e-11, 1);
  cpu.most_tile_bytes = 3e8;
  cpu.least_tile_bytes = 6e7;  // A small product has small tiles.
  cpu.islands = 4;
  return cpu;
}

}  // namespace cubreed::cpu
