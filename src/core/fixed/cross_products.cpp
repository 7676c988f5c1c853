#include "core/fixed/cross_products.h"

#include <numeric>

#include "core/base/steps.h"
#include "core/sparse/cholesky.h"
#include "core/sparse/sparse_sum.h"

namespace cubreed::fixed {
namespace {

/// The upper triangle of the cross-products of these columns.
Compressed cross_products(const Compressed& z, const std::vector<int>& columns,
                          const FactorTools& tools) {
  const auto count = static_cast<int>(columns.size());
  const Compressed records = Compressed::gather(count, z.rows, [&](const auto& add) {
    for (int j = 0; j < count; ++j) z.for_each(columns[j], [&](int i, double v) { add(j, i, v); });
  });
  int longest = 0;
  for (int i = 0; i < z.rows; ++i) {
    longest = std::max(longest, records.start[i + 1] - records.start[i]);
  }
  tools.check_cells(square(longest) / 2);
  constexpr int kBetweenChecks = 1 << 22;
  int checked = 0;
  Compressed products;
  sparse::SparseSum sum(count);
  for (int j = 0; j < count; ++j) {
    z.for_each(columns[j], [&](int i, double cell) {
      for (int k = records.start[i]; k < records.start[i + 1] && records.row[k] <= j; ++k) {
        sum.add(records.row[k], cell * records.value[k]);
      }
    });
    sum.take([&](int other, double total) { products.add(other, total); });
    products.end_column();
    if (products.cells() - checked > kBetweenChecks) tools.check_cells(checked = products.cells());
    tools.team.poll();
  }
  return products;
}

sparse::Structure structure_of(const Compressed& products, const FactorTools& tools) {
  sparse::Graph graph;
  graph.first.resize(products.columns() + 1);
  std::iota(graph.first.begin(), graph.first.end(), 0);
  graph.links = sparse::both_ways({{products.start.begin(), products.start.end()}, products.row});
  const sparse::Analysis analysis = sparse::analyse(graph);
  tools.check_cells(analysis.cells + square(analysis.root) / 2);
  return {graph, analysis};
}

/// Calls `visit(row, column, value)` for each cell of U that is not zero. Within a column, the rows
/// come in order.
template <class Visit>
void for_each_cell(const sparse::Structure& structure, double* cells, const Visit& visit) {
  for (int s = 0; s <= structure.branches(); ++s) {
    const int first = structure.supernode(s).first;
    const auto visit_column = [&](const double* column, Index rows, Index position) {
      for (int i = 0; i < rows; ++i) {
        if (column[i] != 0) visit(first + i, static_cast<int>(position), column[i]);
      }
    };
    const Matrix triangle = structure.triangle(s, cells);
    for (Index j = 0; j < triangle.rows; ++j) visit_column(&triangle(0, j), j + 1, first + j);
    if (s == structure.branches()) break;
    const Matrix border = structure.border(s, cells);
    for (Index j = 0; j < border.columns; ++j) {
      visit_column(&border(0, j), border.rows, structure.reach(s)[j]);
    }
  }
}

}  // namespace

PartialFactor factor_cross_products(const Compressed& z, const std::vector<int>& columns,
                                    double least_pivot, const FactorTools& tools) {
  if (columns.empty()) return {};
  const Compressed products = cross_products(z, columns, tools);
  const sparse::Structure structure = structure_of(products, tools);
  sparse::Cholesky cholesky(structure, tools.algebra, tools.algebra, tools.team);
  std::vector<int> column_at(columns.size());
  for (int j = 0; j < products.columns(); ++j) {
    products.for_each(j, [&](int i, double v) { cholesky.cells()[structure.place(i, j)] = v; });
    column_at[structure.position(j)] = columns[j];
  }
  std::vector<bool> is_dropped(columns.size());
  for (const int position : cholesky.factorise_dropping(least_pivot)) is_dropped[position] = true;

  PartialFactor factor;
  factor.kept.x = z;
  std::vector<int> number;  // Of each position, among the kept or among the dropped.
  for (std::size_t k = 0; k < columns.size(); ++k) {
    std::vector<int>& list = is_dropped[k] ? factor.dropped : factor.kept.order;
    number.push_back(static_cast<int>(list.size()));
    list.push_back(column_at[k]);
  }
  const auto rank = static_cast<Index>(factor.kept.order.size());
  const auto gather = [&](bool of_dropped, Index count) {
    return Compressed::gather(rank, count, [&](const auto& add) {
      for_each_cell(structure, cholesky.cells(), [&](int i, int j, double cell) {
        if (is_dropped[j] == of_dropped && !is_dropped[i]) add(number[i], number[j], cell);
      });
    });
  };
  factor.kept.root = gather(false, rank);
  factor.above = gather(true, static_cast<Index>(factor.dropped.size()));
  return factor;
}

}  // namespace cubreed::fixed
