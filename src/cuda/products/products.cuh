#pragma once

#include <cstdint>
#include <map>

#include "core/linalg/product_engine.h"
#include "cuda/products/algebra.cuh"

namespace cubreed::cuda {

/// The packed genotypes of a range of individuals at a range of markers, on the device. Each column
/// starts at a multiple of 4 bytes, `pitch` bytes after the last, and may be read up to the next
/// such multiple.
struct PackedPatch {
  const std::uint8_t* data;
  Index pitch;
  Index individuals;
  Index markers;
};

/// The GPU's ProductEngine. An input is copied to the device once, and stays resident, if there is
/// room. Otherwise each piece is sent whenever it is needed. A positive `tile` overrides the tiles'
/// size and keeps no table or genotypes resident, so that tests can reach that path.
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

  /// Returns the device's copy of the input at address `key`, or null if there is no room for it.
  /// The first call runs `send` to fill the copy.
  void* resident(const void* key, Index bytes, const std::function<void(void*)>& send);
  template <class T>
  const T* resident(const std::vector<T>& values);
  Matrix fetch(const Table& table, Range rows, Range columns, Matrix spare);
  PackedPatch fetch(const GenotypeView& genotypes, Range individuals, Range markers,
                    Scratch& spare);

  Algebra algebra_;
  Executor& executor_;
  Tiling tiling_;
  Index room_;  // The bytes that are left for resident inputs.
  std::map<const void*, void*> residents_;
  CallSide sides_[2];
  Scratch counts_;
};

}  // namespace cubreed::cuda
