#pragma once

#include <cstdint>
#include <map>

#include "core/linalg/product_engine.h"
#include "cuda/products/algebra.cuh"

namespace cubreed::cuda {

/// Some individuals' packed genotypes at some markers, on the device. Columns start at multiples
/// of 4 bytes, and the bytes that round them up can be read.
struct PackedPatch {
  const std::uint8_t* data;
  Index pitch;
  Index individuals;
  Index markers;
};

/// An input stays on the device if there is room. Otherwise, and whenever tiles are forced, each
/// part is sent as it is needed.
class Products final : public ProductEngine {
 public:
  Products(int device, Index tile, Team& team);

  Algebra& algebra() override { return algebra_; }
  Tiling tiling() const override { return tiling_; }

  std::vector<SegmentSums> sum_segments(const Table& table,
                                        const std::vector<double>& pivot) override;
  void stage(const CentredTable& from, Form form, Range items, Range depth, Matrix to) override;
  void stage(const CodedGenotypes& from, Range items, Range depth, Matrix to) override;
  void multiply_calls(const FilledCalls& calls, const Tile& tile, Matrix to) override;
  void deliver(const std::vector<Block>& blocks, int planes, const BlockConsumer& consume) override;

 private:
  /// Device memory that is reused, and grows when it must.
  class Scratch {
   public:
    template <class T>
    T* take(Executor& executor, Index count) {
      const Index bytes = count * Index{sizeof(T)};
      if (bytes > bytes_) {
        data_ = executor.reserve(bytes);
        bytes_ = bytes;
      }
      return static_cast<T*>(data_);
    }

   private:
    void* data_ = nullptr;
    Index bytes_ = 0;
  };

  struct CallSide {
    Scratch packed;
    Scratch calls;
    Scratch missing;
  };

  /// The device's copy of the input at `key`, or null if it has no room. `send` fills a new one.
  void* resident(const void* key, Index bytes, const std::function<void(void*)>& send);
  template <class T>
  const T* resident(const std::vector<T>& values);
  Matrix fetch(const Table& table, Range rows, Range columns, Matrix spare);
  PackedPatch fetch(const GenotypeView& genotypes, Range individuals, Range markers,
                    Scratch& spare);

  Algebra algebra_;
  Executor& executor_;
  Tiling tiling_;
  Index room_;  // Bytes that inputs may still take.
  std::map<const void*, void*> residents_;
  CallSide sides_[2];
  Scratch counts_;
};

}  // namespace cubreed::cuda
