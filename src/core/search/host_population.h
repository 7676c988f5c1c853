#pragma once

#include <utility>
#include <vector>

#include "core/search/evolution.h"
#include "core/search/selection.h"

namespace cubreed {

using Genes = std::vector<double>;

/// A population whose members are vectors of numbers on the host. Subclasses supply breed().
class HostPopulation : public SearchPopulation {
 public:
  explicit HostPopulation(const BreedingPlan& plan)
      : plan_(plan), members_(plan.members), fitness_(plan.members) {}

  void migrate() override {
    std::vector<std::pair<Genes, double>> emigrants;
    for (int which = 0; which < plan_.islands; ++which) {
      const Index best = best_member(fitness_.data(), plan_.island(which));
      emigrants.emplace_back(members_[best], fitness_[best]);
    }
    for (int which = 0; which < plan_.islands; ++which) {
      admit(emigrants[which].first, emigrants[which].second,
            plan_.island((which + 1) % plan_.islands));
    }
  }

  std::vector<double> fitness() override { return fitness_; }
  std::vector<double> solutions() override { return joined(members_); }

 protected:
  static std::vector<double> joined(const std::vector<Genes>& solutions) {
    std::vector<double> all;
    for (const Genes& genes : solutions) all.insert(all.end(), genes.begin(), genes.end());
    return all;
  }

  const Genes& parent(Range island, RandomStream& random) const {
    return members_[select_parent(plan_, fitness_.data(), island, random)];
  }

  void admit(const Genes& genes, double score, Range island) {
    const Index place = replaced_member(fitness_.data(), island, score,
                                        [&](Index k) { return members_[k] == genes; });
    if (place < 0) return;
    members_[place] = genes;
    fitness_[place] = score;
  }

  BreedingPlan plan_;
  std::vector<Genes> members_;
  std::vector<double> fitness_;
};

}  // namespace cubreed
