#pragma once

#include <cuda_runtime.h>

#include <memory>
#include <string>
#include <type_traits>

#include "core/base/errors.h"
#include "core/linalg/matrix.h"

// Checked calls to the CUDA runtime, owners of its handles, and small helpers for kernels.
namespace cubreed::cuda {

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xFFFFFFFFU;

inline void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Clear it, or the next launch would be blamed for this failure.
  const std::string message =
      std::string("CUDA failed while ") + doing + ": " + cudaGetErrorString(status) + ".";
  if (status == cudaErrorMemoryAllocation) throw MemoryError(message);
  throw DeviceError(message);
}

template <auto Destroy>
struct Destroyer {
  template <class Handle>
  void operator()(Handle handle) const noexcept {
    Destroy(handle);
  }
};

/// The one owner of a CUDA handle.
template <class Handle, auto Destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Destroy>>;

using DeviceMemory = Owned<void*, cudaFree>;

inline DeviceMemory device_memory(Index bytes) {
  void* memory = nullptr;
  const std::string doing = "allocating " + std::to_string(bytes) + " bytes";
  check(cudaMalloc(&memory, bytes), doing.c_str());
  return DeviceMemory(memory);
}

using PinnedMemory = Owned<void*, cudaFreeHost>;

inline PinnedMemory pinned_memory(Index bytes) {
  void* memory = nullptr;
  check(cudaMallocHost(&memory, bytes), "pinning memory");
  return PinnedMemory(memory);
}

inline Index free_bytes() {
  std::size_t available = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&available, &total), "asking for free memory");
  return static_cast<Index>(available);
}

inline Owned<cudaStream_t, cudaStreamDestroy> new_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  return Owned<cudaStream_t, cudaStreamDestroy>(stream);
}

/// Queues a copy of a matrix to the host, where its columns lie end to end.
inline void copy_to_host(Matrix from, double* to, cudaStream_t stream) {
  const std::size_t width = from.rows * sizeof(double);
  check(cudaMemcpy2DAsync(to, width, from.data, from.stride * sizeof(double), width, from.columns,
                          cudaMemcpyDeviceToHost, stream),
        "receiving");
}

struct LaunchShape {
  dim3 grid;
  dim3 block;
  std::size_t shared_bytes = 0;
};

/// Lets the next kernel start, if Executor::launch_early() launched it.
__device__ inline void let_next_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// Waits until the kernel before this one has finished, and then lets the next one start. Every
/// thread of a kernel from Executor::launch_early() must call this. Until then, the kernel may read
/// only what was complete when the one before it called let_next_start().
__device__ inline void await_previous() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  let_next_start();
}

/// Makes the compiler compute an address in global memory here, before await_previous(), while
/// there is time to spare. It would otherwise leave that until the address is used.
template <class T>
__device__ T* address_early(T* address) {
  asm volatile("" : "+l"(address));
  __builtin_assume(__isGlobal(address));
  return address;
}

template <class T>
__device__ T warp_sum(T value) {
  for (int distance = kWarp / 2; distance > 0; distance /= 2)
    value += __shfl_xor_sync(kAllLanes, value, distance);
  return value;
}

__device__ inline int warp_min(int value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_min_sync(kAllLanes, value);
#else
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    value = min(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
#endif
}

struct Ranking {
  int before;  // The sum over lower threads.
  int total;
};

/// A prefix sum of `count` over a thread block of `Warps` warps, all of whose threads must call.
template <int Warps>
__device__ Ranking rank_in_block(int count) {
  __shared__ int warp_total[Warps];
  const int lane = threadIdx.x % kWarp;
  const int warp = threadIdx.x / kWarp;
  int through = count;
  for (int distance = 1; distance < kWarp; distance *= 2) {
    const int lower = __shfl_up_sync(kAllLanes, through, distance);
    if (lane >= distance) through += lower;
  }
  __syncthreads();  // An earlier call may still be reading.
  if (lane == kWarp - 1) warp_total[warp] = through;
  __syncthreads();
  Ranking ranking{through - count, 0};
  for (int other = 0; other < Warps; ++other) {
    if (other < warp) ranking.before += warp_total[other];
    ranking.total += warp_total[other];
  }
  return ranking;
}

}  // namespace cubreed::cuda
