#include "core/pedigree/inbreeding.h"

#include <algorithm>
#include <memory>

#include "core/sparse/lists.h"

namespace cubreed {
namespace {

/// The individuals that have offspring, and any metafounders. No one else is ever traced, and in
/// most pedigrees these are few enough to stay in the processor's cache.
struct Breeders {
  Breeders(const Pedigree& pedigree, int metafounders)
      : offspring(pedigree.size()), number(pedigree.size(), kUnknownParent) {
    for (const Parents& own : pedigree.parents) {
      own.for_each([&](int parent) { ++offspring[parent]; });
    }
    const auto renumbered = [&](int one) { return one == kUnknownParent ? one : number[one]; };
    for (int one = 0; one < pedigree.size(); ++one) {
      if (offspring[one] == 0 && one >= metafounders) continue;
      number[one] = static_cast<int>(list.size());
      const auto [sire, dam] = pedigree.parents[one];
      list.push_back({{renumbered(sire), renumbered(dam)}, pedigree.generation[one]});
    }
    variance.resize(list.size());
  }

  struct Breeder {
    Parents parents;
    int generation;
  };

  // These two are by individual of the pedigree, and the rest by number among the breeders.
  std::vector<int> offspring;
  std::vector<int> number;
  std::vector<Breeder> list;
  std::vector<double> variance;
};

/// An offspring of two different breeders. The `common` one has the more offspring.
struct Birth {
  int common;
  int mate;
  int offspring;
};

/// Sorted by the common parent, and so by its generation.
std::vector<Birth> list_births(const Pedigree& pedigree, const Breeders& breeders) {
  const auto add_births = [&](const auto& add) {
    for (int one = 0; one < pedigree.size(); ++one) {
      auto [common, mate] = pedigree.parents[one];
      if (common == kUnknownParent || mate == kUnknownParent || common == mate) continue;
      if (breeders.offspring[common] < breeders.offspring[mate]) std::swap(common, mate);
      add(breeders.number[common], Birth{breeders.number[common], breeders.number[mate], one});
    }
  };
  return sparse::sort_into_lists<Birth>(static_cast<Index>(breeders.list.size()), add_births).items;
}

/// One thread's work space. It traces up to `kLanes` common parents at once, which in a deep
/// pedigree have most of their ancestors in common. Each breeder that it meets gets a *slot*, so
/// that the values lie close together however large the pedigree is.
class FamilyTracer {
 public:
  FamilyTracer(const Breeders& breeders, const Metafounders& metafounders)
      : breeders_(breeders),
        metafounders_(metafounders),
        slot_(breeders.list.size(), -1),
        by_generation_(breeders.list.back().generation + 1) {}

  /// Needs the Mendelian variances of the common parents and their ancestors, and of no one else.
  void trace(const Birth* first, const Birth* last, std::vector<double>& inbreeding) {
    const auto for_each_birth = [&](const auto& visit) {
      int lane = 0;
      for (const Birth* birth = first; birth != last; ++birth) {
        if (birth != first && birth->common != birth[-1].common) ++lane;
        visit(*birth, lane);
      }
    };
    for (int one = 0; one < metafounders_.count; ++one) add(one);
    for_each_birth([&](const Birth& birth, int lane) { values_[add(birth.common)][lane] = 1; });
    pass_up();
    metafounders_.relate(values_);
    for_each_birth([&](const Birth& birth, int) { add(birth.mate); });
    pass_down();
    for_each_birth([&](const Birth& birth, int lane) {
      inbreeding[birth.offspring] = std::min(1.0, values_[slot_[birth.mate]][lane] / 2);
    });
    clear();
  }

 private:
  struct Member {
    int breeder;
    Parents parents;  // Their slots, once it has been linked.
  };

  int add(int breeder) {
    if (breeder == kUnknownParent) return kUnknownParent;
    if (slot_[breeder] < 0) {
      slot_[breeder] = static_cast<int>(members_.size());
      members_.push_back({breeder, {}});
      values_.emplace_back(Lanes::Zero());
      const int generation = breeders_.list[breeder].generation;
      by_generation_[generation].push_back(slot_[breeder]);
      generations_ = std::max(generations_, generation + 1);
    }
    return slot_[breeder];
  }

