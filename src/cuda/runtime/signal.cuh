#pragma once

#include "cuda/runtime/runtime.cuh"

// On sm_120, a bulk copy into the cluster's shared memory compiles to a slow call. The thread
// block's own can be named from PTX 8.6 on, which CUDA 12.8 is the first toolkit to write.
#if CUDART_VERSION >= 12080
#define CUBREED_BULK_SPACE "shared::cta"
#else
#define CUBREED_BULK_SPACE "shared::cluster"
#endif

namespace cubreed::cuda {

__device__ inline unsigned shared_address(const void* shared) {
  return __cvta_generic_to_shared(shared);
}

/// Tells the other threads of a thread block, once, that something in shared memory is ready. The
/// signal itself is in shared memory too. From Hopper on it is an mbarrier, and on older cards a
/// flag that waiting threads poll.
class Signal {
 public:
#if __CUDA_ARCH__ >= 900
  /// Prepares the signal to be raised by one thread, or with `raisers` = kWarp by raise_as_warp().
  /// __syncthreads() must come between this and any other use.
  __device__ void clear(int raisers = 1) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(raisers)
                 : "memory");
  }

  __device__ void raise_as_warp() { raise(); }

  __device__ void raise() {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
  }

  __device__ void wait() const {
    asm volatile(
        "{ .reg .pred up; again: mbarrier.try_wait.parity.shared.b64 up, [%0], 0; @!up bra again; "
        "}" ::"r"(shared_address(this))
        : "memory");
  }

  /// Copies `from` into shared memory, and raises the signal when it has arrived. All lanes of a
  /// warp must call this.
  template <class T>
  __device__ void raise_after_copy(T& to, const T& from) {
    if (threadIdx.x % kWarp != 0) return;
    asm volatile(
        "fence.proxy.async.shared::cta;"
        "mbarrier.arrive.expect_tx.shared.b64 _, [%2], %3;"
        "cp.async.bulk." CUBREED_BULK_SPACE
        ".global.mbarrier::complete_tx::bytes [%0], [%1], %3, [%2];" ::"r"(shared_address(&to)),
        "l"(&from), "r"(shared_address(this)), "n"(sizeof(T))
        : "memory");
  }

 private:
#else
  __device__ void clear(int /*raisers*/ = 1) { state_ = 0; }

  __device__ void raise_as_warp() {
    __syncwarp();
    if (threadIdx.x % kWarp == 0) raise();
  }

  __device__ void raise() {
    __threadfence_block();
    state_ = 1;
  }

  __device__ void wait() const {
    while (state_ == 0) continue;
    __threadfence_block();
  }

  template <class T>
  __device__ void raise_after_copy(T& to, const T& from) {
#pragma unroll 16
    for (int at = threadIdx.x % kWarp; at < sizeof(T) / sizeof(uint4); at += kWarp) {
      reinterpret_cast<uint4*>(&to)[at] = __ldg(reinterpret_cast<const uint4*>(&from) + at);
    }
    raise_as_warp();
  }

 private:
#endif

  volatile unsigned long long state_;
};

}  // namespace cubreed::cuda
