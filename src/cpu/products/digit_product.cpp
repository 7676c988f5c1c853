#include "cpu/products/digit_product.h"

#include <algorithm>
#include <memory>
#include <utility>

namespace cubreed::cpu {
namespace {

/// Returns `count` zeros that start on a cache line, and allocates only if `room` is too small.
template <class T>
T* aligned_zeros(std::vector<T>& room, Index count) {
  room.assign(count + kLineBytes, 0);
  void* first = room.data();
  std::size_t bytes = room.size() * sizeof(T);
  return static_cast<T*>(std::align(kLineBytes, count * sizeof(T), first, bytes));
}

/// Joins the sums of a vector's digits, which lie `stride` apart.
template <class T>
double join_digits(const T* sums, Index stride, int digits) {
  double total = 0;
  for (int d = digits - 1; d >= 0; --d) total = 256 * total + static_cast<double>(sums[d * stride]);
  return total;
}

void add_row(const VectorRow& from, VectorRow& to) {
  const VectorRow own = from;  // The compiler vectorises only if the two cannot overlap.
#pragma GCC unroll 4
  for (int k = 0; k < 4; ++k) to.of[k] += own.of[k];
}

}  // namespace

DigitProduct::DigitProduct(Executor& executor, const GenotypeView& calls, std::vector<double> mean)
    : executor_(executor),
      spans_(calls, executor.team()),
      mean_(std::move(mean)),
      thread_sums_(executor.team().size()) {}

double DigitProduct::most_bytes(GenotypeShape shape, Index vectors) {
  const Index each_cell = std::min<Index>(vectors * kMostDigits, kPassDigits) +
                          8 * std::min<Index>(round_up(vectors, 4), kPassVectors);
  const Index cells = std::max(shape.individuals, shape.markers) + kLineCalls;
  return CallSpans::most_bytes(shape) + static_cast<double>(each_cell * cells + 8 * shape.markers);
}

void DigitProduct::multiply(Matrix by_marker, Matrix by_individual, int bits) {
  const int digits = digits_for(bits);
  Team& team = executor_.team();
  for_each_pass(by_marker, by_individual, kPassDigits / digits, [&](Matrix from, Matrix to) {
    round(from, digits, true);
    team.for_each(spans_.count(), team.size(),
                  [&](Index span, int thread) { sum_markers(span, thread_sums_[thread], to); });
  });
}

void DigitProduct::multiply_transposed(Matrix by_individual, Matrix by_marker, int bits) {
  const int digits = digits_for(bits);
  Team& team = executor_.team();
  // Several tiles share a span's vectors in the cache, as long as each thread has many pieces.
  const Range markers{0, by_marker.columns};
  const Index at_once =
      kTileMarkers * std::clamp<Index>(markers.last / kTileMarkers / (16 * team.size()), 1, 8);
  for_each_pass(by_individual, by_marker, kPassDigits / digits, [&](Matrix from, Matrix to) {
    round(from, digits, false);
    team.for_each(ceil_div(markers.last, at_once), team.size(), [&](Index piece, int thread) {
      sum_individuals(markers.piece(piece, at_once), thread_sums_[thread], to);
    });
  });
}

void DigitProduct::round(Matrix vectors, int digits, bool are_by_marker) {
  rounded_ = {vectors, peak_, digits};
  const int count = rounded_.vectors();
  std::fill_n(peak_, count, 0);
  for (Index at = 0; at < vectors.columns; ++at) {
    for (int v = 0; v < count; ++v) peak_[v] = std::max(peak_[v], size_bits(vectors(v, at)));
  }
  const SumRounded sum{rounded_, are_by_marker ? mean_.data() : nullptr, total_};
  executor_.sum(count, sum.shape(0), sum);
  stride_ = round_up(vectors.columns, kLineCalls);
  std::int8_t* rows = first_digit_ = aligned_zeros(digits_, stride_ * rounded_.all_digits());
  whole_.resize(stride_ * ceil_div(count, 4));
  executor_.each(1, vectors.columns, [=](int, Index at) {
    std::int8_t* column = rows + (are_by_marker ? at : digit_place(at));
    for (int v = 0; v < round_up(count, 4); ++v) {
      const double whole = v < count ? rounded_.whole(v, at) : 0;
      whole_[v / 4 * stride_ + at].of[v % 4] = whole;
      const std::uint64_t bytes = signed_digits(whole);
      for (int d = 0; d < digits && v < count; ++d) {
        column[(v * digits + d) * stride_] = static_cast<std::int8_t>(bytes >> 8 * d);
      }
    }
  });
}

DigitRows DigitProduct::digits_from(Index first) const {
  return {first_digit_ + first, stride_, rounded_.all_digits()};
}

/// Calls `job(four, marker, list)` with each marker's missing calls, for each four vectors. So few
/// vectors stay in cache for the length of a span.
template <class Job>
void DigitProduct::for_each_list(Index span, Range markers, const Job& job) const {
  if (!spans_.has_missing()) return;
  CallSpans::Places room;
  for (Index four = 0; 4 * four < rounded_.vectors(); ++four) {
    for (Index marker = markers.first; marker < markers.last; ++marker) {
      job(four, marker, spans_.missing(span, marker, room));
    }
  }
}

void DigitProduct::sum_markers(Index span, ThreadSums& sums, Matrix to) const {
  const Range individuals = spans_.individuals(span);
  const Index count = individuals.size();
  const Range markers{0, rounded_.cells.columns};
  sums.totals.assign(count * ceil_div(to.rows, 4), {});
  for (Index piece = 0; piece * kLongestSum < markers.last; ++piece) {
    add_tiles(span, markers.piece(piece, kLongestSum), sums);
  }
  for_each_list(span, markers, [&](Index four, Index marker, CallSpans::List list) {
    VectorRow change = whole_[four * stride_ + marker];
    for (double& cell : change.of) cell *= mean_[marker] - Calls::kMissing;
    VectorRow* totals = &sums.totals[four * count];
    for (const std::uint16_t i : list) add_row(change, totals[i]);
  });
  for (Index i = 0; i < count; ++i) {
    for (int v = 0; v < to.rows; ++v) {
      const double sum = sums.totals[v / 4 * count + i].of[v % 4];
      to(v, individuals.first + i) = rounded_.restore(v, sum - total_[v]);
    }
  }
}

void DigitProduct::add_tiles(Index span, Range markers, ThreadSums& sums) const {
  const Index count = spans_.individuals(span).size();
  const int digits = rounded_.digits;
  const Index each_line = Index{rounded_.all_digits()} * kLineCalls;
  std::int32_t* cells = aligned_zeros(sums.by_individual, ceil_div(count, kLineCalls) * each_line);
  CallTile next = spans_.tile(span, markers.first);
  for (Index first = markers.first; first < markers.last; first += kTileMarkers) {
    const CallTile tile = std::exchange(next, spans_.tile(span, first + kTileMarkers));
    executor_.instruction_set().digits.sum_markers(tile, next, digits_from(first), cells);
  }
  for (int v = 0; v < rounded_.vectors(); ++v) {
    for (Index i = 0; i < count; ++i) {
      const Index place = i / kLineCalls * each_line + v * digits * kLineCalls + sum_place(i);
      sums.totals[v / 4 * count + i].of[v % 4] += join_digits(cells + place, kLineCalls, digits);
    }
  }
}

void DigitProduct::sum_individuals(Range markers, ThreadSums& sums, Matrix to) const {
  const Index count = markers.size();
  const int digits = rounded_.digits;
  const Index each_tile = Index{rounded_.all_digits()} * kTileMarkers;
  sums.by_marker.assign(ceil_div(count, kTileMarkers) * each_tile, 0);
  sums.totals.assign(count * ceil_div(to.rows, 4), {});
  for (Index span = 0; span < spans_.count(); ++span) add_span(span, markers, sums);
  for (Index k = 0; k < count; ++k) {
    const std::int64_t* own = &sums.by_marker[k / kTileMarkers * each_tile + k % kTileMarkers];
    for (int v = 0; v < to.rows; ++v) {
      const double by_code = join_digits(own + v * digits * kTileMarkers, kTileMarkers, digits);
      const double missing = sums.totals[v / 4 * count + k].of[v % 4];
      to(v, markers.first + k) = rounded_.restore(
          v, centred_product(by_code, missing, total_[v], mean_[markers.first + k]));
    }
  }
}

void DigitProduct::add_span(Index span, Range markers, ThreadSums& sums) const {
  const Index first_individual = spans_.individuals(span).first;
  CallTile next = spans_.tile(span, markers.first);
  for (Index first = markers.first; first < markers.last; first += kTileMarkers) {
    const CallTile tile = next;
    next = first + kTileMarkers < markers.last
               ? spans_.tile(span, first + kTileMarkers)
               : spans_.tile(std::min(span + 1, spans_.count() - 1), markers.first);
    executor_.instruction_set().digits.sum_individuals(
        tile, next, digits_from(first_individual),
        &sums.by_marker[(first - markers.first) * rounded_.all_digits()]);
  }
  // Each total runs on from span to span, so it does not depend on their length.
  for_each_list(span, markers, [&](Index four, Index marker, CallSpans::List list) {
    VectorRow& stored = sums.totals[four * markers.size() + marker - markers.first];
    const VectorRow* whole = &whole_[four * stride_ + first_individual];
    VectorRow total = stored;
    for (const std::uint16_t i : list) add_row(whole[i], total);
    stored = total;
  });
}

}  // namespace cubreed::cpu
