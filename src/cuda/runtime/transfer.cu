#include <algorithm>
#include <cstring>

#include "cuda/runtime/transfer.cuh"

namespace cubreed::cuda {

void Transfer::for_each(Index items,
                        const std::function<void(Index, std::byte*, cudaStream_t)>& job) {
  constexpr Index kMostChannels = 16;  // More do not fill the bus any better.
  const auto wanted =
      static_cast<int>(std::min<Index>({items, kMostChannels, executor_.team().size()}));
  while (static_cast<int>(channels_.size()) < wanted) {
    channels_.push_back({pinned_memory(kBufferBytes), new_stream()});
  }
  executor_.wait();
  if (items == 0) return;
  executor_.team().for_each(items, wanted, [&](Index item, int thread) {
    check(cudaSetDevice(executor_.device()), "choosing the device");
    job(item, static_cast<std::byte*>(channels_[thread].buffer.get()),
        channels_[thread].stream.get());
  });
}

void Transfer::send(const DeviceColumns& to,
                    const std::function<void(Index, Range, std::byte*)>& read) {
  // A piece is several whole columns, or a stretch of one.
  const Index per_column = ceil_div(to.bytes, kBufferBytes);
  const Index at_once = std::max<Index>(1, kBufferBytes / to.bytes);
  for_each(per_column * ceil_div(to.columns, at_once), [&](Index piece, std::byte* buffer,
                                                           cudaStream_t stream) {
    const Range bytes = Range{0, to.bytes}.piece(piece % per_column, kBufferBytes);
    const Range columns = Range{0, to.columns}.piece(piece / per_column, at_once);
    for (Index k = 0; k < columns.size(); ++k)
      read(columns.first + k, bytes, buffer + k * bytes.size());
    std::byte* target = static_cast<std::byte*>(to.data) + columns.first * to.pitch + bytes.first;
    // CUDA limits the pitch, which a lone column does not need.
    const Index pitch = columns.size() == 1 ? bytes.size() : to.pitch;
    check(cudaMemcpy2DAsync(target, pitch, buffer, bytes.size(), bytes.size(), columns.size(),
                            cudaMemcpyHostToDevice, stream),
          "sending");
    check(cudaStreamSynchronize(stream), "sending");
  });
}

void Transfer::send(const GenotypeView& genotypes, Range markers, void* to, Index pitch) {
  send({to, genotypes.column_bytes(), markers.size(), pitch},
       [&](Index column, Range bytes, std::byte* out) {
         std::memcpy(out, genotypes.column(markers.first + column) + bytes.first, bytes.size());
       });
}

void Transfer::receive(const std::vector<Block>& blocks, int planes, const BlockConsumer& consume) {
  for_each(static_cast<Index>(blocks.size()), [&](Index k, std::byte* buffer, cudaStream_t stream) {
    const Index rows = blocks[k].rows.size();
    const Index columns = blocks[k].columns.size();
    const Block copy{
        blocks[k], {reinterpret_cast<double*>(buffer), rows, columns, rows}, rows * columns};
    for (int plane = 0; plane < planes; ++plane) {
      copy_to_host(blocks[k].plane(plane), copy.plane(plane).data, stream);
    }
    check(cudaStreamSynchronize(stream), "receiving");
    consume(copy);
  });
}

}  // namespace cubreed::cuda
