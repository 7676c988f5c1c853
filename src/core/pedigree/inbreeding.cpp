#include "core/pedigree/inbreeding.h"

#include <algorithm>
#include <memory>
#include <tuple>

#include "core/pedigree/lanes.h"

namespace cubreed {
namespace {

/// An offspring of two different known parents. The `common` one has the more offspring.
struct Birth {
  int common;
  int mate;
  int offspring;
};

/// Sorted by the common parent, and so by its generation.
std::vector<Birth> list_births(const Pedigree& pedigree) {
  std::vector<int> offspring(pedigree.size());
  for (const Parents& parents : pedigree.parents) {
    parents.for_each([&](int parent) { ++offspring[parent]; });
  }
  std::vector<Birth> births;
  for (int one = 0; one < pedigree.size(); ++one) {
    const auto [sire, dam] = pedigree.parents[one];
    if (sire == kUnknownParent || dam == kUnknownParent || sire == dam) continue;
    births.push_back(offspring[sire] >= offspring[dam] ? Birth{sire, dam, one}
                                                       : Birth{dam, sire, one});
  }
  std::sort(births.begin(), births.end(), [](const Birth& a, const Birth& b) {
    return std::tie(a.common, a.offspring) < std::tie(b.common, b.offspring);
  });
  return births;
}

/// Some individuals and all their ancestors, by generation.
class Ancestry {
 public:
  explicit Ancestry(const Pedigree& pedigree)
      : pedigree_(pedigree), is_listed_(pedigree.size()), by_generation_(pedigree.generations()) {}

  void add(int individual) {
    if (is_listed_[individual]) return;
    is_listed_[individual] = true;
    const int generation = pedigree_.generation[individual];
    by_generation_[generation].push_back(individual);
    generations_ = std::max(generations_, generation + 1);
  }

  /// Adds the ancestors, and visits everyone before its parents.
  template <class Visit>
  void trace_up(const Visit& visit) {
    for (int generation = generations_ - 1; generation >= 0; --generation) {
      for (const int one : by_generation_[generation]) {
        pedigree_.parents[one].for_each([&](int parent) { add(parent); });
        visit(one);
      }
    }
  }

  template <class Visit>
  void visit_down(const Visit& visit) const {
    for (int generation = 0; generation < generations_; ++generation) {
      for (const int one : by_generation_[generation]) visit(one);
    }
  }

  /// Forgets everyone, and zeroes their `values`.
  void clear(std::vector<Lanes>& values) {
    visit_down([&](int one) {
      is_listed_[one] = false;
      values[one].setZero();
    });
    for (; generations_ > 0; --generations_) by_generation_[generations_ - 1].clear();
  }

 private:
  const Pedigree& pedigree_;
  std::vector<bool> is_listed_;
  std::vector<std::vector<int>> by_generation_;
  int generations_ = 0;
};

/// One thread's work space. It traces up to `kLanes` common parents at once, which in a deep
/// pedigree have most of their ancestors in common.
class FamilyTracer {
 public:
  explicit FamilyTracer(const Pedigree& pedigree)
      : pedigree_(pedigree),
        own_(pedigree),
        mates_(pedigree),
        values_(pedigree.size(), Lanes::Zero()) {}

  /// Needs the Mendelian variances of the common parents and their ancestors, and of no one else.
  void trace(const Birth* first, const Birth* last, Inbreeding& result) {
    const auto for_each_birth = [&](const auto& visit) {
      int lane = 0;
      for (const Birth* birth = first; birth != last; ++birth) {
        if (birth != first && birth->common != birth[-1].common) ++lane;
        visit(*birth, lane);
      }
    };
    for_each_birth([&](const Birth& birth, int lane) {
      own_.add(birth.common);
      mates_.add(birth.mate);
      values_[birth.common][lane] = 1;
    });
    own_.trace_up([&](int one) {
      const Lanes half = values_[one] / 2;
      pedigree_.parents[one].for_each([&](int parent) { values_[parent] += half; });
      values_[one] *= result.mendelian_variance[one];
    });
    mates_.trace_up([](int) {});
    mates_.visit_down([&](int one) {
      Lanes sum = Lanes::Zero();
      pedigree_.parents[one].for_each([&](int parent) { sum += values_[parent]; });
      values_[one] += sum / 2;
    });
    for_each_birth([&](const Birth& birth, int lane) {
      result.coefficient[birth.offspring] = std::min(1.0, values_[birth.mate][lane] / 2);
    });
    own_.clear(values_);
    mates_.clear(values_);
  }

 private:
  const Pedigree& pedigree_;
  Ancestry own_;
  Ancestry mates_;
  std::vector<Lanes> values_;
};

/// Sets what follows from the inbreeding of an individual's parents alone.
void inherit(const Parents& parents, int individual, Inbreeding& result) {
  double variance = 1;
  parents.for_each([&](int parent) { variance -= (1 + result.coefficient[parent]) / 4; });
  result.mendelian_variance[individual] = variance;
  if (parents.sire == parents.dam && parents.sire != kUnknownParent) {
    result.coefficient[individual] = (1 + result.coefficient[parents.sire]) / 2;
  }
}

}  // namespace

Inbreeding compute_inbreeding(const Pedigree& pedigree, Team& team) {
  Inbreeding result{std::vector<double>(pedigree.size()), std::vector<double>(pedigree.size())};
  const std::vector<Birth> births = list_births(pedigree);
  const int threads = pedigree_threads(pedigree, team);
  std::vector<std::unique_ptr<FamilyTracer>> tracers(threads);
  int next = 0;
  std::size_t birth = 0;
  for (int generation = 0; generation < pedigree.generations(); ++generation) {
    for (; next < pedigree.size() && pedigree.generation[next] == generation; ++next) {
      inherit(pedigree.parents[next], next, result);
    }
    std::vector<std::size_t> starts;
    for (int families = 0; birth < births.size() && births[birth].common < next; ++birth) {
      if (families > 0 && births[birth].common == births[birth - 1].common) continue;
      if (families++ % kLanes == 0) starts.push_back(birth);
    }
    const auto batches = static_cast<Index>(starts.size());
    if (batches == 0) continue;
    starts.push_back(birth);
    team.for_each(batches, threads, [&](Index batch, int thread) {
      if (!tracers[thread]) tracers[thread] = std::make_unique<FamilyTracer>(pedigree);
      tracers[thread]->trace(births.data() + starts[batch], births.data() + starts[batch + 1],
                             result);
    });
  }
  return result;
}

}  // namespace cubreed
