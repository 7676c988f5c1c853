#include "core/reliability/record_groups.h"

#include <algorithm>
#include <numeric>

namespace cubreed::reliability {
namespace {

/// For each observation, the level in it that has the fewest cells and absorbs anything, or -1.
std::vector<int> smallest_levels(const reml::Design& design, const std::vector<double>& absorbed,
                                 Index observations) {
  std::vector<int> cells(design.levels);
  for (const int level : design.level) ++cells[level];
  std::vector<int> smallest(observations, -1);
  for (Index cell = 0; cell < design.cells(); ++cell) {
    const int level = design.level[cell];
    int& own = smallest[design.observation[cell]];
    if (absorbed[level] > 0 && (own < 0 || cells[level] < cells[own])) own = level;
  }
  return smallest;
}

/// For each level of the genetic term, its observations of the first trait that it has.
sparse::Lists own_observations(const reml::Design& genetic, const reml::Design& residual) {
  std::vector<int> trait(genetic.levels, -1);
  return sparse::sort_into_lists<int>(genetic.levels, [&](const auto& add) {
    for (Index cell = 0; cell < genetic.cells(); ++cell) {
      const int observation = genetic.observation[cell];
      int& first = trait[genetic.level[cell]];
      if (first < 0) first = residual.column[observation];
      if (first == residual.column[observation]) add(genetic.level[cell], observation);
    }
  });
}

/// A group has at least two individuals, each with all its `observations` in it.
RecordGroups groups_in(const reml::Design& design, const std::vector<double>& absorbed,
                       const sparse::Lists& observations, const reml::Model& model) {
  const std::vector<int> level = smallest_levels(design, absorbed, model.observations);
  RecordGroups groups;
  std::vector<int> members(design.levels);
  std::vector<int> number(design.levels, -1);
  for (const int individual : model.markers->level) {
    int own = observations[individual].size() > 0 ? level[observations[individual][0]] : -1;
    for (const int observation : observations[individual]) {
      if (level[observation] != own) own = -1;
    }
    groups.group.push_back(own);
    if (own >= 0 && ++members[own] == 2) {
      number[own] = static_cast<int>(groups.size());
      groups.absorbed.push_back(absorbed[own]);
    }
  }
  for (int& own : groups.group) own = own < 0 ? -1 : number[own];
  return groups.size() > 0 && groups.size() <= RecordGroups::kMost ? groups : RecordGroups{};
}

double total(const RecordGroups& groups) {
  return std::accumulate(groups.absorbed.begin(), groups.absorbed.end(), 0.0);
}

/// A group that lies within one of the `outer` groups, as a litter does in a herd, also loses its
/// share of what that one absorbs.
void add_outer_groups(const RecordGroups& outer, RecordGroups& groups) {
  constexpr int kUnseen = -2;
  std::vector<int> within(groups.size(), kUnseen);
  std::vector<double> members(groups.size());
  std::vector<double> outer_members(outer.size());
  for (std::size_t row = 0; row < std::min(outer.group.size(), groups.group.size()); ++row) {
    const int own = groups.group[row];
    const int other = outer.group[row];
    if (other >= 0) ++outer_members[other];
    if (own < 0) continue;
    ++members[own];
    within[own] = within[own] == kUnseen || within[own] == other ? other : -1;
  }
  for (Index k = 0; k < groups.size(); ++k) {
    if (within[k] < 0) continue;
    const double lost = outer.absorbed[within[k]] * members[k] / outer_members[within[k]];
    groups.absorbed[k] += (1 - groups.absorbed[k]) * lost;
  }
}

}  // namespace

RecordGroups find_record_groups(const Problem& problem, const ModelGraph& layout,
                                const std::vector<Squares>& errors) {
  const reml::Model& model = problem.model;
  if (layout.main().pedigree.has_links() || !model.markers) return {};
  const sparse::Lists observations =
      own_observations(model.terms[layout.main().terms[0]].design, model.terms.back().design);
  std::vector<double> absorbed;
  const double share = problem.unknown_share();
  for (const int is_known : problem.is_known) absorbed.push_back(share * (1 - is_known));
  std::vector<RecordGroups> all{groups_in(model.fixed, absorbed, observations, model)};
  for (int number = 0; number < model.residual(); ++number) {
    if (model.terms[number].relation != reml::Relation::kIdentity) continue;
    const Squares& own = errors[number];
    absorbed.clear();
    for (Index level = 0; level < own.items(); ++level)
      absorbed.push_back(1 - own[level].diagonal().mean());
    all.push_back(groups_in(model.terms[number].design, absorbed, observations, model));
  }
  std::stable_sort(all.begin(), all.end(),
                   [](const auto& a, const auto& b) { return total(a) > total(b); });
  for (std::size_t k = 1; k < all.size(); ++k) add_outer_groups(all[k], all[0]);
  return all[0];
}

}  // namespace cubreed::reliability
