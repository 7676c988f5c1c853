#include "cpu/products/pattern_products.h"

#include <algorithm>
#include <array>

namespace cubreed::cpu {
namespace {

constexpr Index kLongestChunk = 4096;  // Markers.

/// Moves each of a byte's four calls to the low bits of a byte of its own.
constexpr std::uint32_t spread(std::uint32_t calls) {
  const std::uint32_t halves = (calls | calls << 12) & 0x000F000FU;
  return (halves | halves << 6) & 0x03030303U;
}

/// Adds one quad's patterns to a group, in the order in which they first occur. The quad may have
/// fewer than four markers, or none. The first individual must be a multiple of 4.
void list_quad(const GenotypeView& calls, Range individuals, Range markers, int quad,
               PatternGroup& group) {
  static_assert(kMostPatterns * kPatternBand <= INT16_MAX);
  std::array<std::int16_t, 256> place{};
  place.fill(-1);
  const Index column_bytes = calls.column_bytes();
  int count = group.start[quad];
  for (Index first = 0; first < individuals.size(); first += 4) {
    const std::uint8_t* byte = calls.data + (individuals.first + first) / 4;
    std::uint32_t patterns = 0;
    for (Index j = markers.first; j < markers.last; ++j) {
      patterns |= spread(byte[j * column_bytes]) << 2 * (j - markers.first);
    }
    for (Index k = first; k < std::min(first + 4, individuals.size()); ++k, patterns >>= 8) {
      const std::uint8_t pattern = patterns & 0xFFU;
      if (place[pattern] < 0) {
        place[pattern] = static_cast<std::int16_t>(count * kPatternBand);
        group.patterns[count++] = pattern;
      }
      group.places[k].of[quad] = place[pattern];
    }
  }
  group.start[quad + 1] = count;
}

void list_patterns(const CodedGenotypes& from, Range individuals, Range markers,
                   PatternGroup& group) {
  for (Index j = 0; j < kGroupMarkers; ++j) {
    group.by_code[j] =
        j < markers.size() ? code_values((*from.coding)[markers.first + j]) : CodeValues{};
  }
  for (int quad = 0; quad < kGroupQuads; ++quad) {
    list_quad(from.genotypes, individuals, markers.piece(quad, 4), quad, group);
  }
}

/// Writes a band's values at each marker of a group, with zeros past the last of either.
void code_band(const CodedGenotypes& from, Range band, Range markers, BandValues* values) {
  std::fill_n(values, kGroupMarkers, BandValues{});
  for (Index j = markers.first; j < markers.last; ++j, ++values) {
    const CodeValues by_code = code_values((*from.coding)[j]);
    const std::uint8_t* column = from.genotypes.column(j);
    if (j + kGroupMarkers < from.genotypes.markers) {
      __builtin_prefetch(from.genotypes.column(j + kGroupMarkers) + band.first / 4, 0, 1);
    }
    for (Index i = 0; i < band.size(); ++i) {
      values->of[i] = by_code[Calls::get(column, band.first + i)];
    }
  }
}

}  // namespace

PatternProducts::PatternProducts(Executor& executor, Index columns, Index markers)
    : team_(executor.team()),
      kernels_(executor.instruction_set().relationships),
      chunk_(std::clamp<Index>(round_up(markers, kGroupMarkers), kGroupMarkers, kLongestChunk)),
      groups_(executor.allocate<PatternGroup>(1, chunk_ / kGroupMarkers).data),
      scratch_(executor.allocate<BandValues>(team_.size(), kMostPatterns + columns)) {
  const auto count = static_cast<int>(chunk_ / kGroupMarkers);
  const PerChain<PatternPlaces> places = executor.allocate<PatternPlaces>(count, columns);
  for (int group = 0; group < count; ++group) groups_[group].places = places[group];
}

void PatternProducts::multiply(const CodedGenotypes& left, const CodedGenotypes& right,
                               const Tile& tile, Matrix to) {
  team_.for_each(to.columns, [&](Index k) { std::fill_n(&to(0, k), to.rows, 0.0); });
  for (Index chunk = 0; chunk < ceil_div(left.genotypes.markers, chunk_); ++chunk) {
    const Range markers = Range{0, left.genotypes.markers}.piece(chunk, chunk_);
    team_.for_each(ceil_div(markers.size(), kGroupMarkers), [&](Index group) {
      list_patterns(right, tile.columns, markers.piece(group, kGroupMarkers), groups_[group]);
    });
    team_.for_each(ceil_div(to.rows, kPatternBand), team_.size(), [&](Index which, int thread) {
      const Range band = tile.rows.piece(which, kPatternBand);
      const Index first_row = which * kPatternBand;
      const Range others{tile.is_diagonal() ? first_row : 0, to.columns};
      const BandValues* sums = multiply_band(left, band, markers, others, thread);
      for (Index k = others.first; k < others.last; ++k) {
        __builtin_prefetch(&to(first_row, std::min(k + 16, others.last - 1)));
        for (Index i = 0; i < band.size(); ++i) to(first_row + i, k) += sums[k].of[i];
      }
    });
  }
}

const BandValues* PatternProducts::multiply_band(const CodedGenotypes& left, Range band,
                                                 Range markers, Range others, int thread) {
  BandValues* table = scratch_[thread];
  BandValues* sums = table + kMostPatterns;
  std::fill(sums + others.first, sums + others.last, BandValues{});
  for (Index group = 0; group < ceil_div(markers.size(), kGroupMarkers); ++group) {
    BandValues values[kGroupMarkers];
    code_band(left, band, markers.piece(group, kGroupMarkers), values);
    kernels_.add_patterns(groups_[group], values, others, table, sums);
  }
  return sums;
}

}  // namespace cubreed::cpu
