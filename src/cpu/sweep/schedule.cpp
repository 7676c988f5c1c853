#include "cpu/sweep/schedule.h"

#include <algorithm>

namespace cubreed::cpu {
namespace {

struct Grouping {
  int groups;
  int members;  // Of each group.
};

/// The unit of the costs is one chain's product and update on one strip.
Grouping cheapest_grouping(Index strips, int chains, int columns, int threads) {
  constexpr Index kReading = 1;  // Of a strip from memory, once for all of a group's chains.
  constexpr Index kScan = 2;
  // For each other member. A group goes at the pace of its slowest, and on a shared host that is
  // often one whose core is busy with something else.
  constexpr Index kWaiting = 1;
  const auto cost = [&](Grouping grouping) {
    const Index own = ceil_div(strips, grouping.members);
    return ceil_div(chains, grouping.groups) * columns * (own + kScan) + own * kReading +
           (grouping.members - 1) * kWaiting;
  };
  Grouping best{std::min(chains, threads), 1};
  for (int groups = best.groups; groups >= 1; --groups) {
    for (int members = 1; members <= std::min<Index>(threads / groups, strips); ++members) {
      if (cost({groups, members}) < cost(best)) best = {groups, members};
    }
  }
  return best;
}

}  // namespace

std::vector<Assignment> assign_threads(Index strips, int chains, int columns, int threads) {
  const int runs = chains / columns;
  const auto [groups, members] = cheapest_grouping(strips, runs, columns, threads);
  std::vector<Assignment> assignments;
  for (int group = 0; group < groups; ++group) {
    for (int member = 0; member < members; ++member) {
      assignments.push_back({group,
                             member,
                             members,
                             runs * group / groups * columns,
                             runs * (group + 1) / groups * columns,
                             {strips * member / members, strips * (member + 1) / members}});
    }
  }
  return assignments;
}

}  // namespace cubreed::cpu
