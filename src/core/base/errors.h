#pragma once

#include <stdexcept>

// R/utils_conditions.R recognises each of these exceptions by its name, and raises it as an R error
// of the matching class.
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

/// A stored object, such as a fit or a checkpoint, is not consistent with itself.
struct DamagedError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct NumericalError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace cubreed
