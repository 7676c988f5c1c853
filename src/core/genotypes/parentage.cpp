#include "core/genotypes/parentage.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/base/bits.h"

namespace cubreed {
namespace {

using Bits = std::uint64_t;

/// Counts the set bits of up to 31 words. The package is built for processors that have no
/// instruction for that.
class BitCount {
 public:
  void add(Bits bits) {
    bits -= bits >> 1 & 0x5555555555555555U;
    bits = (bits & 0x3333333333333333U) + (bits >> 2 & 0x3333333333333333U);
    by_byte_ += (bits + (bits >> 4)) & 0x0F0F0F0F0F0F0F0FU;
  }

  int total() const {
    const Bits pairs = (by_byte_ & 0x00FF00FF00FF00FFU) + (by_byte_ >> 8 & 0x00FF00FF00FF00FFU);
    return static_cast<int>(pairs * 0x0001000100010001U >> 48);
  }

 private:
  Bits by_byte_ = 0;
};

Bits missing(CallWord calls) { return calls.low & calls.high; }

/// What a test finds at 64 markers.
struct Findings {
  Bits uncalled;
  Bits conflicts;
};

/// Adds up `test(word)` over a row, and stops after any run at which `is_enough(sum)`.
template <class Test, class IsEnough>
Conflicts count_conflicts(Index words, const Test& test, const IsEnough& is_enough) {
  Conflicts sum;
  for (Index first = 0; first < words && !is_enough(sum); first += CallRows::kRunWords) {
    BitCount called;
    BitCount conflicts;
    for (Index k = 0; k < CallRows::kRunWords; ++k) {
      const Findings found = test(first + k);
      called.add(~found.uncalled);
      conflicts.add(found.conflicts);
    }
    sum.markers += called.total();
    sum.count += conflicts.total();
  }
  return sum;
}

bool never(Conflicts /*sum*/) { return false; }

auto opposing_test(const CallWord* one, const CallWord* other) {
  return [=](Index k) {
    return Findings{missing(one[k]) | missing(other[k]),
                    ~(one[k].low | other[k].low) & (one[k].high ^ other[k].high)};
  };
}

}  // namespace

void make_call_rows(const GenotypeView& calls, const std::vector<int>& markers, Team& team,
                    CallWord* rows) {
  constexpr Index kIndividuals = 1024;
  const auto count = static_cast<Index>(markers.size());
  const Index words = CallRows::words_for(count);
  team.for_each(ceil_div(calls.individuals, kIndividuals), [&](Index range) {
    const Index last = std::min(calls.individuals, (range + 1) * kIndividuals);
    for (Index word = 0; word < words; ++word) {
      for (Index first = range * kIndividuals; first < last; first += 32) {
        const Index size = std::min<Index>(32, last - first);
        Bits square[64];
        std::fill_n(square, 64, ~Bits{0});
        for (Index k = 0; k < 64 && 64 * word + k < count; ++k) {
          const std::uint8_t* from = calls.column(markers[64 * word + k]) + first / 4;
          if (size == 32) std::memcpy(square + k, from, sizeof(Bits));
          if (size < 32) std::memcpy(square + k, from, Calls::bytes(size));
        }
        transpose_bits(square);
        for (Index i = 0; i < size; ++i) {
          rows[(first + i) * words + word] = {square[2 * i], square[2 * i + 1]};
        }
      }
    }
  });
}

Conflicts count_opposing(const CallRows& calls, Index one, Index other) {
  return count_conflicts(calls.words, opposing_test(calls.row(one), calls.row(other)), never);
}

Conflicts count_unexplained(const CallRows& calls, Index offspring, Index sire, Index dam) {
  const auto test = [&](Index k) {
    const CallWord own = calls.row(offspring)[k];
    const CallWord one = calls.row(sire)[k];
    const CallWord other = calls.row(dam)[k];
    const Bits alike = ~(one.low | other.low | (one.high ^ other.high));
    return Findings{missing(own) | missing(one) | missing(other),
                    alike & ~missing(own) & (own.low | (own.high ^ one.high))};
  };
  return count_conflicts(calls.words, test, never);
}

std::vector<PossibleParent> search_parents(const CallRows& calls, const ParentSearch& search,
                                           Team& team) {
  // A Poisson count passes this limit with a chance below 1e-9.
  const auto is_excluded = [rate = search.rate](Conflicts sum) {
    const double expected = rate * sum.markers;
    const double excess = sum.count - expected - 7;
    return excess > 0 && excess * excess > 36 * expected;
  };
  constexpr Index kOffspring = 128;
  constexpr Index kCandidates = 4096;
  const auto count = static_cast<Index>(search.offspring.size());
  const Index ranges = ceil_div(calls.individuals, kCandidates);
  std::vector<std::vector<PossibleParent>> found(ceil_div(count, kOffspring) * ranges);
  team.for_each(static_cast<Index>(found.size()), [&](Index task) {
    const Index from = task / ranges * kOffspring;
    const Index first = task % ranges * kCandidates;
    for (Index parent = first; parent < std::min(calls.individuals, first + kCandidates);
         ++parent) {
      for (Index k = from; k < std::min(count, from + kOffspring); ++k) {
        const int own = search.offspring[k];
        const Conflicts sum = count_conflicts(
            calls.words, opposing_test(calls.row(own), calls.row(parent)), is_excluded);
        if (own != parent && !is_excluded(sum) && sum.markers >= search.least_markers) {
          found[task].push_back({own, static_cast<int>(parent), sum});
        }
      }
    }
  });
  std::vector<PossibleParent> all;
  for (const auto& some : found) all.insert(all.end(), some.begin(), some.end());
  return all;
}

}  // namespace cubreed
