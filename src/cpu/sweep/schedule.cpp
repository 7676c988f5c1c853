#include "cpu/sweep/schedule.h"

#include <algorithm>

namespace cubreed::cpu {
namespace {

struct Grouping {
  int groups;
  int members;  // Of each group.
};

/// The unit of the costs is one chain's product and update on one strip.
Grouping cheapest_grouping(Index strips, int chains, int threads) {
  constexpr Index kReading = 1;  // Of a strip from memory, once for all of a group's chains.
  constexpr Index kScan = 2;
  constexpr Index kWaiting = 3;  // For the other members.
  const auto cost = [&](Grouping grouping) {
    const Index own = ceil_div(strips, grouping.members);
    return ceil_div(chains, grouping.groups) * (own + kScan) + own * kReading +
           (grouping.members > 1 ? kWaiting : 0);
  };
  Grouping best{std::min(chains, threads), 1};
  for (int groups = best.groups; groups >= 1; --groups) {
    // A member that would not lighten the busiest one's load is left out: it would only add waits.
    const Index own = ceil_div(strips, threads / groups);
    const Grouping grouping{groups, static_cast<int>(ceil_div(strips, own))};
    if (cost(grouping) < cost(best)) best = grouping;
  }
  return best;
}

}  // namespace

std::vector<Assignment> assign_threads(Index strips, int chains, int threads) {
  const auto [groups, members] = cheapest_grouping(strips, chains, threads);
  std::vector<Assignment> assignments;
  for (int group = 0; group < groups; ++group) {
    for (int member = 0; member < members; ++member) {
      assignments.push_back({group,
                             member,
                             members,
                             chains * group / groups,
                             chains * (group + 1) / groups,
                             {strips * member / members, strips * (member + 1) / members}});
    }
  }
  return assignments;
}

}  // namespace cubreed::cpu
