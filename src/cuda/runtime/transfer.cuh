#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "core/linalg/product_engine.h"
#include "cuda/runtime/executor.cuh"

namespace cubreed::cuda {

/// Columns of bytes on the device.
struct DeviceColumns {
  void* data;
  Index bytes;
  Index columns;
  Index pitch;
};

/// Moves large data between pageable memory and the device. Each thread has a lane, with a pinned
/// buffer and a stream, so that some copy or compute on the host while others use the bus. Both
/// directions wait for the executor's queue first, and are complete on return.
class Transfer {
 public:
  explicit Transfer(Executor& executor) : executor_(executor) {}

  /// `read(column, bytes, out)` supplies a range of one column, cut at multiples of 8 bytes.
  void send(const DeviceColumns& to, const std::function<void(Index, Range, std::byte*)>& read);
  void receive(const std::vector<Block>& blocks, int planes, const BlockConsumer& consume);

 private:
  static constexpr Index kLaneBytes = Block::kMostCells * sizeof(double);

  struct Lane {
    PinnedMemory buffer;
    Owned<cudaStream_t, cudaStreamDestroy> stream;
  };

  void for_each(Index items, const std::function<void(Index, std::byte*, cudaStream_t)>& job);

  Executor& executor_;
  std::vector<Lane> lanes_;
};

}  // namespace cubreed::cuda
