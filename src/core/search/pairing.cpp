#include "core/search/pairing.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace cubreed {
namespace {

/// Solves a min-cost flow by successive shortest paths (Ahuja, Magnanti and Orlin 1993). Each node
/// has a potential, chosen so that no arc with spare capacity has a negative reduced cost.
class Flow {
 public:
  Flow(Matrix cost, std::vector<int> sire_uses, int most_each)
      : cost_(cost),
        most_each_(most_each),
        spare_(std::move(sire_uses)),
        matings_(cost.rows * cost.columns),
        mates_(cost.rows),
        sires_(cost.rows),
        dams_(cost.columns) {
    for (Index dam = 0; dam < cost.columns; ++dam) {
      for (Index sire = 0; sire < cost.rows; ++sire) {
        if (reduced(sire, dam) < 0) dams_[dam].potential = -cost(sire, dam);
      }
    }
  }

  const std::vector<int>& matings() const { return matings_; }

  /// Gives the dam one more mating, and reassigns other matings as needed. Returns false if that is
  /// impossible.
  bool add(int first_dam) {
    const int last_sire = shortest_path(first_dam);
    if (last_sire < 0) return false;
    const double length = sires_[last_sire].distance;
    for (std::vector<Node>* side : {&sires_, &dams_}) {
      for (Node& node : *side) node.potential += std::min(node.distance, length);
    }
    --spare_[last_sire];
    for (int sire = last_sire; sire >= 0;) {
      const int dam = sires_[sire].from;
      if (count(sire, dam)++ == 0) mates_[sire].push_back(dam);
      sire = dams_[dam].from;
      if (sire >= 0 && --count(sire, dam) == 0)
        mates_[sire].erase(std::find(mates_[sire].begin(), mates_[sire].end(), dam));
    }
    return true;
  }

 private:
  struct Node {
    double potential = 0;
    double distance = HUGE_VAL;
    int from = -1;
    bool is_settled = false;
  };

  int& count(int sire, int dam) { return matings_[dam * cost_.rows + sire]; }
  double reduced(int sire, int dam) const {
    return cost_(sire, dam) + dams_[dam].potential - sires_[sire].potential;
  }

  /// Runs Dijkstra's method with only the sires, who are few, in its queue: reaching a dam at once
  /// updates the distances of all sires. Returns the nearest sire with a use to spare, or -1.
  int shortest_path(int first_dam) {
    for (std::vector<Node>* side : {&sires_, &dams_}) {
      for (Node& node : *side) node = {node.potential};
    }
    reach(first_dam, 0, -1);
    for (;;) {
      int nearest = -1;
      double least = HUGE_VAL;
      for (int sire = 0; sire < cost_.rows; ++sire) {
        if (!sires_[sire].is_settled && sires_[sire].distance < least)
          least = sires_[nearest = sire].distance;
      }
      if (nearest < 0 || spare_[nearest] > 0) return nearest;
      sires_[nearest].is_settled = true;
      for (const int dam : mates_[nearest])
        reach(dam, least + std::max(0.0, -reduced(nearest, dam)), nearest);
    }
  }

  void reach(int dam, double distance, int from) {
    if (distance >= dams_[dam].distance) return;
    dams_[dam].distance = distance;
    dams_[dam].from = from;
    for (int sire = 0; sire < cost_.rows; ++sire) {
      Node& node = sires_[sire];
      if (node.is_settled || std::isnan(cost_(sire, dam)) || count(sire, dam) == most_each_)
        continue;
      const double through = distance + std::max(0.0, reduced(sire, dam));
      if (through < node.distance) node = {node.potential, through, dam};
    }
  }

  Matrix cost_;
  int most_each_;
  std::vector<int> spare_;
  std::vector<int> matings_;
  std::vector<std::vector<int>> mates_;  // The dams that each sire is mated to.
  std::vector<Node> sires_;
  std::vector<Node> dams_;
};

}  // namespace

std::vector<int> pair_up(Matrix cost, const std::vector<int>& sire_uses,
                         const std::vector<int>& dam_uses, int most_each, Team& team) {
  Flow flow(cost, sire_uses, most_each);
  for (int dam = 0; dam < cost.columns; ++dam) {
    for (int use = 0; use < dam_uses[dam]; ++use) {
      if (!flow.add(dam)) return {};
      team.poll();
    }
  }
  return flow.matings();
}

}  // namespace cubreed
