#include "core/reml/grid.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <tuple>
#include <utility>

namespace cubreed::reml {
namespace {

/// Each eigenvalue has a dense block with a row and a column for each cell.
constexpr Index kMostCells = 128;

/// Gives `slot` a value unless it has one, which is marked by -1. Returns whether they agree.
bool agrees(int& slot, int value) {
  if (slot < 0) slot = value;
  return slot == value;
}

/// The cells of a design that belong to an observation.
Range cells_of(const Design& design, Index observation) {
  const std::vector<int>& all = design.observation;
  const auto [first, last] = std::equal_range(all.begin(), all.end(), observation);
  return {first - all.begin(), last - all.begin()};
}

class GridFinder {
 public:
  GridFinder(const Model& model, bool scales_rows)
      : model_(model),
        residual_(model.terms.back().design),
        record_level_(residual_.levels, -1),
        record_scale_(residual_.levels, 1) {
    for (Index i = model.observations - 1; scales_rows && i >= 0; --i)
      record_scale_[residual_.level[i]] = residual_.value[i];
  }

  std::optional<Grid> find(Index most_rows) {
    if (!find_levels() || !find_cells()) return std::nullopt;
    const std::vector<int> link = link_cells(residual_);
    if (!has_distinct_residuals(link) || !find_rows(link, most_rows) || grid_.gaps() > most_rows)
      return std::nullopt;
    for (const RandomEffects& term : model_.terms) grid_.terms.push_back(place(term));
    return std::move(grid_);
  }

 private:
  /// The dense terms must share a matrix, and give each record at most one level.
  bool find_levels() {
    int matrix = -1;
    for (int term = 0; term < model_.residual(); ++term) {
      const RandomEffects& own = model_.terms[term];
      if (own.relation == Relation::kRoot) return false;
      if (own.relation != Relation::kDense) continue;
      if (!agrees(matrix, own.matrix)) return false;
      grid_.dense_term = term;
      for (Index k = 0; k < own.design.cells(); ++k) {
        const int record = residual_.level[own.design.observation[k]];
        if (!agrees(record_level_[record], own.design.level[k])) return false;
      }
    }
    return matrix >= 0;
  }

  /// An observation's value in each of a term's columns. Those of independent levels are scaled
  /// with the row, whereas a dense term leaves that to K.
  std::map<int, double> loadings(const RandomEffects& term, Index observation) const {
    const double scale =
        term.relation == Relation::kDense ? 1 : record_scale_[residual_.level[observation]];
    std::map<int, double> values;
    const Range cells = cells_of(term.design, observation);
    for (Index k = cells.first; k < cells.last; ++k)
      values[term.design.column[k]] += term.design.value[k] / scale;
    return values;
  }

  bool find_cells() {
    std::map<std::vector<std::map<int, double>>, int> numbers;
    for (Index i = 0; i < model_.observations; ++i) {
      std::vector<std::map<int, double>> signature{loadings(model_.terms.back(), i)};
      for (const RandomEffects& term : model_.terms) {
        if (term.relation == Relation::kDense) signature.push_back(loadings(term, i));
      }
      const auto [found, is_new] = numbers.try_emplace(signature, static_cast<int>(grid_.cells));
      if (is_new) example_.push_back(i);
      if (is_new && ++grid_.cells > kMostCells) return false;
      grid_.cell.push_back(found->second);
    }
    return true;
  }

  /// Gives the same number to cells that ever share a level, directly or through other cells.
  std::vector<int> link_cells(const Design& design) const {
    std::vector<int> link(grid_.cells);
    std::iota(link.begin(), link.end(), 0);
    std::vector<int> first_cell(design.levels, -1);
    for (Index k = 0; k < design.cells(); ++k) {
      const int cell = grid_.cell[design.observation[k]];
      int& first = first_cell[design.level[k]];
      if (agrees(first, cell)) continue;
      const int from = link[cell];
      const int to = link[first];
      if (from != to) std::replace(link.begin(), link.end(), from, to);
    }
    return link;
  }

  /// Linked cells with the same column of the residual would make Se singular.
  bool has_distinct_residuals(const std::vector<int>& link) const {
    std::set<std::pair<int, int>> seen;
    for (Index cell = 0; cell < grid_.cells; ++cell)
      seen.emplace(link[cell], residual_.column[example_[cell]]);
    return static_cast<Index>(seen.size()) == grid_.cells;
  }

  /// A row takes at most one record for each set of linked cells.
  bool find_rows(const std::vector<int>& link, Index most_rows) {
    std::map<std::pair<int, double>, std::vector<int>> replicates;
    std::map<std::tuple<int, double, int>, std::size_t> taken;
    std::vector<int> record_row(residual_.levels, -1);
    for (Index i = 0; i < model_.observations; ++i) {
      const int record = residual_.level[i];
      if (record_row[record] < 0) {
        const int level = record_level_[record];
        const double scale = record_scale_[record];
        std::vector<int>& rows = replicates[{level, scale}];
        const std::size_t replicate = taken[{level, scale, link[grid_.cell[i]]}]++;
        if (replicate == rows.size()) {
          if (grid_.rows() == most_rows) return false;
          rows.push_back(static_cast<int>(grid_.rows()));
          grid_.level.push_back(level);
          grid_.scale.push_back(scale);
        }
        record_row[record] = rows[replicate];
      }
      grid_.row.push_back(record_row[record]);
    }
    return true;
  }

  /// Whether each level is in one row, and is there the only level of its linked cells.
  bool follows_rows(const Design& design, const std::vector<int>& link) const {
    std::vector<int> level_row(design.levels, -1);
    std::vector<int> level_at(grid_.rows() * grid_.cells, -1);
    for (Index k = 0; k < design.cells(); ++k) {
      const int row = grid_.row[design.observation[k]];
      const Index place = row * grid_.cells + link[grid_.cell[design.observation[k]]];
      if (!agrees(level_row[design.level[k]], row) || !agrees(level_at[place], design.level[k]))
        return false;
    }
    return true;
  }

  std::optional<GridTerm> place(const RandomEffects& term) const {
    GridTerm placed{Eigen::MatrixXd::Zero(grid_.cells, term.design.columns),
                    std::vector<int>(grid_.cells)};
    std::vector<std::map<int, double>> by_cell;
    for (Index cell = 0; cell < grid_.cells; ++cell) {
      by_cell.push_back(loadings(term, example_[cell]));
      for (const auto& [column, value] : by_cell.back()) placed.loadings(cell, column) = value;
    }
    if (term.relation == Relation::kDense) return placed;
    placed.link = link_cells(term.design);
    if (!follows_rows(term.design, placed.link)) return std::nullopt;
    for (Index i = 0; i < model_.observations; ++i) {
      if (loadings(term, i) != by_cell[grid_.cell[i]]) return std::nullopt;
    }
    return placed;
  }

  const Model& model_;
  const Design& residual_;
  std::vector<int> record_level_;
  std::vector<double> record_scale_;
  std::vector<Index> example_;  // An observation in each cell.
  Grid grid_;
};

}  // namespace

std::optional<Grid> find_grid(const Model& model, bool scales_rows, Index most_rows) {
  return GridFinder(model, scales_rows).find(most_rows);
}

}  // namespace cubreed::reml
