#include <dlfcn.h>

#include <string>

#include "core/base/errors.h"
#include "cuda/config.inc"
#include "cuda/runtime/libraries.cuh"

namespace cubreed::cuda {
namespace {

/// An address from dlsym(), which converts to any type of function pointer.
struct Symbol {
  void* address;

  template <class Function>
  operator Function*() const {
    return reinterpret_cast<Function*>(address);
  }
};

/// A shared library, which stays open for the life of the process.
class Library {
 public:
  Library(const std::string& stem, int version) : name_(stem + ".so." + std::to_string(version)) {
    handle_ = dlopen((CUBREED_CUDA_LIBRARY_FOLDER "/" + name_).c_str(), RTLD_LAZY);
    if (handle_ == nullptr) handle_ = dlopen(name_.c_str(), RTLD_LAZY);
    if (handle_ != nullptr) return;
    throw DeviceError("The CUDA toolkit's " + name_ + " cannot be loaded (" + dlerror() +
                      "). Put its folder in LD_LIBRARY_PATH.");
  }

  Symbol operator()(const char* symbol) const {
    void* address = dlsym(handle_, symbol);
    if (address == nullptr) throw DeviceError(name_ + " has no " + symbol + ".");
    return {address};
  }

 private:
  std::string name_;
  void* handle_;
};

void fail(const char* library, const char* doing, int status, bool out_of_memory) {
  const std::string message = std::string(library) + " failed while " + doing;
  if (out_of_memory) throw MemoryError(message + ": the GPU is out of memory.");
  throw DeviceError(message + ", with status " + std::to_string(status) + ".");
}

}  // namespace

const Cublas& cublas() {
  static const Cublas functions = [] {
    const Library find("libcublas", CUBLAS_VER_MAJOR);
    return Cublas{find("cublasCreate_v2"), find("cublasDestroy_v2"), find("cublasSetStream_v2"),
                  find("cublasDgemm_v2"),  find("cublasDsyrk_v2"),   find("cublasDtrsm_v2"),
                  find("cublasGemmEx")};
  }();
  return functions;
}

const Cusolver& cusolver() {
  static const Cusolver functions = [] {
    const Library find("libcusolver", CUSOLVER_VER_MAJOR);
    return Cusolver{find("cusolverDnCreate"),    find("cusolverDnDestroy"),
                    find("cusolverDnSetStream"), find("cusolverDnDpotrf_bufferSize"),
                    find("cusolverDnDpotrf"),    find("cusolverDnDpotri_bufferSize"),
                    find("cusolverDnDpotri"),    find("cusolverDnXsyevdx_bufferSize"),
                    find("cusolverDnXsyevdx")};
  }();
  return functions;
}

void check(cublasStatus_t status, const char* doing) {
  if (status != CUBLAS_STATUS_SUCCESS)
    fail("cuBLAS", doing, status, status == CUBLAS_STATUS_ALLOC_FAILED);
}

void check(cusolverStatus_t status, const char* doing) {
  if (status != CUSOLVER_STATUS_SUCCESS)
    fail("cuSOLVER", doing, status, status == CUSOLVER_STATUS_ALLOC_FAILED);
}

}  // namespace cubreed::cuda
