#include "core/pedigree/loops.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>
#include <utility>

namespace cubreed {
namespace {

/// Individuals who are all ancestors of each other: a strongly connected component. Their parents
/// are numbered among themselves, and any others count as unknown.
struct Tangle {
  std::vector<Parents> parents;
  std::vector<int> row;
};

/// Labels the strongly connected components by Tarjan's (1972) method, without recursion. A label
/// is the number of one of the component's members.
std::vector<int> label_components(const std::vector<Parents>& parents) {
  const int count = static_cast<int>(parents.size());
  std::vector<int> label(count, -1);
  std::vector<int> visit(count, -1);
  std::vector<int> earliest(count);
  std::vector<int> path;
  std::vector<int> unlabelled;
  int visits = 0;
  const auto enter = [&](int one) {
    visit[one] = earliest[one] = visits++;
    path.push_back(one);
    unlabelled.push_back(one);
  };
  for (int start = 0; start < count; ++start) {
    if (visit[start] < 0) enter(start);
    while (!path.empty()) {
      const int one = path.back();
      int unseen = kUnknownParent;
      parents[one].for_each([&](int parent) {
        if (visit[parent] < 0) {
          unseen = parent;
        } else if (label[parent] < 0) {
          earliest[one] = std::min(earliest[one], earliest[parent]);
        }
      });
      if (unseen != kUnknownParent) {
        enter(unseen);
        continue;
      }
      path.pop_back();
      for (; earliest[one] == visit[one] && label[one] < 0; unlabelled.pop_back()) {
        label[unlabelled.back()] = one;
      }
    }
  }
  return label;
}

/// Returns the components of `whole` that have a loop.
std::vector<Tangle> split(const Tangle& whole) {
  const std::vector<int> label = label_components(whole.parents);
  std::vector<int> tangle_of(label.size(), -1);
  std::vector<int> place(label.size());
  std::vector<int> members(label.size());
  for (std::size_t one = 0; one < label.size(); ++one) place[one] = members[label[one]]++;
  std::vector<Tangle> tangles;
  for (std::size_t one = 0; one < label.size(); ++one) {
    const auto within = [&](int parent) {
      return parent != kUnknownParent && label[parent] == label[one] ? place[parent]
                                                                     : kUnknownParent;
    };
    const Parents parents{within(whole.parents[one].sire), within(whole.parents[one].dam)};
    if (parents.sire == kUnknownParent && parents.dam == kUnknownParent) continue;
    int& tangle = tangle_of[label[one]];
    if (tangle < 0) {
      tangle = static_cast<int>(tangles.size());
      tangles.emplace_back();
    }
    tangles[tangle].parents.push_back(parents);
    tangles[tangle].row.push_back(whole.row[one]);
  }
  return tangles;
}

/// Returns a shortest loop through the tangle's first member, by breadth-first search.
Loop shortest_loop(const Tangle& tangle) {
  std::vector<int> reached_from(tangle.row.size(), -1);
  std::vector<int> queue{0};
  for (std::size_t next = 0; reached_from[0] < 0; ++next) {
    const int one = queue[next];
    tangle.parents[one].for_each([&](int parent) {
      if (reached_from[parent] >= 0) return;
      reached_from[parent] = one;
      queue.push_back(parent);
    });
  }
  Loop loop{reached_from[0]};
  while (loop.back() != 0) loop.push_back(reached_from[loop.back()]);
  std::reverse(loop.begin(), loop.end());
  return loop;
}

std::vector<Tangle> split_without(Tangle tangle, int offspring, int parent) {
  Parents& parents = tangle.parents[offspring];
  if (parents.sire == parent) parents.sire = kUnknownParent;
  if (parents.dam == parent) parents.dam = kUnknownParent;
  return split(tangle);
}

/// A link of a loop, with what speaks for cutting it. The greatest is cut.
struct Suspect {
  int birth_evidence;
  Index freed;
  int rows_below;
  int parent_place;

  bool operator>(const Suspect& other) const {
    return std::tie(birth_evidence, freed, rows_below) >
           std::tie(other.birth_evidence, other.freed, other.rows_below);
  }
};

int birth_evidence(double offspring, double parent) {
  if (std::isnan(offspring) || std::isnan(parent)) return 1;
  if (parent == offspring) return 2;
  return parent > offspring ? 3 : 0;
}

/// Rotates the loop so that the link to cut is from its last member to its first.
void choose_cut(const Tangle& tangle, const std::vector<double>& born, Loop& loop, Team& team) {
  const auto offspring_at = [&](int place) {
    return loop[(place + loop.size() - 1) % loop.size()];
  };
  std::vector<Suspect> suspects;
  for (int place = 0; place < static_cast<int>(loop.size()); ++place) {
    const int offspring = tangle.row[offspring_at(place)];
    const int parent = tangle.row[loop[place]];
    suspects.push_back(
        {birth_evidence(born[offspring], born[parent]), 0, parent - offspring, place});
  }
  std::stable_sort(suspects.begin(), suspects.end(), std::greater<>());
  // Each trial takes a pass over the tangle, so a very long loop has only its likeliest tried.
  constexpr std::size_t kMostTrials = 32;
  suspects.resize(std::min(suspects.size(), kMostTrials));
  while (suspects.back().birth_evidence < suspects.front().birth_evidence) suspects.pop_back();
  if (suspects.size() > 1) {
    for (Suspect& suspect : suspects) {
      team.poll();
      const int place = suspect.parent_place;
      suspect.freed = static_cast<Index>(tangle.row.size());
      for (const Tangle& left : split_without(tangle, offspring_at(place), loop[place])) {
        suspect.freed -= static_cast<Index>(left.row.size());
      }
    }
    std::stable_sort(suspects.begin(), suspects.end(), std::greater<>());
  }
  std::rotate(loop.begin(), loop.begin() + suspects.front().parent_place, loop.end());
}

}  // namespace

std::vector<Loop> find_loops(std::vector<Parents> parents, const std::vector<double>& born,
                             Index most, Team& team) {
  std::vector<int> rows(parents.size());
  std::iota(rows.begin(), rows.end(), 0);
  std::vector<Tangle> tangles = split({std::move(parents), std::move(rows)});
  std::reverse(tangles.begin(), tangles.end());
  std::vector<Loop> loops;
  while (!tangles.empty() && static_cast<Index>(loops.size()) < most) {
    team.poll();
    const Tangle tangle = std::move(tangles.back());
    tangles.pop_back();
    Loop loop = shortest_loop(tangle);
    choose_cut(tangle, born, loop, team);
    for (Tangle& left : split_without(tangle, loop.back(), loop.front())) {
      tangles.push_back(std::move(left));
    }
    for (int& member : loop) member = tangle.row[member];
    loops.push_back(std::move(loop));
  }
  return loops;
}

}  // namespace cubreed
