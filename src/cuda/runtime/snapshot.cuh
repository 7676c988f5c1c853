#pragma once

#include "cuda/runtime/runtime.cuh"

namespace cubreed::cuda {

/// A copy to the host that is queued in a stream. More work can be queued behind it, and read()
/// waits for the copy alone.
class Snapshot {
 public:
  /// `count` is the same at every call.
  void take(const float* from, Index count, cudaStream_t stream) {
    const Index bytes = count * Index{sizeof(float)};
    if (!taken_) {
      copy_ = pinned_memory(bytes);
      cudaEvent_t event = nullptr;
      check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "creating an event");
      taken_.reset(event);
    }
    check(cudaMemcpyAsync(copy_.get(), from, bytes, cudaMemcpyDeviceToHost, stream), "copying");
    check(cudaEventRecord(taken_.get(), stream), "copying");
  }

  const float* read() const {
    check(cudaEventSynchronize(taken_.get()), "running kernels");
    return static_cast<const float*>(copy_.get());
  }

 private:
  PinnedMemory copy_;
  Owned<cudaEvent_t, cudaEventDestroy> taken_;
};

}  // namespace cubreed::cuda
