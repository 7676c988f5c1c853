#pragma once

#include <algorithm>
#include <cstring>

#include "cpu/runtime/digit_loops.h"
#include "cpu/runtime/plain_loops.h"

// Kernels::multiply_listed() for hard calls, for any instruction set. That supplies the type `Sum`
// of cpu/runtime/digit_loops.h.
namespace cubreed::cpu::plain {

constexpr Index kStripBytes = Index{kBlock} * kLineBytes;

/// One marker's 32-bit sums for each digit.
template <class Sum>
struct DigitTotals {
  typename Sum::Words of[kDigits];

  std::int64_t total() const {
    static_assert(Index{kLongestRun} * kStrip * 3 * 128 * 257 <= INT32_MAX);
    const typename Sum::Words both = of[0] + of[1] * 256;
    std::int32_t low = 0;
    std::int32_t high = 0;
#pragma GCC unroll 16
    for (unsigned lane = 0; lane < sizeof both / 4; ++lane) {
      low += both[lane];
      high += of[2][lane];
    }
    return low + std::int64_t{high} * 65536;
  }
};

/// One marker's sums over a few strips.
template <class Sum>
struct DigitSums {
  static_assert(kDigits == 3);
  using Words = typename Sum::Words;
  Sum low;
  Sum middle;
  Sum high;

  // NOLINTNEXTLINE(modernize-use-equals-default): that would clear them in memory.
  DigitSums() {}

  void add(const Words& calls, const Words (&digits)[kDigits]) {
    low.add(calls, digits[0]);
    middle.add(calls, digits[1]);
    high.add(calls, digits[2]);
  }

  void add_to(DigitTotals<Sum>& totals) const {
    low.add_to(totals.of[0]);
    middle.add_to(totals.of[1]);
    high.add_to(totals.of[2]);
  }
};

/// Prefetches listed lines one at a time, in the order of their addresses. Some processors drop
/// most of a burst of prefetches, and serve those that go from strip to strip slowly.
class ListedLookahead {
 public:
  explicit ListedLookahead(const ListedStrips& from) : strip_(from.codes), list_(from.list) {}

  void prefetch() {
    __builtin_prefetch(strip_ + Index{list_.markers[place_]} * kLineBytes, 0, 2);
    const bool is_last = ++place_ >= list_.count;
    strip_ += is_last ? kStripBytes : 0;
    place_ = is_last ? 0 : place_;
  }

 private:
  const std::uint8_t* strip_;
  MarkerList list_;
  int place_ = 0;
};

/// Multiplies two markers at once, so that each load of the digits serves both.
template <class Sum>
void multiply_lines(const std::uint8_t* first, const std::uint8_t* second, int strips,
                    const Digits* digits, ListedLookahead& ahead, DigitTotals<Sum>* totals) {
  using Words = typename Sum::Words;
  DigitSums<Sum> of_first;
  DigitSums<Sum> of_second;
  for (Index strip = 0; strip < strips; ++strip) {
    for (unsigned byte = 0; byte < kLineBytes; byte += sizeof(Words)) {
      const Index at = strip * kStripBytes + byte;
      if (byte % 32 == 0) ahead.prefetch();
      if (sizeof(Words) == kLineBytes) ahead.prefetch();
      Words codes[2];
      Sum::load(first + at, codes[0]);
      Sum::load(second + at, codes[1]);
#pragma GCC unroll 4
      for (int shift = 0; shift < 4; ++shift) {
        Words own[kDigits];
#pragma GCC unroll 3
        for (int d = 0; d < kDigits; ++d) Sum::load(&digits[strip].of[shift][d][byte / 4], own[d]);
        of_first.add(codes[0] >> 2 * shift & kLowFields, own);
        of_second.add(codes[1] >> 2 * shift & kLowFields, own);
      }
    }
  }
  of_first.add_to(totals[0]);
  of_second.add_to(totals[1]);
}

template <class Sum>
void multiply_listed_calls(const ListedRun& run, const float* residual, float scale,
                           ProductSums& sums) {
  constexpr int kAtOnce = 2;  // Strips.
  static_assert(kAtOnce * 4 * kLineBytes / sizeof(typename Sum::Words) <= kStepsAtOnce);
  const auto [markers, count] = run.list;
  alignas(64) std::int32_t whole[kLongestRun * kStrip];
  DigitTotals<Sum> totals[kBlock];
  std::fill_n(totals, round_up(count, 2), DigitTotals<Sum>{});
  for (int k = 0; k < count; ++k) {
    const Index* start = run.missing_start + markers[k];
    prefetch_bytes(run.missing_slots + start[0], 2 * (start[1] - start[0]) + kLineBytes - 2);
  }
  for (int first = 0; first < run.strips; first += kAtOnce) {
    const int strips = std::min(kAtOnce, run.strips - first);
    const std::uint8_t* codes = run.codes + first * kStripBytes;
    const bool is_last = first + strips == run.strips;
    ListedLookahead ahead(is_last ? run.next
                                  : ListedStrips{codes + strips * kStripBytes, run.list});
    Digits digits[kAtOnce];
    for (int k = 0; k < strips; ++k) {
      const Index slot = Index{first + k} * kStrip;
      round_residuals(residual + slot, scale, whole + slot, sums);
      cut_digits(whole + slot, digits[k]);
    }
    for (int k = 0; k < count; k += 2) {
      multiply_lines(codes + Index{markers[k]} * kLineBytes,
                     codes + Index{markers[std::min(k + 1, count - 1)]} * kLineBytes, strips,
                     digits, ahead, totals + k);
    }
  }
  for (int k = 0; k < count; ++k) {
    const int marker = markers[k];
    std::int64_t missing = 0;
#pragma GCC unroll 4
    for (Index at = run.missing_start[marker]; at < run.missing_start[marker + 1]; ++at) {
      missing += whole[run.missing_slots[at]];
    }
    sums.missing[k] += missing;
    sums.by_code[k] += totals[k].total();
  }
}

}  // namespace cubreed::cpu::plain
