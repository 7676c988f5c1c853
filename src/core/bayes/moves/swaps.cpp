#include "core/bayes/moves/swaps.h"

#include <algorithm>
#include <bitset>
#include <tuple>

namespace cubreed {
namespace {

/// Two loci that may be paired, numbered within their window.
struct Link {
  /// The logarithm of 1 - |r| in steps of the root of 2, which are so coarse that rounding errors
  /// seldom change it. It rises each time that the link is used, so that weaker links get a turn.
  int cost;
  int first;
  int second;

  bool operator<(const Link& other) const {
    return std::tie(cost, first, second) < std::tie(other.cost, other.first, other.second);
  }
};

/// Appends the cheapest links from `locus` to the later loci before `end`.
void add_links(const std::vector<float>& near, Index locus, Index end, std::vector<Link>& links) {
  constexpr double kLeastCorrelation = 0.6;
  constexpr double kNearest = 1.0 / 256;
  constexpr Index kMostLinks = 4;
  const auto earlier = static_cast<Index>(links.size());
  const float* cells = &near[locus * kPairReach];
  for (Index other = locus + 1; other < std::min(end, locus + kPairReach); ++other) {
    const double squares = static_cast<double>(cells[0]) * near[other * kPairReach];
    const double cross = square(cells[other - locus]);
    if (!(squares > 0 && cross > square(kLeastCorrelation) * squares)) continue;
    const double apart = std::max(1 - std::sqrt(cross / squares), kNearest);
    links.push_back({static_cast<int>(std::lround(2 * std::log2(apart))),
                     static_cast<int>(locus % kPairWindow), static_cast<int>(other % kPairWindow)});
  }
  std::sort(links.begin() + earlier, links.end());
  links.resize(std::min(static_cast<Index>(links.size()), earlier + kMostLinks));
}

/// Takes the links in order of cost, and keeps each whose loci are both still free.
void pair_window(std::vector<Link>& links, std::uint8_t* ahead) {
  std::sort(links.begin(), links.end());
  std::bitset<kPairWindow> is_taken;
  for (Link& link : links) {
    if (is_taken[link.first] || is_taken[link.second]) continue;
    is_taken.set(link.first).set(link.second);
    ahead[link.first] = link.second - link.first;
    link.cost += 3;
  }
}

}  // namespace

Pairings pair_neighbours(const std::vector<float>& near, const std::vector<Index>& set_ends,
                         Team& team) {
  const Index padded = static_cast<Index>(near.size()) / kPairReach;
  Pairings pairings(kPairings * padded);
  team.for_each(padded / kPairWindow, [&](Index window) {
    const Range loci{window * kPairWindow, std::min((window + 1) * kPairWindow, set_ends.back())};
    std::vector<Link> links;
    for (Index locus = loci.first; locus < loci.last; ++locus) {
      const Index set_end = *std::upper_bound(set_ends.begin(), set_ends.end(), locus);
      add_links(near, locus, std::min(loci.last, set_end), links);
    }
    for (int k = 0; k < kPairings; ++k) pair_window(links, &pairings[k * padded + loci.first]);
  });
  return pairings;
}

}  // namespace cubreed
