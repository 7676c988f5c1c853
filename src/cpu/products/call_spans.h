#pragma once

#include <cstdint>
#include <vector>

#include "core/base/team.h"
#include "cpu/runtime/kernels.h"

namespace cubreed::cpu {

/// Cuts the individuals of a GenotypeView's calls into spans, and reads a span where it lies: as
/// tiles for the kernels, or as a list of each marker's missing calls.
class CallSpans {
 public:
  static constexpr Index kLongest =
      4096;  // Individuals. A tile and the next then fit the L2 cache.
  /// Room to list one marker's missing calls in a span.
  using Places = std::uint16_t[kLongest];

  struct List {
    const std::uint16_t* first;
    const std::uint16_t* last;

    const std::uint16_t* begin() const { return first; }
    const std::uint16_t* end() const { return last; }
  };

  CallSpans(const GenotypeView& calls, Team& team);
  static double most_bytes(GenotypeShape shape);

  Index count() const { return ceil_div(calls_.individuals, length_); }
  Range individuals(Index span) const { return Range{0, calls_.individuals}.piece(span, length_); }

  /// Cells that lie past the last individual or marker hold arbitrary codes.
  CallTile tile(Index span, Index first_marker) const;

  bool has_missing() const { return missing_ > 0; }
  /// The individuals, counted from the span's first. The list may be written to `room`.
  List missing(Index span, Index marker, Places& room) const;

 private:
  List find_missing(Index span, Index marker, Places& room) const;
  void list_missing(Team& team);

  GenotypeView calls_;
  Index length_;
  // A tile ends on a whole line, which may be past the view. So the last columns are read from a
  // padded copy.
  Index first_copied_;
  std::vector<std::uint8_t> copy_;
  // The lists, by span and then by marker. They are not stored if they would be large.
  Index missing_ = 0;
  std::vector<Index> start_;
  std::vector<std::uint16_t> places_;
};

}  // namespace cubreed::cpu
