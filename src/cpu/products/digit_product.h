#pragma once

#include <cstdint>
#include <vector>

#include "core/linalg/genotype_product.h"
#include "core/linalg/rounded_vectors.h"
#include "cpu/products/call_spans.h"
#include "cpu/runtime/executor.h"

namespace cubreed::cpu {

/// Multiplies hard calls where they lie, by the digits of core/linalg/rounded_vectors.h. The
/// missing calls are then corrected one by one.
class DigitProduct final : public GenotypeProduct {
 public:
  DigitProduct(Executor& executor, const GenotypeView& calls, std::vector<double> mean);
  /// It leaves out the room of each thread, which is about two megabytes at most.
  static double most_bytes(GenotypeShape shape, Index vectors);

  void multiply(Matrix by_marker, Matrix by_individual, int bits) override;
  void multiply_transposed(Matrix by_individual, Matrix by_marker, int bits) override;

 private:
  static constexpr int kPassDigits = 64;
  static constexpr int kPassVectors = kPassDigits / kLeastDigits;

  /// One thread's sums, for a span of individuals or for some markers.
  struct ThreadSums {
    std::vector<std::int32_t> by_individual;
    std::vector<std::int64_t> by_marker;
    std::vector<VectorRow> totals;  // For each four vectors in turn.
  };

  void round(Matrix vectors, int digits, bool are_by_marker);
  DigitRows digits_from(Index first) const;
  void sum_markers(Index span, ThreadSums& sums, Matrix to) const;
  void add_tiles(Index span, Range markers, ThreadSums& sums) const;
  void sum_individuals(Range markers, ThreadSums& sums, Matrix to) const;
  void add_span(Index span, Range markers, ThreadSums& sums) const;
  template <class Job>
  void for_each_list(Index span, Range markers, const Job& job) const;

  Executor& executor_;
  CallSpans spans_;
  std::vector<double> mean_;
  std::vector<ThreadSums> thread_sums_;

  // These describe the vectors of the pass in hand.
  RoundedVectors rounded_{};
  std::uint64_t peak_[kPassVectors] = {};
  double total_[kPassVectors] = {};
  Index stride_ = 0;  // Of both `digits_` and `whole_`.
  std::vector<std::int8_t> digits_;
  std::int8_t* first_digit_ = nullptr;  // The first in `digits_` that starts a cache line.
  std::vector<VectorRow> whole_;        // For each four vectors in turn.
};

}  // namespace cubreed::cpu
