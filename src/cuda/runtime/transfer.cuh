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

/// Moves large data between pageable memory and the device. Each thread has a channel, with a
/// pinned buffer and a stream, so that some copy or compute on the host while others use the bus.
/// Both directions wait for the executor's queue first, and are complete on return.
class Transfer {
 public:
  explicit Transfer(Executor& executor) : executor_(executor) {}

  /// `read(column, bytes, out)` must write a range of one column's bytes to `out`. Ranges start at
  /// multiples of 8 bytes.
  void send(const DeviceColumns& to, const std::function<void(Index, Range, std::byte*)>& read);
  /// Sends some markers' packed columns, to lie `pitch` bytes apart.
  void send(const GenotypeView& genotypes, Range markers, void* to, Index pitch);
  /// Copies each block's `planes` to the host and hands them to `consume`, on any of the threads.
  void receive(const std::vector<Block>& blocks, int planes, const BlockConsumer& consume);

 private:
  static constexpr Index kBufferBytes = Block::kMostCells * sizeof(double);

  struct Channel {
    PinnedMemory buffer;
    Owned<cudaStream_t, cudaStreamDestroy> stream;
  };

  void for_each(Index items, const std::function<void(Index, std::byte*, cudaStream_t)>& job);

  Executor& executor_;
  std::vector<Channel> channels_;
};

}  // namespace cubreed::cuda
