#include "core/pedigree/pedigree.h"

#include <algorithm>
#include <numeric>

#include "core/base/errors.h"

namespace cubreed {
namespace {

std::vector<int> all_rows(std::size_t count) {
  std::vector<int> rows(count);
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

/// Returns the individuals with parents before their offspring. It leaves out those that are their
/// own ancestors, and all who descend from them.
std::vector<int> parents_first(const std::vector<Parents>& parents) {
  enum State : char { kUnseen, kOpen, kPlaced, kLooped };
  std::vector<State> state(parents.size(), kUnseen);
  std::vector<int> order;
  std::vector<int> path;  // In place of recursion, which a deep pedigree would overflow.
  for (int start = 0; start < static_cast<int>(parents.size()); ++start) {
    if (state[start] == kUnseen) path.push_back(start);
    while (!path.empty()) {
      const int last = path.back();
      state[last] = kOpen;
      int unseen = kUnknownParent;
      bool is_placed = true;
      parents[last].for_each([&](int parent) {
        if (state[parent] == kUnseen) unseen = parent;
        is_placed = is_placed && state[parent] == kPlaced;
      });
      if (unseen != kUnknownParent) {
        path.push_back(unseen);
        continue;
      }
      state[last] = is_placed ? kPlaced : kLooped;
      if (is_placed) order.push_back(last);
      path.pop_back();
    }
  }
  return order;
}

}  // namespace

Pedigree::Pedigree(const std::vector<Parents>& rows) : Pedigree(rows, all_rows(rows.size())) {}

Pedigree::Pedigree(const std::vector<Parents>& rows, const std::vector<int>& wanted)
    : individual(rows.size(), -1) {
  const std::vector<int> order = parents_first(rows);
  if (order.size() < rows.size()) throw DamagedError("The pedigree has a loop.");
  std::vector<int> depth(rows.size());
  for (const int one : order) {
    rows[one].for_each([&](int parent) { depth[one] = std::max(depth[one], depth[parent] + 1); });
  }
  std::vector<bool> is_taken(rows.size());
  for (const int one : wanted) is_taken[one] = true;
  for (auto one = order.rbegin(); one != order.rend(); ++one) {
    if (is_taken[*one]) rows[*one].for_each([&](int parent) { is_taken[parent] = true; });
  }
  for (int one = 0; one < static_cast<int>(rows.size()); ++one) {
    if (is_taken[one]) row.push_back(one);
  }
  const auto is_older = [&](int a, int b) { return depth[a] < depth[b]; };
  if (!std::is_sorted(row.begin(), row.end(), is_older))
    std::stable_sort(row.begin(), row.end(), is_older);
  parents.reserve(row.size());
  generation.reserve(row.size());
  const auto renumbered = [&](int parent) {
    return parent == kUnknownParent ? parent : individual[parent];
  };
  for (const int one : row) {
    individual[one] = size();
    parents.push_back({renumbered(rows[one].sire), renumbered(rows[one].dam)});
    generation.push_back(depth[one]);
  }
}

std::vector<int> Pedigree::individuals_of(const std::vector<int>& rows) const {
  std::vector<int> individuals;
  individuals.reserve(rows.size());
  for (const int one : rows) individuals.push_back(individual[one]);
  return individuals;
}

void pass_down(const Pedigree& pedigree, double* values) {
  for (int one = 0; one < pedigree.size(); ++one) {
    pedigree.parents[one].for_each([&](int parent) { values[one] += values[parent] / 2; });
  }
}

}  // namespace cubreed
