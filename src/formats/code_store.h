#pragma once

#include <cstdint>
#include <vector>

#include "core/genotypes/genotype_view.h"

namespace cubreed {

/// A call as a dosage code (core/genotypes/genotype_view.h), while a row is being read.
using Code = std::uint16_t;
constexpr Code kMissingCode = Dosages::kMissing;
constexpr Code code_unit(int ploidy) { return static_cast<Code>(60000 / ploidy); }

/// Gathers the rows of a file, each as hard calls if it can be, until their number is known.
class CodeStore {
 public:
  static constexpr Index kMostRows = 100'000'000;

  /// Throws MemoryError when the packed result would pass `most_bytes`.
  CodeStore(Index width, int ploidy, bool markers_in_rows, double most_bytes);

  void add(const std::vector<Code>& row);
  /// A row that is already packed as hard calls.
  void add_calls(const std::vector<std::uint8_t>& calls);

  GenotypeShape shape() const;
  /// The highest count that was added as a Code.
  double highest() const { return static_cast<double>(highest_) / unit_; }
  /// Writes all of `packed`, which is caller-owned, and frees the rows as it goes.
  void move_to(std::uint8_t* packed);

 private:
  struct Row {
    const std::uint8_t* bytes;
    bool is_calls;
  };

  std::uint8_t* new_row(bool is_calls);
  template <class Coding>
  unsigned code(Row row, Index column) const;
  void transpose_calls(Range rows, std::uint8_t* packed) const;
  template <class Coding>
  void write_rows(Range rows, std::uint8_t* packed) const;

  Index width_;
  Code unit_;
  bool may_be_calls_;
  bool all_calls_;
  bool markers_in_rows_;
  double most_bytes_;
  Code highest_ = 0;
  std::vector<Row> rows_;
  std::vector<std::vector<std::uint8_t>> chunks_;
  std::vector<Index> chunk_ends_;  // By chunk: one past its last row.
};

}  // namespace cubreed
