#include "core/iterative/root.h"

#include <algorithm>
#include <cmath>

namespace cubreed::iterative {
namespace {

std::vector<double> diagonal_squares(const reml::SparseCells& cells,
                                     const std::vector<double>& values, Index levels) {
  std::vector<double> squares = large_zeros<double>(levels);
  for (Index k = 0; k < cells.size(); ++k) {
    if (cells.row[k] == cells.column[k]) squares[cells.row[k]] = square(values[k]);
  }
  return squares;
}

std::vector<int> generations(const Rows& parents) {
  std::vector<int> generation(parents.size());
  for (Index level = 0; level < parents.size(); ++level) {
    parents.for_each(level, [&](int parent, double) {
      generation[level] = std::max(generation[level], generation[parent] + 1);
    });
  }
  return generation;
}

}  // namespace

Ancestry::Ancestry(const reml::SparseCells& cells, const std::vector<double>& values, Index levels)
    : squares(diagonal_squares(cells, values, levels)), parents(levels, [&](const auto& add) {
        for (Index k = 0; k < cells.size(); ++k) {
          const int row = cells.row[k];
          if (row != cells.column[k])
            add(row, cells.column[k], values[k] * std::sqrt(squares[row]));
        }
      }) {}

Root::Root(Device& device, Ancestry ancestry)
    : Root(device, ancestry, generations(ancestry.parents)) {}

Root::Root(Device& device, Ancestry& ancestry, const std::vector<int>& generation)
    : device_(device),
      ancestry_(std::move(ancestry)),
      parents_(device, ancestry_.parents, generation),
      progeny_(device, ancestry_.parents.transposed(levels()), generation) {
  std::vector<double> cells = large_copy(ancestry_.squares);
  squares_.assign(device.runner(), cells);
  for (double& cell : cells) cell = 1 / cell;
  reciprocals_.assign(device.runner(), cells);
}

/// Multiplies by B' and its diagonal.
void Root::add_to_parents(Vectors from, Vectors to, double keep) {
  device_.run(to, AddScaled{from, 1, {squares_.data()}, to, keep});
  progeny_.multiply(from, to, {to});
}

void Root::multiply(Vectors from, Vectors to, double keep) {
  const Vectors deviations = device_.like(scratch_, from);
  parents_.multiply(from, deviations, {from, 1, exact_pivots()});
  add_to_parents(deviations, to, keep);
}

void Root::multiply_half(Vectors from, Vectors to) {
  std::vector<double> cells = large_copy(ancestry_.squares);
  for (double& cell : cells) cell = 1 / std::sqrt(cell);
  Room factors;
  const Vectors scaled = device_.like(scratch_, from);
  device_.run(scaled, AddScaled{from, 1, {factors.assign(device_.runner(), cells)}, scaled, 0});
  add_to_parents(scaled, to, 0);
  device_.runner().wait();
}

std::vector<double> Root::pivots(std::vector<double> information, int columns,
                                 const std::vector<int>& held) const {
  for (const Index level : held) std::fill_n(&information[level * columns], columns, HUGE_VAL);
  for (Index level = levels() - 1; level >= 0; --level) {
    const double own = ancestry_.squares[level];
    for (int k = 0; k < columns; ++k) {
      double& cell = information[level * columns + k];
      cell = 1 / (own + cell);
      const double passed = 1 / own - cell;
      ancestry_.parents.for_each(level, [&](Index parent, double link) {
        information[parent * columns + k] += square(link) * passed;
      });
    }
  }
  return information;
}

void Root::pass_up(Factors pivots, Vectors from, Vectors to) {
  for (int generation = progeny_.stages() - 1; generation >= 0; --generation)
    progeny_.multiply({generation, generation + 1}, to, to, {from, -1, pivots, true});
}

void Root::pass_down(Factors pivots, Vectors values) {
  for (int generation = 1; generation < parents_.stages(); ++generation)
    parents_.multiply({generation, generation + 1}, values, values, {values, -1, pivots});
}

}  // namespace cubreed::iterative
