#include "core/backend.h"
#include "core/base/errors.h"

// Stands in for the rest of this folder in a build without CUDA.
namespace cubreed {
namespace {

constexpr const char* kProblem = "cubreed was built without CUDA.";

}  // namespace

CudaReport cuda_report(int /*device*/) {
  CudaReport report;
  report.problem = kProblem;
  return report;
}

int cuda_device_count() { return 0; }

void cuda_select(int /*device*/) { throw DeviceError(kProblem); }

void cuda_load_library(const std::string& /*name*/) { throw DeviceError(kProblem); }

double cuda_free_bytes() { throw DeviceError(kProblem); }

std::unique_ptr<Backend> cuda_backend() { throw DeviceError(kProblem); }

}  // namespace cubreed
