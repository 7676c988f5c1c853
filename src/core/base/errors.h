#pragma once

#include <stdexcept>

// R/utils_conditions.R turns each of these, by name, into a classed R error.
namespace cubreed {

struct FileError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct DeviceError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct MemoryError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Something that a user has stored does not fit the rest.
struct DamagedError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct NumericalError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace cubreed
