#pragma once

#include "core/base/workload.h"

// This is plain C++, so that a build without CUDA can weigh a job for workers that have GPUs.
namespace cubreed::cuda {

/// The rates are those of docs/performance.md on an H200.
inline DeviceProfile profile() {
  DeviceProfile gpu{{}, 1.0 / 12, {1, 1.2, 2}, {"", "cublas", "cusolver"}};
  gpu.unit_seconds.calls = 0.02;
  gpu.unit_seconds.bytes = 6e-11;
  gpu.unit_seconds.integer_products = 5e-14;
  gpu.unit_seconds.double_products = 7e-14;
  gpu.unit_seconds.cubes = 6e-13;
  gpu.unit_seconds.iterations = 3e-5;
  gpu.unit_seconds.markers = 1.2e-8;
  gpu.unit_seconds.genotypes = 2e-13;
  gpu.unit_seconds.pairs = 8e-10;
  gpu.unit_seconds.host_steps = 1e-9;
  gpu.unit_seconds.sparse_cells = 1.6e-11;
  gpu.unit_seconds.genotype_products = 3.7e-14;
  gpu.copies_inputs = true;
  gpu.most_tile_bytes = gpu.least_tile_bytes = 3e8;
  gpu.eigen_workspace = 4.1;
  gpu.islands = 128;
  return gpu;
}

}  // namespace cubreed::cuda
