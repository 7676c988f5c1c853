#pragma once

#include <numeric>
#include <vector>

#include "core/base/portable.h"

namespace cubreed::sparse {

/// Many lists, stored end to end, like the columns of a compressed sparse matrix.
template <class Item>
struct ListsOf {
  struct List {
    const Item* first;
    const Item* last;

    const Item* begin() const { return first; }
    const Item* end() const { return last; }
    Index size() const { return last - first; }
    const Item& operator[](Index k) const { return first[k]; }
  };

  std::vector<Index> starts{0};
  std::vector<Item> items;

  Index size() const { return static_cast<Index>(starts.size()) - 1; }
  Index total() const { return static_cast<Index>(items.size()); }
  List operator[](Index k) const { return joined({k, k + 1}); }
  List joined(Range lists) const {
    return {items.data() + starts[lists.first], items.data() + starts[lists.last]};
  }
  /// For a device, where all the items must be counted by an int.
  std::vector<int> int_starts() const { return {starts.begin(), starts.end()}; }
  /// Makes a list of the items that were added since the last call.
  void end_list() { starts.push_back(total()); }
};

using Lists = ListsOf<int>;

/// Sorts items into `count` lists, and keeps their order within each. `visit(add)` is called twice,
/// and each time calls `add(list, item)` for every item.
template <class Item, class Visit>
ListsOf<Item> sort_into_lists(Index count, const Visit& visit) {
  ListsOf<Item> lists;
  lists.starts.assign(count + 1, 0);
  visit([&](Index list, const Item&) { ++lists.starts[list + 1]; });
  std::partial_sum(lists.starts.begin(), lists.starts.end(), lists.starts.begin());
  lists.items.resize(lists.starts.back());
  std::vector<Index> next = lists.starts;
  visit([&](Index list, const Item& item) { lists.items[next[list]++] = item; });
  return lists;
}

/// Lists the members of each group, given the `group` of each.
inline Lists members_by_group(const std::vector<int>& group, Index groups) {
  return sort_into_lists<int>(groups, [&](const auto& add) {
    for (int member = 0; member < static_cast<int>(group.size()); ++member)
      add(group[member], member);
  });
}

}  // namespace cubreed::sparse
