#include <algorithm>

#include "core/reml/equations_solver.h"

// With x_a for a vector k over the levels, placed among the effects of column a,
//   k'Z_a' P Z_b k = x_a'M x_b - (T'M x_a)' C^-1 (T'M x_b),
// whose cost does not depend on the number of records.
namespace cubreed::reml::equations {
namespace {

/// The columns of M for one term's effects.
class TermProducts {
 public:
  TermProducts(const Outline& outline, const std::vector<double>& products, int term)
      : layout_(outline.layout), term_(term) {
    const auto add_cells = [&](const auto& add) {
      const auto add_own = [&](int row, int node, int c, double value) {
        const Block& block = layout_.blocks[layout_.block_of[node]];
        if (block.term == term && value != 0)
          add(block.columns[c], {row, block.level(node - block.first_node), value});
      };
      for_each_pair(layout_, outline.pairs, [&](const Pair& pair) {
        for (int k = 0; k < pair.rows * pair.columns; ++k) {
          const int i = k % pair.rows;
          const int j = k / pair.rows;
          const double value = products[pair.first_cell + k];
          add_own(layout_.first_effect[pair.row_node] + i, pair.column_node, j, value);
          if (!pair.is_diagonal())
            add_own(layout_.first_effect[pair.column_node] + j, pair.row_node, i, value);
        }
      });
    };
    cells_ = sparse::sort_into_lists<Cell>(outline.model.terms[term].design.columns, add_cells);
  }

  /// Writes M x_b, and x_a'M x_b for each a.
  void multiply(const double* by_level, Index b, double* by_effect, double* by_column) const {
    std::fill_n(by_effect, layout_.effects(), 0.0);
    for (const Cell& cell : cells_[b]) by_effect[cell.row] += cell.value * by_level[cell.level];
    for (const Block& block : layout_.blocks) {
      for (int c = 0; block.term == term_ && c < block.width(); ++c) {
        double total = 0;
        for (int node = 0; node < block.nodes; ++node)
          total += by_level[block.level(node)] * by_effect[block.effect(node, c)];
        by_column[block.columns[c]] = total;
      }
    }
  }

 private:
  struct Cell {
    int row;
    int level;
    double value;
  };

  const Layout& layout_;
  int term_;
  sparse::ListsOf<Cell> cells_;  // By the term's column.
};

}  // namespace

MatrixXd EquationsSolver::forms(int term, const Table& vectors, const Advance& advance) {
  const TermProducts products(*outline_, products_, term);
  const Index width = model_.terms[term].design.columns;
  const Index at_once = ceil_div(batch(layout_.effects()), width);
  Team& team = resources_.team;
  MatrixXd found(width * width, vectors.columns);
  MatrixXd by_level(vectors.rows, team.size());
  MatrixXd by_effect(layout_.effects(), team.size());
  MatrixXd sides;
  for (Index piece = 0; piece * at_once < vectors.columns; ++piece) {
    const Range own = Range{0, vectors.columns}.piece(piece, at_once);
    sides.resize(layout_.effects(), own.size() * width);
    team.for_each(own.size(), team.size(), [&](Index k, int thread) {
      vectors.read(own.first + k, {0, vectors.rows}, &by_level(0, thread));
      for (Index b = 0; b < width; ++b) {
        products.multiply(&by_level(0, thread), b, by_effect.col(thread).data(),
                          &found(b * width, own.first + k));
        to_positions(by_effect.col(thread).data(), sides.col(k * width + b).data());
      }
    });
    cholesky_->forward(view(sides));
    for (Index k = 0; k < own.size(); ++k) {
      const auto solved = sides.middleCols(k * width, width);
      MatrixXd::Map(&found(0, own.first + k), width, width) -=
          solved.transpose().lazyProduct(solved);
    }
    advance(own.size());
  }
  return found;
}

}  // namespace cubreed::reml::equations
