#include "core/reml/equations_layout.h"

#include <algorithm>
#include <climits>
#include <map>
#include <utility>

#include "core/base/errors.h"
#include "core/reml/patterns.h"

namespace cubreed::reml::equations {
namespace {

std::vector<int> recorded_levels(const RandomEffects& term, int block) {
  const Design& design = term.design;
  std::vector<bool> is_recorded(design.levels);
  for (Index cell = 0; cell < design.cells(); ++cell) {
    if (term.block[design.column[cell]] == block) is_recorded[design.level[cell]] = true;
  }
  std::vector<int> levels;
  for (int level = 0; level < design.levels; ++level) {
    if (is_recorded[level]) levels.push_back(level);
  }
  return levels;
}

/// The number among the equations of each of a design's effects.
std::vector<int> number_effects(const Design& design, int term, const std::vector<Block>& blocks) {
  std::vector<int> numbers(design.effects());
  for (const Block& block : blocks) {
    for (int c = 0; block.term == term && c < block.width(); ++c) {
      for (int node = 0; node < block.nodes; ++node)
        numbers[block.columns[c] * design.levels + block.level(node)] = block.effect(node, c);
    }
  }
  return numbers;
}

}  // namespace

Layout::Layout(const Model& model) {
  add({-1, Relation::kIdentity, {0}, {}, static_cast<int>(model.fixed.levels)});
  for (const bool is_dense : {false, true}) {
    for (int term = 0; term < model.residual(); ++term) {
      if ((model.terms[term].relation == Relation::kDense) == is_dense)
        add_blocks(model.terms[term], term);
    }
  }
  fill_design(model);
  find_records(model.terms.back().design);
}

void Layout::add_blocks(const RandomEffects& term, int number) {
  std::map<int, std::vector<int>> columns;
  for (int column = 0; column < term.design.columns; ++column)
    columns[term.block[column]].push_back(column);
  for (const auto& [label, own] : columns) {
    Block block{number, term.relation, own, {}, static_cast<int>(term.design.levels)};
    if (term.relation == Relation::kDense) {
      block.recorded = recorded_levels(term, label);
      block.nodes = static_cast<int>(block.recorded.size());
    }
    add(std::move(block));
  }
}

void Layout::add(Block block) {
  if (effects() + Index{block.nodes} * block.width() > INT_MAX)
    throw MemoryError("The model has more than two thousand million effects.");
  block.first_node = nodes();
  block.first_effect = effects();
  for (int node = 0; node < block.nodes; ++node) {
    node_of.insert(node_of.end(), block.width(), nodes());
    block_of.push_back(static_cast<int>(blocks.size()));
    first_effect.push_back(effects() + block.width());
  }
  blocks.push_back(std::move(block));
}

void Layout::fill_design(const Model& model) {
  const std::vector<double>& spread = model.terms.back().design.value;
  design = sparse::sort_into_lists<DesignCell>(model.observations, [&](const auto& add_cell) {
    for (int term = -1; term < model.residual(); ++term) {
      const Design& own = term < 0 ? model.fixed : model.terms[term].design;
      const std::vector<int> numbers = number_effects(own, term, blocks);
      for (Index cell = 0; cell < own.cells(); ++cell) {
        const int row = own.observation[cell];
        add_cell(row, {numbers[own.effect(cell)], own.value[cell] / spread[row]});
      }
    }
  });
  for (Index row = 0; row < design.size(); ++row) {
    std::sort(design.items.begin() + design.starts[row],
              design.items.begin() + design.starts[row + 1],
              [](const DesignCell& a, const DesignCell& b) { return a.effect < b.effect; });
  }
}

void Layout::find_records(const Design& residual) {
  coefficients = find_patterns(
      residual,
      [&](const std::vector<int>& columns, int first) {
        patterns.push_back({columns, 0, first});
      },
      [&](Range observations, int pattern) {
        ++patterns[pattern].records;
        records.push_back({observations, pattern});
      });
}

}  // namespace cubreed::reml::equations
