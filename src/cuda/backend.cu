#include <unistd.h>

#include <string>

#include "core/backend.h"
#include "core/engines.h"
#include "cuda/crew.cuh"
#include "cuda/executor.cuh"
#include "cuda/panel.cuh"
#include "cuda/products.cuh"
#include "cuda/sweep.cuh"

namespace cubreed {
namespace {

constexpr int kDevice = 0;  // CUDA_VISIBLE_DEVICES says which card that is.

struct CudaParts {
  using Device = int;
  using Executor = cuda::Executor;
  using Panel = cuda::Panel;
  using Sweep = cuda::Sweep;
  using Crews = cuda::Crews;
  using Algebra = cuda::Algebra;
  using Products = cuda::Products;
};

__global__ void probe_kernel() {}

std::string version_text(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

/// CUDA does not survive a fork, and a child that calls it can hang.
void check_not_forked() {
  static const pid_t first_user = getpid();
  if (getpid() == first_user) return;
  throw DeviceError(
      "CUDA cannot be used in a forked process. Use separate R processes, such as "
      "future::multisession or parallel::makeCluster().");
}

void find_devices(CudaReport& report) {
  check_not_forked();
  int driver = 0;
  cuda::check(cudaDriverGetVersion(&driver), "looking for a driver");
  if (driver == 0) throw DeviceError("No NVIDIA driver was found.");
  report.driver_version = version_text(driver);
  int count = 0;
  cuda::check(cudaGetDeviceCount(&count), "looking for a GPU");
  for (int device = 0; device < count; ++device) {
    cudaDeviceProp card{};
    cuda::check(cudaGetDeviceProperties(&card, device), "describing a GPU");
    report.devices.push_back({card.name, version_text(card.major * 1000 + card.minor * 10),
                              static_cast<double>(card.totalGlobalMem)});
  }
  cuda::check(cudaSetDevice(kDevice), "starting the GPU");
  cudaFuncAttributes attributes{};
  cuda::check(cudaFuncGetAttributes(&attributes, probe_kernel), "loading code for this GPU");
}

}  // namespace

CudaReport cuda_report() {
  CudaReport report;
  report.built = true;
  report.runtime_version = version_text(CUDART_VERSION);
  try {
    find_devices(report);
  } catch (const std::runtime_error& error) {
    report.problem = error.what();
  }
  return report;
}

void cuda_load_library(const std::string& name) {
  cuda::cublas();
  if (name == "cusolver") cuda::cusolver();
}

double cuda_free_bytes() {
  check_not_forked();
  cuda::check(cudaSetDevice(kDevice), "starting the GPU");
  return static_cast<double>(cuda::free_bytes());
}

std::unique_ptr<Backend> cuda_backend() {
  check_not_forked();
  return std::make_unique<AssembledBackend<CudaParts>>(kDevice);
}

}  // namespace cubreed