  /// Gives slots to all the ancestors of those who have one.
  void link_ancestors() {
    for (; linked_ < members_.size(); ++linked_) {
      const auto [sire, dam] = breeders_.list[members_[linked_].breeder].parents;
      const Parents slots{add(sire), add(dam)};
      members_[linked_].parents = slots;
    }
  }

  /// Multiplies by D T'.
  void pass_up() {
    link_ancestors();
    for (int generation = generations_ - 1; generation >= 0; --generation) {
      for (const int slot : by_generation_[generation]) {
        const Lanes half = values_[slot] / 2;
        members_[slot].parents.for_each([&](int parent) { values_[parent] += half; });
        values_[slot] *= breeders_.variance[members_[slot].breeder];
      }
    }
  }

  /// Multiplies by T.
  void pass_down() {
    link_ancestors();
    for (int generation = 1; generation < generations_; ++generation) {
      for (const int slot : by_generation_[generation]) {
        Lanes sum = Lanes::Zero();
        members_[slot].parents.for_each([&](int parent) { sum += values_[parent]; });
        values_[slot] += sum / 2;
      }
    }
  }

  void clear() {
    for (const Member& member : members_) slot_[member.breeder] = -1;
    members_.clear();
    values_.clear();
    linked_ = 0;
    for (; generations_ > 0; --generations_) by_generation_[generations_ - 1].clear();
  }

  const Breeders& breeders_;
  const Metafounders& metafounders_;
  std::vector<int> slot_;
  std::vector<Member> members_;
  std::vector<Lanes> values_;
  std::vector<std::vector<int>> by_generation_;
  int generations_ = 0;
  std::size_t linked_ = 0;
};

/// Where each batch of `kLanes` families starts, from the birth `first` on, and where the last one
/// ends. They are those whose common parent is of this generation.
std::vector<std::size_t> batch_starts(const std::vector<Birth>& births, std::size_t first,
                                      const Breeders& breeders, int generation) {
  std::vector<std::size_t> starts;
  std::size_t birth = first;
  for (int families = 0; birth < births.size(); ++birth) {
    if (breeders.list[births[birth].common].generation != generation) break;
    if (families > 0 && births[birth].common == births[birth - 1].common) continue;
    if (families++ % kLanes == 0) starts.push_back(birth);
  }
  starts.push_back(birth);
  return starts;
}

}  // namespace

std::vector<double> compute_inbreeding(const Pedigree& pedigree, const Metafounders& metafounders,
                                       Team& team) {
  std::vector<double> inbreeding(pedigree.size());
  for (int one = 0; one < metafounders.count; ++one) {
    inbreeding[one] = metafounders.relationship(one, one) - 1;
  }
  Breeders breeders(pedigree, metafounders.count);
  const std::vector<Birth> births = list_births(pedigree, breeders);
  const int threads = pedigree_threads(static_cast<Index>(breeders.list.size()), team);
  std::vector<std::unique_ptr<FamilyTracer>> tracers(threads);
  std::vector<std::size_t> starts{0};
  for (int generation = 0, next = 0; generation < pedigree.generations(); ++generation) {
    for (; next < pedigree.size() && pedigree.generation[next] == generation; ++next) {
      const Parents& parents = pedigree.parents[next];
      const int breeder = breeders.number[next];
      if (breeder >= 0) breeders.variance[breeder] = mendelian_variance(parents, inbreeding);
      if (parents.sire == parents.dam && parents.sire != kUnknownParent) {
        inbreeding[next] = (1 + inbreeding[parents.sire]) / 2;
      }
    }
    starts = batch_starts(births, starts.back(), breeders, generation);
    if (starts.size() == 1) continue;
    team.for_each(static_cast<Index>(starts.size()) - 1, threads, [&](Index batch, int thread) {
      auto& tracer = tracers[thread];
      if (!tracer) tracer = std::make_unique<FamilyTracer>(breeders, metafounders);
      tracer->trace(births.data() + starts[batch], births.data() + starts[batch + 1], inbreeding);
    });
  }
  return inbreeding;
}

}  // namespace cubreed
