#include "core/reliability/record_groups.h"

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

/// `first` has an observation of each of the genotyped, or -1. A group has at least two of them.
RecordGroups groups_in(const reml::Design& design, const std::vector<double>& absorbed,
                       const std::vector<int>& first, Index observations) {
  const std::vector<int> level = smallest_levels(design, absorbed, observations);
  RecordGroups groups;
  std::vector<int> members(design.levels);
  std::vector<int> number(design.levels, -1);
  for (const int observation : first) {
    const int own = observation < 0 ? -1 : level[observation];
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

}  // namespace

RecordGroups find_record_groups(const Problem& problem, const ModelGraph& layout,
                                const std::vector<Squares>& errors) {
  const reml::Model& model = problem.model;
  if (layout.main().pedigree.has_links() || !model.markers) return {};
  const reml::Design& genetic = model.terms[layout.main().terms[0]].design;
  std::vector<int> by_level(genetic.levels, -1);
  for (Index cell = genetic.cells() - 1; cell >= 0; --cell)
    by_level[genetic.level[cell]] = genetic.observation[cell];
  std::vector<int> first;
  for (const int level : model.markers->level) first.push_back(by_level[level]);

  std::vector<double> absorbed;
  const double share = problem.unknown_share();
  for (const int is_known : problem.is_known) absorbed.push_back(share * (1 - is_known));
  RecordGroups best = groups_in(model.fixed, absorbed, first, model.observations);
  for (int number = 0; number < model.residual(); ++number) {
    if (model.terms[number].relation != reml::Relation::kIdentity) continue;
    const Squares& own = errors[number];
    absorbed.clear();
    for (Index level = 0; level < own.items(); ++level)
      absorbed.push_back(1 - own[level].diagonal().mean());
    RecordGroups groups =
        groups_in(model.terms[number].design, absorbed, first, model.observations);
    if (total(groups) > total(best)) best = std::move(groups);
  }
  return best;
}

}  // namespace cubreed::reliability
