#pragma once

#include <algorithm>

#include "core/base/workload.h"

// The time and memory of this folder's engines. Sizes are doubles, since their products overflow
// any integer.
namespace cubreed {

/// A cross-product that a Multiplier makes tile by tile.
struct ProductWorkload final : Workload {
  double rows = 0;
  double columns = 0;
  double depth = 0;
  bool symmetric = false;
  bool in_integers = false;
  double products = 1;     // How many products of this size there are.
  double input_bytes = 0;  // Of both operands.
  double copies = 1;       // Of the result on the host. With none, it is streamed to a file.

  Work work() const override {
    const double cells = products * rows * columns / (symmetric ? 2 : 1);
    Work work{1, input_bytes + sizeof(double) * cells};
    (in_integers ? work.integer_products : work.double_products) = cells * depth;
    return work;
  }

  MemoryNeeds memory(const Device& device) const override {
    constexpr double kStreamBytes = 1e8;
    const double host = copies > 0 ? copies * sizeof(double) * rows * columns : kStreamBytes;
    const DeviceProfile& profile = device.profile;
    return {std::min(profile.most_tile_bytes, profile.least_tile_bytes + 6 * host), host};
  }

  Library library() const override { return Library::kProducts; }
};

/// The sums of a table's columns, which cost nothing beside moving the table.
struct ColumnSumsWorkload final : Workload {
  double cells = 0;

  Work work() const override { return {1, sizeof(double) * cells}; }
  MemoryNeeds memory(const Device& device) const override {
    return {device.profile.most_tile_bytes, 0};
  }
};

/// The Cholesky factorisation of a copy of a symmetric matrix.
struct FactorisationWorkload final : Workload {
  double side = 0;

  Work work() const override {
    Work work{1, sizeof(double) * side * side};
    work.double_products = side * side * side / 6;
    return work;
  }

  MemoryNeeds memory(const Device&) const override { return {sizeof(double) * side * side, 0}; }
  Library library() const override { return Library::kSolver; }
};

/// principal_components(), which decomposes a centred copy of the matrix.
struct DecompositionWorkload final : Workload {
  double side = 0;
  double components = 0;

  Work work() const override {
    Work work{1, sizeof(double) * side * side};
    work.cubes = side * side * side;
    return work;
  }

  MemoryNeeds memory(const Device& device) const override {
    const double columns = side + std::max(components, device.profile.eigen_workspace * side);
    return {sizeof(double) * side * columns, 4 * sizeof(double) * side * components};
  }

  Library library() const override { return Library::kSolver; }
};

/// leading_components(), which multiplies the matrix by some hundreds of vectors.
struct LanczosWorkload final : Workload {
  double side = 0;
  double components = 0;
  double threads = 1;

  Work work() const override {
    Work work{26, sizeof(double) * side * side};
    work.double_products = side * side * (400 + 20 * components);
    return work;
  }

  MemoryNeeds memory(const Device& device) const override {
    // The basis, its images and their scratch space each have up to 6 vectors for a component.
    const double vectors = sizeof(double) * side * std::max(600.0, 20 * components);
    const double copy = sizeof(double) * side * side + device.profile.most_tile_bytes;
    return {vectors + (device.profile.copies_inputs ? copy : 0),
            side * (4 * sizeof(double) * components + 100 * threads)};
  }

  Library library() const override { return Library::kSolver; }
};

}  // namespace cubreed
