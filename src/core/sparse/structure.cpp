#include "core/sparse/structure.h"

#include <stdexcept>
#include <utility>

namespace cubreed::sparse {

Structure::Structure(const Graph& graph, const Analysis& analysis,
                     const std::vector<int>& held_order)
    : position_(graph.equations()), owner_(graph.equations()) {
  int next = 0;
  for (int s = 0; s < analysis.supernodes.size(); ++s) {
    const int first = next;
    for (const int node : analysis.supernodes[s]) {
      for (int k = graph.first[node]; k < graph.first[node + 1]; ++k) {
        owner_[next] = s;
        position_[k] = next++;
      }
    }
    supernodes_.push_back({first, next - first});
  }
  const int first_held = graph.first[graph.free_nodes()];
  for (std::size_t k = 0; k < held_order.size(); ++k)
    position_[first_held + k] = first_held + held_order[k];
  find_reaches(graph, analysis);
  for (int s = 0; s < branches(); ++s) {
    const Supernode& own = supernodes_[s];
    supernodes_[s + 1].offset = own.offset + own.width * (own.width + reach(s).size());
    longest_reach_ = std::max(longest_reach_, reach(s).size());
  }
}

/// A supernode reaches what its own nodes are linked to, and what its children reach.
void Structure::find_reaches(const Graph& graph, const Analysis& analysis) {
  std::vector<int> latest(equations(), -1);
  std::vector<int> first_child(supernodes_.size(), -1);
  std::vector<int> sibling(supernodes_.size(), -1);
  std::vector<int> found;
  reach_.items.reserve(static_cast<Index>(analysis.indices));
  for (int s = 0; s < branches(); ++s) {
    const auto add = [&](int at) {
      if (owner_[at] > s && std::exchange(latest[at], s) != s) found.push_back(at);
    };
    found.clear();
    for (int child = first_child[s]; child >= 0; child = sibling[child]) {
      for (const int at : reach(child)) add(at);
    }
    for (const int node : analysis.supernodes[s]) {
      for (const int other : graph.links[node]) {
        for (int k = graph.first[other]; k < graph.first[other + 1]; ++k) add(position_[k]);
      }
    }
    std::sort(found.begin(), found.end());
    if (!found.empty()) sibling[s] = std::exchange(first_child[owner_[found[0]]], s);
    reach_.items.insert(reach_.items.end(), found.begin(), found.end());
    reach_.end_list();
  }
  reach_.end_list();
  if (reach_.total() != static_cast<Index>(analysis.indices))
    throw std::logic_error("A sparse factor's size is not what its analysis found.");
}

Index Structure::place(Index equation, Index other) const {
  const int row = std::min(position_[equation], position_[other]);
  const int at = std::max(position_[equation], position_[other]);
  const Supernode& own = supernodes_[owner_[row]];
  Index column = at - own.first;
  if (column >= own.width) {
    const Lists::List later = reach(owner_[row]);
    const int* found = std::lower_bound(later.begin(), later.end(), at);
    if (found == later.end() || *found != at)
      throw std::logic_error("A cell lies outside a sparse factor.");
    column = own.width + (found - later.begin());
  }
  return own.offset + column * own.width + (row - own.first);
}

Overlap Structure::overlap(int s, Index from, int* scratch) const {
  const Lists::List own = reach(s);
  const Supernode& target = supernodes_[owner_[own[from]]];
  const Lists::List later = reach(owner_[own[from]]);
  Index j = from;
  for (; j < own.size() && own[j] < target.own().last; ++j) scratch[j] = own[j] - target.first;
  const Range rows{from, j};
  // The rest of the reach is all within the target's, and often fills most of it.
  for (const int* found = later.begin(); j < own.size(); ++j, ++found) {
    if (*found != own[j]) found = std::lower_bound(found, later.end() - (own.size() - j), own[j]);
    scratch[j] = target.width + static_cast<int>(found - later.begin());
  }
  return {rows, target, scratch};
}

}  // namespace cubreed::sparse
