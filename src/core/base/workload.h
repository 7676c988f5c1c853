#pragma once

#include "core/backend.h"

// What an engine will need, known before it is made. Each engine describes a task of a given size
// as a Workload, in the workloads.h of its folder: the work, counted in units that suit any device,
// and the memory. Each back end prices that work in its own runtime/profile.h.
namespace cubreed {

/// A number for each kind of work: an amount of it, or the seconds that one unit takes.
struct Work {
  double calls = 0;             // Round trips to the device.
  double bytes = 0;             // Sent to the device or back.
  double integer_products = 0;  // Multiplications and additions in a product of matrices.
  double double_products = 0;
  double cubes = 0;       // The cube of a matrix's side, in REML or an eigendecomposition.
  double iterations = 0;  // Of one Markov chain.
  double markers = 0;     // Summed over the iterations, as are the genotypes.
  double genotypes = 0;
  double pairs = 0;  // The square of a search's items, for each generation of 32 members.
  /// Scattered reads or writes by one thread of the host, which no device makes faster.
  double host_steps = 0;
  double sparse_cells = 0;       // Read or written by the iterative solver, on its device.
  double genotype_products = 0;  // Calls that are read in a product with vectors.
};

inline constexpr double Work::*kKindsOfWork[] = {
    &Work::calls, &Work::bytes,      &Work::integer_products, &Work::double_products,
    &Work::cubes, &Work::iterations, &Work::markers,          &Work::genotypes,
    &Work::pairs, &Work::host_steps, &Work::sparse_cells,     &Work::genotype_products};

inline Work& operator+=(Work& total, const Work& more) {
  for (const auto kind : kKindsOfWork) total.*kind += more.*kind;
  return total;
}

/// The dense linear algebra that an engine calls. A solver includes the products.
enum class Library { kNone, kProducts, kSolver };

/// All that is known of a back end without starting its device.
struct DeviceProfile {
  Work unit_seconds;
  /// The fraction of one chain's time that each further chain adds.
  double further_chain = 1;
  /// By Library: the seconds that a new process takes to start the device with that library, and
  /// the name that loads it, which is empty if there is nothing to load.
  double start_seconds[3] = {0, 0, 0};
  const char* library_names[3] = {"", "", ""};
  /// Whether a matrix on the host has to be copied before the device can read it.
  bool copies_inputs = false;
  /// The bytes of the tiles of a product: the most that they take, and the least that they are
  /// allowed for a small product.
  double most_tile_bytes = 0;
  double least_tile_bytes = 0;
  /// The working space of an eigendecomposition, as a multiple of its matrix.
  double eigen_workspace = 0;
  /// The islands of a search that keep the device busy.
  int islands = 1;
};

struct Device {
  const DeviceProfile& profile;
  const Backend& backend;
};

/// In bytes. On the CPU, both come out of the host's memory.
struct MemoryNeeds {
  double device = 0;
  double host = 0;
};

class Workload {
 public:
  virtual ~Workload() = default;
  virtual Work work() const = 0;
  virtual MemoryNeeds memory(const Device& device) const = 0;
  virtual Library library() const { return Library::kNone; }
  /// How many Markov chains each do the work.
  virtual double chains() const { return 1; }

  /// It leaves out the time to start the device.
  double seconds(const DeviceProfile& profile) const {
    const Work amount = work();
    double total = 0;
    for (const auto kind : kKindsOfWork) total += amount.*kind * profile.unit_seconds.*kind;
    return total * (1 + (chains() - 1) * profile.further_chain);
  }
};

}  // namespace cubreed
