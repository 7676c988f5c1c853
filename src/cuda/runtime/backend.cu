#include <unistd.h>

#include <string>

#include "cuda/runtime/backend.cuh"
#include "cuda/runtime/libraries.cuh"
#include "cuda/runtime/runtime.cuh"

// Finds and starts GPUs, and says why when none can be used.
namespace cubreed {
namespace {

const pid_t loading_process = getpid();
int selected_device = 0;

constexpr const char* kForkAdvice =
    "CUDA cannot be used in a forked process. Use separate R processes, such as "
    "future::multisession or parallel::makeCluster().";

/// Loading this shows whether the package has code that the GPU can run.
__global__ void probe_kernel() {}

std::string version_text(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

/// CUDA does not survive a fork, and a child that calls it can hang. Another library may have
/// started it in the parent, so every child is refused.
void check_not_forked() {
  if (getpid() != loading_process) throw DeviceError(kForkAdvice);
}

int count_devices() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  // This is what a child gets that was forked before this library was loaded.
  if (status == cudaErrorInitializationError) {
    cudaGetLastError();
    throw DeviceError(std::string("CUDA could not be started. ") + kForkAdvice);
  }
  cuda::check(status, "looking for a GPU");
  return count;
}

void start(int device) {
  check_not_forked();
  const int count = count_devices();
  if (device >= count) {
    throw DeviceError("There is no GPU " + std::to_string(device + 1) + ": the last is GPU " +
                      std::to_string(count) + ".");
  }
  cuda::check(cudaSetDevice(device), "starting the GPU");
  cudaFuncAttributes attributes{};
  cuda::check(cudaFuncGetAttributes(&attributes, probe_kernel), "loading code for this GPU");
}

void find_devices(CudaReport& report) {
  check_not_forked();
  int driver = 0;
  cuda::check(cudaDriverGetVersion(&driver), "looking for a driver");
  if (driver == 0) throw DeviceError("No NVIDIA driver was found.");
  report.driver_version = version_text(driver);
  const int count = count_devices();
  for (int device = 0; device < count; ++device) {
    cudaDeviceProp card{};
    cuda::check(cudaGetDeviceProperties(&card, device), "describing a GPU");
    report.devices.push_back({card.name, version_text(card.major * 1000 + card.minor * 10),
                              static_cast<double>(card.totalGlobalMem)});
  }
}

}  // namespace

CudaReport cuda_report(int device) {
  CudaReport report;
  report.built = true;
  report.runtime_version = version_text(CUDART_VERSION);
  try {
    find_devices(report);
    start(device);
  } catch (const std::runtime_error& error) {
    report.problem = error.what();
  }
  return report;
}

int cuda_device_count() {
  try {
    check_not_forked();
    return count_devices();
  } catch (const std::runtime_error&) {
    return 0;
  }
}

void cuda_select(int device) {
  start(device);
  selected_device = device;
}

void cuda_load_library(const std::string& name) {
  check_not_forked();
  cuda::cublas();
  if (name == "cusolver") cuda::cusolver();
}

double cuda_free_bytes() {
  start(selected_device);
  return static_cast<double>(cuda::free_bytes());
}

// Each engine makes the device current before its stream and its libraries' handles are created.
std::unique_ptr<Backend> cuda_backend() {
  check_not_forked();
  return std::make_unique<cuda::CudaBackend>(selected_device);
}

}  // namespace cubreed
