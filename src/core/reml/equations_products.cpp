#include "core/reml/equations_products.h"

#include <algorithm>
#include <climits>
#include <utility>

#include "core/base/errors.h"
#include "core/sparse/sparse_sum.h"

namespace cubreed::reml::equations {
namespace {

/// A cell in a column of W.
struct Use {
  int first_observation;  // Of its record.
  int pattern;
  int slot;  // Which of the record's observations it is in.
  double value;

  bool is_like(const Use& other) const { return pattern == other.pattern && slot == other.slot; }
};

using Uses = sparse::ListsOf<Use>;

/// The columns of W. In each, the uses that are alike are adjacent.
Uses design_columns(const Layout& layout) {
  const auto records = sparse::sort_into_lists<int>(layout.patterns.size(), [&](const auto& add) {
    for (const Record& record : layout.records) add(record.pattern, record.observations.first);
  });
  return sparse::sort_into_lists<Use>(layout.effects(), [&](const auto& add) {
    for (int pattern = 0; pattern < records.size(); ++pattern) {
      for (int slot = 0; slot < layout.patterns[pattern].size(); ++slot) {
        for (const int first : records[pattern]) {
          for (const DesignCell& cell : layout.design[first + slot])
            add(cell.effect, {first, pattern, slot, cell.value});
        }
      }
    }
  });
}

/// Tallies, by effect below `end`, the products of some uses with one slot of their records.
void tally_products(const Layout& layout, Uses::List uses, int slot, int end,
                    sparse::SparseSum& tally) {
  for (const Use& use : uses) {
    for (const DesignCell& cell : layout.design[use.first_observation + slot]) {
      if (cell.effect >= end) break;
      tally.add(cell.effect, cell.value * use.value);
    }
  }
}

/// For each node, the records in which it has a cell, each once.
sparse::Lists records_by_node(const Layout& layout, sparse::ListsOf<std::pair<int, int>>& nodes) {
  sparse::SparseSum tally(layout.nodes());
  for (const Record& record : layout.records) {
    for (const DesignCell& cell : layout.design.joined(record.observations))
      tally.add(layout.node_of[cell.effect], 1);
    tally.take([&](int node, double cells) { nodes.items.emplace_back(node, cells); });
    std::sort(nodes.items.begin() + nodes.starts.back(), nodes.items.end());
    nodes.end_list();
  }
  return sparse::sort_into_lists<int>(layout.nodes(), [&](const auto& add) {
    for (int record = 0; record < nodes.size(); ++record) {
      for (const auto& [node, cells] : nodes[record]) add(node, record);
    }
  });
}

}  // namespace

Pairs::Pairs(const Layout& layout) {
  sparse::ListsOf<std::pair<int, int>> nodes;  // Each record's, with the number of cells in each.
  const sparse::Lists records = records_by_node(layout, nodes);
  sparse::SparseSum tally(layout.nodes());
  for (int node = 0; node < layout.nodes(); ++node) {
    tally.add(node, 0);
    for (const int record : records[node]) {
      const auto* own =
          std::lower_bound(nodes[record].begin(), nodes[record].end(), std::pair(node, 0));
      for (const auto* other = nodes[record].begin(); other <= own; ++other)
        tally.add(other->first, static_cast<double>(other->second) * own->second);
    }
    tally.take([&](int other, double count) {
      const Index size = Index{layout.width(other)} * layout.width(node);
      partners.items.push_back(other);
      cells += size;
      products += count;
      most_addends += std::min(count, static_cast<double>(size) * layout.coefficients);
    });
    partners.end_list();
  }
}

std::vector<Addend> sum_records(const Layout& layout, const Pairs& pairs, Team& team) {
  if (pairs.cells > INT_MAX) throw MemoryError("The equations have too many cells.");
  const Uses columns = design_columns(layout);
  std::vector<Addend> addends;
  addends.reserve(static_cast<Index>(pairs.most_addends));
  sparse::SparseSum tally(layout.effects());
  std::vector<int> first_cell(layout.nodes());
  int cells = 0;
  for (int effect = 0; effect < layout.effects(); ++effect) {
    team.poll();
    const int node = layout.node_of[effect];
    const int column = effect - layout.first_effect[node];
    for (Index k = 0; column == 0 && k < pairs.partners[node].size(); ++k) {
      const int other = pairs.partners[node][k];
      first_cell[other] = std::exchange(cells, cells + layout.width(other) * layout.width(node));
    }
    for (const Use* use = columns[effect].begin(); use != columns[effect].end();) {
      const Uses::List alike{use, std::find_if(use, columns[effect].end(), [&](const Use& next) {
                               return !use->is_like(next);
                             })};
      const Pattern& pattern = layout.patterns[use->pattern];
      for (int slot = 0; slot < pattern.size(); ++slot) {
        tally_products(layout, alike, slot, layout.first_effect[node + 1], tally);
        tally.take([&](int row, double total) {
          const int other = layout.node_of[row];
          addends.push_back(
              {first_cell[other] + column * layout.width(other) + row - layout.first_effect[other],
               pattern.first_coefficient + use->slot * pattern.size() + slot, total});
        });
      }
      use = alike.last;
    }
  }
  return addends;
}

}  // namespace cubreed::reml::equations
