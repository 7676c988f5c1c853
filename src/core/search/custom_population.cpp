#include "core/search/custom_population.h"

#include <algorithm>
#include <iterator>
#include <numeric>

#include "core/search/host_population.h"

namespace cubreed {
namespace {

using Type = CustomProblem::Type;

/// Keeps `count` of the values, picked at random and in random order.
Genes draw_from(Genes values, Index count, RandomStream& random) {
  const auto size = static_cast<Index>(values.size());
  for (Index k = 0; k < count; ++k) std::swap(values[k], values[k + random.below(size - k)]);
  values.resize(count);
  return values;
}

Genes sorted(Genes genes) {
  std::sort(genes.begin(), genes.end());
  return genes;
}

Genes random_genes(const CustomProblem& problem, RandomStream& random) {
  Genes genes(problem.items);
  if (problem.type == Type::kSubset || problem.type == Type::kPermutation) {
    std::iota(genes.begin(), genes.end(), 1);
    genes = draw_from(genes, problem.length, random);
    return problem.type == Type::kSubset ? sorted(genes) : genes;
  }
  for (int k = 0; k < problem.items; ++k) {
    const double u = random.uniform();
    genes[k] = problem.type == Type::kBinary
                   ? std::round(u)
                   : problem.lower[k] + u * (problem.upper[k] - problem.lower[k]);
  }
  return genes;
}

/// The child has every item that both parents have, and a random half of those that only one has.
Genes cross_subsets(const Genes& a, const Genes& b, RandomStream& random) {
  Genes child;
  Genes either;
  std::set_intersection(a.begin(), a.end(), b.begin(), b.end(), std::back_inserter(child));
  std::set_symmetric_difference(a.begin(), a.end(), b.begin(), b.end(), std::back_inserter(either));
  for (const double item : draw_from(either, static_cast<Index>(either.size()) / 2, random))
    child.push_back(item);
  return sorted(child);
}

Range random_stretch(Index length, RandomStream& random) {
  const Index one = random.below(length);
  const Index other = random.below(length);
  return {std::min(one, other), std::max(one, other) + 1};
}

/// Order crossover: a stretch of one parent stays in place, and the remaining items follow the
/// other parent's order.
Genes cross_orders(const Genes& a, const Genes& b, RandomStream& random) {
  const Range kept = random_stretch(static_cast<Index>(a.size()), random);
  std::vector<bool> is_kept(a.size() + 1);
  for (Index k = kept.first; k < kept.last; ++k) is_kept[static_cast<Index>(a[k])] = true;
  Genes child;
  std::copy_if(b.begin(), b.end(), std::back_inserter(child),
               [&](double item) { return !is_kept[static_cast<Index>(item)]; });
  child.insert(child.begin() + kept.first, a.begin() + kept.first, a.begin() + kept.last);
  return child;
}

Genes cross(const CustomProblem& problem, const Genes& a, const Genes& b, RandomStream& random) {
  if (problem.type == Type::kSubset) return cross_subsets(a, b, random);
  if (problem.type == Type::kPermutation) return cross_orders(a, b, random);
  Genes child = a;
  for (int k = 0; k < problem.length; ++k) {
    const double u = random.uniform();
    // Blend crossover: a real gene is uniform between its parents' values, extended by half their
    // distance on each side.
    child[k] = problem.type == Type::kBinary ? (u < 0.5 ? a[k] : b[k])
                                             : std::clamp(a[k] + (2 * u - 0.5) * (b[k] - a[k]),
                                                          problem.lower[k], problem.upper[k]);
  }
  return child;
}

void change_once(const CustomProblem& problem, Genes& genes, RandomStream& random) {
  const Index k = random.below(problem.length);
  if (problem.type == Type::kBinary) {
    genes[k] = 1 - genes[k];
  } else if (problem.type == Type::kReal) {
    // The scale of the change is log-uniform, from the whole range down to a millionth of it.
    const double size = (problem.upper[k] - problem.lower[k]) * std::pow(1e-6, random.uniform());
    genes[k] = std::clamp(genes[k] + size * random.normal(), problem.lower[k], problem.upper[k]);
  } else if (problem.type == Type::kPermutation) {
    const Range stretch = random_stretch(problem.length, random);
    const auto first = genes.begin() + stretch.first;
    const auto last = genes.begin() + stretch.last;
    const Index kind = random.below(3);
    if (kind == 0) std::reverse(first, last);
    if (kind == 1) std::rotate(first, first + random.below(stretch.size()), last);
    if (kind == 2) std::iter_swap(first, last - 1);
  } else if (problem.length < problem.items) {
    auto outsider = static_cast<double>(1 + random.below(problem.items - problem.length));
    for (const double item : genes) outsider += item <= outsider ? 1 : 0;
    genes[k] = outsider;
    genes = sorted(genes);
  }
}

class CustomPopulation final : public HostPopulation {
 public:
  CustomPopulation(const CustomProblem& problem, const BreedingPlan& plan)
      : HostPopulation(plan), problem_(problem) {
    for (int k = 0; k < plan.members; ++k) {
      RandomStream random = plan.stream(Purpose::kFirstMembers, 0, k);
      members_[k] = random_genes(problem, random);
    }
    fitness_ = problem.score(joined(members_));
  }

  void breed(int generation) override {
    std::vector<Genes> children;
    std::vector<Range> homes;
    for (int which = 0; which < plan_.islands; ++which) {
      RandomStream random = plan_.stream(Purpose::kBreeding, generation, which);
      const Range island = plan_.island(which);
      for (Index k = 0; k < island.size() / 2; ++k) {
        children.push_back(make_child(island, random));
        homes.push_back(island);
      }
    }
    const std::vector<double> scores = problem_.score(joined(children));
    for (std::size_t k = 0; k < children.size(); ++k) admit(children[k], scores[k], homes[k]);
  }

 private:
  Genes make_child(Range island, RandomStream& random) const {
    Genes child = parent(island, random);
    if (random.uniform() < plan_.crossover)
      child = cross(problem_, child, parent(island, random), random);
    if (random.uniform() < plan_.mutation) {
      do {
        change_once(problem_, child, random);
      } while (random.uniform() < 1.0 / 3);
    }
    return child;
  }

  const CustomProblem& problem_;
};

}  // namespace

std::unique_ptr<SearchPopulation> custom_population(const CustomProblem& problem,
                                                    const BreedingPlan& plan) {
  return std::make_unique<CustomPopulation>(problem, plan);
}

}  // namespace cubreed
