#pragma once

#include <vector>

#include "core/reml/model.h"
#include "core/sparse/analysis.h"

// How a Model's effects are numbered as the unknowns of Henderson's equations, and the design
// W = (X, Z) in that numbering. Each row of W is multiplied by the square root of its weight.
namespace cubreed::reml::equations {

/// The fixed effects, or one block of a term's columns. It has a node for each level, in which the
/// effects of that level's columns are adjacent. A dense term has nodes only for the levels that
/// have records in the block, and its blocks come last.
struct Block {
  int term = -1;  // The term's number, or -1 for the fixed effects.
  Relation relation = Relation::kIdentity;
  std::vector<int> columns;
  std::vector<int> recorded;  // A dense term's level for each node.
  int nodes = 0;
  int first_node = 0;
  int first_effect = 0;

  int width() const { return static_cast<int>(columns.size()); }
  int level(int node) const { return relation == Relation::kDense ? recorded[node] : node; }
  int effect(int node, int column) const { return first_effect + node * width() + column; }
};

/// The residual's columns that some records have. Those records share a covariance matrix, whose
/// inverse is a run of the "coefficients" that make up all of R^-1.
struct Pattern {
  std::vector<int> columns;
  Index records = 0;
  int first_coefficient = 0;

  int size() const { return static_cast<int>(columns.size()); }
};

struct Record {
  Range observations;
  int pattern = 0;
};

struct DesignCell {
  int effect = 0;
  double value = 0;
};

struct Layout {
  explicit Layout(const Model& model);

  int nodes() const { return static_cast<int>(block_of.size()); }
  int effects() const { return first_effect.back(); }
  int width(int node) const { return first_effect[node + 1] - first_effect[node]; }

  std::vector<Block> blocks;           // The first is that of the fixed effects.
  std::vector<int> block_of;           // For each node.
  std::vector<int> first_effect{0};    // For each node, and then the number of effects.
  std::vector<int> node_of;            // For each effect.
  sparse::ListsOf<DesignCell> design;  // For each observation, in the order of the effects.
  std::vector<Record> records;
  std::vector<Pattern> patterns;
  int coefficients = 0;

 private:
  void add_blocks(const RandomEffects& term, int number);
  void add(Block block);
  void fill_design(const Model& model);
  void find_records(const Design& residual);
};

}  // namespace cubreed::reml::equations
