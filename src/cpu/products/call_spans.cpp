#include "cpu/products/call_spans.h"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace cubreed::cpu {
namespace {

constexpr Index kShortest = 1024;     // Individuals in a span.
constexpr Index kCallsPerPlace = 32;  // If more than one in so many is missing, no list is stored.

/// Gives each thread the same number of spans, as far as their lengths allow.
Index span_length(Index individuals, int threads) {
  const Index spans = round_up(ceil_div(individuals, CallSpans::kLongest), threads);
  return std::max(kShortest, round_up(ceil_div(individuals, spans), kLineCalls));
}

}  // namespace

CallSpans::CallSpans(const GenotypeView& calls, Team& team)
    : calls_(calls),
      length_(span_length(calls.individuals, team.size())),
      first_copied_(std::max<Index>(0, calls.markers - ceil_div(kLineBytes, calls.column_bytes()))),
      copy_(calls.column(first_copied_), calls.column(calls.markers)) {
  copy_.resize(copy_.size() + kLineBytes);
  list_missing(team);
}

double CallSpans::most_bytes(GenotypeShape shape) {
  const Index each_marker =
      2 * ceil_div(shape.individuals, kCallsPerPlace) + 8 * ceil_div(shape.individuals, kShortest);
  return static_cast<double>(each_marker) * static_cast<double>(shape.markers) +
         static_cast<double>(shape.column_bytes());
}

CallTile CallSpans::tile(Index span, Index first_marker) const {
  const Range own = individuals(span);
  CallTile tile;
  tile.lines = static_cast<int>(ceil_div(own.size(), kLineCalls));
  for (int k = 0; k < kTileMarkers; ++k) {
    const Index marker = std::min(first_marker + k, calls_.markers - 1);
    const std::uint8_t* column = marker < first_copied_
                                     ? calls_.column(marker)
                                     : &copy_[(marker - first_copied_) * calls_.column_bytes()];
    tile.columns[k] = column + own.first / 4;
  }
  return tile;
}

CallSpans::List CallSpans::missing(Index span, Index marker, Places& room) const {
  if (places_.empty()) return find_missing(span, marker, room);
  const Index* start = &start_[span * calls_.markers + marker];
  return {places_.data() + start[0], places_.data() + start[1]};
}

CallSpans::List CallSpans::find_missing(Index span, Index marker, Places& room) const {
  const Range own = individuals(span);
  const std::uint8_t* codes = calls_.column(marker) + own.first / 4;
  std::uint16_t* last = room;
  const auto add = [&](Index first, std::size_t bytes) {
    std::uint64_t word = 0;
    std::memcpy(&word, codes + first / 4, bytes);
    for (word &= word >> 1 & 0x5555555555555555U; word != 0; word &= word - 1) {
      *last++ = static_cast<std::uint16_t>(first + __builtin_ctzll(word) / 2);
    }
  };
  const Index in_words = own.size() / 32 * 32;
  for (Index first = 0; first < in_words; first += 32) add(first, 8);
  add(in_words, Calls::bytes(own.size() - in_words));
  // Users can edit the bits after the last individual.
  while (last != room && last[-1] >= own.size()) --last;
  return {room, last};
}

void CallSpans::list_missing(Team& team) {
  const auto for_each_list = [&](const auto& job) {
    team.for_each(ceil_div(calls_.markers, kTileMarkers), [&](Index piece) {
      const Range markers = Range{0, calls_.markers}.piece(piece, kTileMarkers);
      Places room;
      for (Index marker = markers.first; marker < markers.last; ++marker) {
        for (Index span = 0; span < count(); ++span) {
          job(span * calls_.markers + marker, find_missing(span, marker, room));
        }
      }
    });
  };
  std::vector<Index> start(count() * calls_.markers + 1);
  for_each_list([&](Index at, List list) { start[at + 1] = list.last - list.first; });
  std::partial_sum(start.begin(), start.end(), start.begin());
  missing_ = start.back();
  if (missing_ == 0 || missing_ * kCallsPerPlace > calls_.individuals * calls_.markers) return;
  start_ = std::move(start);
  places_.resize(missing_);
  for_each_list(
      [&](Index at, List list) { std::copy(list.first, list.last, places_.data() + start_[at]); });
}

}  // namespace cubreed::cpu
