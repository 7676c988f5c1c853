#include "core/bayes/mixed/ancestry.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/fixed/joint_draw.h"

namespace cubreed {
namespace {

using fixed::Compressed;

/// Writes the stages around the solve, whose own cells of the working vector follow the levels.
class Planner {
 public:
  Planner(const LevelPedigree& pedigree, const ImputationSpec& spec, ImputationPlan& plan)
      : pedigree_(pedigree),
        spec_(spec),
        plan_(plan),
        levels_(pedigree.levels()),
        place_(levels_, kOther),
        offspring_(pedigree.offspring()) {
    for (const int level : spec.genotyped) place_[level] = kGenotyped;
    for (int j = 0; j < spec.factor.columns(); ++j) place_[spec.ancestors[j]] = j;
    to_genotyped_ = Compressed::gather(spec.factor.columns(), levels_,
                                       [&](const auto& put) { list_links(put); });
  }

  void plan() {
    const std::vector<int> solve = take_solve();
    const Compressed to_ancestors = to_genotyped_.transposed();
    for (int j = 0; j < spec_.factor.columns(); ++j) {
      to_ancestors.for_each(j, [&](int level, double cell) { plan_.sums.add(level, -cell); });
      end_sum(levels_ + j);
    }
    end_stage(plan_.spread);
    plan_.spread.insert(plan_.spread.end(), solve.begin(), solve.end());
    pass_down();
    pass_up();
    plan_.collect.insert(plan_.collect.end(), solve.begin(), solve.end());
    for (const int level : spec_.genotyped) {
      add_with_offspring(level);
      to_genotyped_.for_each(level,
                             [&](int j, double cell) { plan_.sums.add(solved_ + j, -cell); });
      end_sum(level);
    }
    end_stage(plan_.collect);
  }

 private:
  static constexpr int kGenotyped = -1;
  static constexpr int kOther = -2;

  /// Calls `put(ancestor, genotyped level, cell)` for the parts of the cells of A^ng.
  template <class Put>
  void list_links(const Put& put) const {
    for (int i = 0; i < levels_; ++i) {
      if (place_[i] == kOther) continue;
      const fixed::Cell row[] = {{i, 1}, {pedigree_.sire[i], -0.5}, {pedigree_.dam[i], -0.5}};
      for (const fixed::Cell& a : row) {
        for (const fixed::Cell& g : row) {
          if (a.row < 0 || g.row < 0 || place_[a.row] < 0 || place_[g.row] != kGenotyped) continue;
          put(place_[a.row], g.row, a.value * g.value / pedigree_.variance[i]);
        }
      }
    }
  }

  /// Returns the solve's stages.
  std::vector<int> take_solve() {
    fixed::JointDraw solve = fixed::plan_joint_draw(spec_.factor);
    for (int& cell : solve.sums.row) cell += static_cast<int>(levels_);
    for (int& cell : solve.target) cell += static_cast<int>(levels_);
    solve.sums.rows += levels_;
    solved_ = levels_ + solve.change;
    plan_.sums = std::move(solve.sums);
    plan_.target = std::move(solve.target);
    plan_.stage = std::move(solve.stage);
    std::vector<int> stages(plan_.stage.size() - 1);
    std::iota(stages.begin(), stages.end(), 0);
    return stages;
  }

  void pass_down() {
    for (int j = 0; j < spec_.factor.columns(); ++j) {
      plan_.sums.add(solved_ + j, 1);
      end_sum(spec_.ancestors[j]);
    }
    for (std::size_t k = 0; k + 1 < pedigree_.generation.size(); ++k) {
      for (int i = pedigree_.generation[k]; i < pedigree_.generation[k + 1]; ++i) {
        if (place_[i] != kOther) continue;
        for (const int parent : {pedigree_.sire[i], pedigree_.dam[i]}) {
          if (parent >= 0) plan_.sums.add(parent, 0.5);
        }
        end_sum(i);
      }
      end_stage(plan_.spread);
    }
  }

  void pass_up() {
    for (std::size_t k = pedigree_.generation.size() - 1; k > 0; --k) {
      for (int i = pedigree_.generation[k - 1]; i < pedigree_.generation[k]; ++i) {
        if (place_[i] != kOther || offspring_.start[i + 1] == offspring_.start[i]) continue;
        add_with_offspring(i);
        end_sum(i);
      }
      end_stage(plan_.collect);
    }
    for (int j = 0; j < spec_.factor.columns(); ++j) {
      add_with_offspring(spec_.ancestors[j]);
      end_sum(levels_ + j);
    }
    end_stage(plan_.collect);
  }

  /// The level's own cell, and half of those of its offspring that get the mean of their parents.
  void add_with_offspring(int level) {
    plan_.sums.add(level, 1);
    for (int at = offspring_.start[level]; at < offspring_.start[level + 1]; ++at) {
      const int child = offspring_.row[at] / 2;
      if (place_[child] == kOther) plan_.sums.add(child, 0.5);
    }
  }

  void end_sum(Index target) {
    plan_.sums.end_column();
    plan_.target.push_back(static_cast<int>(target));
  }

  void end_stage(std::vector<int>& product) {
    if (plan_.sums.columns() == plan_.stage.back()) return;
    product.push_back(static_cast<int>(plan_.stage.size()) - 1);
    plan_.stage.push_back(plan_.sums.columns());
  }

  const LevelPedigree& pedigree_;
  const ImputationSpec& spec_;
  ImputationPlan& plan_;
  Index levels_;
  std::vector<int> place_;  // By level: its place among the ancestors, or what else it is.
  Compressed offspring_;
  Compressed to_genotyped_;  // A^ng, with a column for every level.
  Index solved_ = 0;         // The first cell of the solution.
};

}  // namespace

bool LevelPedigree::is_in_order() const {
  if (generation.front() != 0 || generation.back() != levels() ||
      !std::is_sorted(generation.begin(), generation.end())) {
    return false;
  }
  for (std::size_t k = 0; k + 1 < generation.size(); ++k) {
    for (int i = generation[k]; i < generation[k + 1]; ++i) {
      if (std::max(sire[i], dam[i]) >= generation[k]) return false;
    }
  }
  return true;
}

Compressed LevelPedigree::offspring() const {
  Compressed lists = Compressed::gather(2 * levels(), levels(), [&](const auto& put) {
    for (int i = 0; i < levels(); ++i) {
      if (sire[i] >= 0) put(2 * i, sire[i], 1);
      if (dam[i] >= 0) put(2 * i + 1, dam[i], 1);
    }
  });
  lists.value = {};
  return lists;
}

ImputationPlan::ImputationPlan(const LevelPedigree& pedigree, const ImputationSpec& spec) {
  Planner(pedigree, spec, *this).plan();
}

void ImputationPlan::run(const std::vector<int>& stages, std::vector<double>& work) const {
  for (const int k : stages) {
    for (int sum = stage[k]; sum < stage[k + 1]; ++sum) {
      double total = 0;
      sums.for_each(sum, [&](int cell, double multiple) { total += multiple * work[cell]; });
      work[target[sum]] = total;
    }
  }
}

}  // namespace cubreed
