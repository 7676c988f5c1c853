#pragma once

#include <optional>

#include "core/linalg/product_engine.h"
#include "cpu/products/algebra.h"
#include "cpu/products/call_products.h"
#include "cpu/products/pattern_products.h"

namespace cubreed::cpu {

/// The CPU's ProductEngine. A positive `tile` overrides the tiles' size, as tests do.
class Products final : public ProductEngine {
 public:
  Products(const InstructionSet& instruction_set, Index tile, Team& team);

  Algebra& algebra() override { return algebra_; }
  Tiling tiling() const override { return tiling_; }
  double most_missing() const override { return most_missing_; }

  std::vector<SegmentSums> sum_segments(const Table& table,
                                        const std::vector<double>& pivot) override;
  void stage(const CentredTable& from, Form form, Range items, Range depth, Matrix to) override;
  void stage(const CodedGenotypes& from, Range items, Range depth, Matrix to) override;
  void multiply_calls(const FilledCalls& calls, const Tile& tile, Matrix to) override;
  bool multiply_unstaged(const CodedGenotypes& left, const CodedGenotypes& right, const Tile& tile,
                         Matrix to) override;
  void deliver(const std::vector<Block>& blocks, int planes, const BlockConsumer& consume) override;

 private:
  Team& team_;
  Tiling tiling_;
  double most_missing_;
  Algebra algebra_;
  std::optional<CallProducts> call_products_;
  std::optional<PatternProducts> pattern_products_;
};

}  // namespace cubreed::cpu
