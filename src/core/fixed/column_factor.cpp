#include "core/fixed/column_factor.h"

#include <algorithm>
#include <cmath>
#include <queue>
#include <set>
#include <utility>

#include "core/base/errors.h"
#include "core/base/random.h"
#include "core/base/steps.h"
#include "core/sparse/sparse_sum.h"

namespace cubreed::fixed {
namespace {

// These are for columns of norm 1.
constexpr double kLeastPivot = 1e-8;
constexpr double kLeastEigenvalue = 1e-12;
constexpr double kAliased = 1e-7;  // The norm of a residual, as in lm().
// These are fractions of a vector's largest cell.
constexpr double kRounding = 1e-9;
constexpr double kMayBeRounding = 1e-4;

using Vector = std::vector<Cell>;

/// Works with the factor of Z, which is the weighted columns over their norms.
class Suspects {
 public:
  explicit Suspects(const PartialFactor& factor)
      : z_(factor.kept.x), factor_(factor), left_(factor.kept.order.size()), records_(z_.rows) {}

  /// Dropped column k, less its regression on the kept. The back substitution visits only the cells
  /// that are more than rounding, which for nested factors are few.
  Vector dependence(int k) {
    std::priority_queue<int> waiting;
    const auto subtract = [&](int i, double value) {
      if (!std::exchange(left_[i].is_waiting, true)) waiting.push(i);
      left_[i].value -= value;
    };
    factor_.above.for_each(k, subtract);
    Vector vector{{factor_.dropped[k], 1}};
    double largest = 1;
    while (!waiting.empty()) {
      const int j = waiting.top();
      waiting.pop();
      const double solved = std::exchange(left_[j], {}).value / factor_.kept.diagonal(j);
      if (std::abs(solved) < kRounding * largest) continue;
      largest = std::max(largest, std::abs(solved));
      vector.push_back({factor_.kept.order[j], solved});
      factor_.kept.for_each_above(j, [&](int i, double cell) { subtract(i, cell * solved); });
    }
    const auto is_unsure = [&](Cell cell) {
      return std::abs(cell.value) < kMayBeRounding * largest;
    };
    return std::any_of(vector.begin(), vector.end(), is_unsure)
               ? refined(factor_.dropped[k], largest)
               : vector;
  }

  /// Rounding can give an aliased column a pivot that is not small, if those before it are close to
  /// aliased. Inverse iteration then finds its null vector. The result has norm 1.
  Vector weakest_direction() const {
    const std::vector<int>& order = factor_.kept.order;
    std::vector<double> direction(order.size());
    RandomStream random({}, 0, 0, Purpose::kStart, 0);
    for (double& cell : direction) cell = random.uniform() - 0.5;
    for (int round = 0; round < 2; ++round) {
      factor_.kept.forward(direction);
      factor_.kept.backward(direction);
    }
    const double norm =
        std::sqrt(std::inner_product(direction.begin(), direction.end(), direction.begin(), 0.0));
    Vector vector;
    for (std::size_t j = 0; j < order.size(); ++j)
      vector.push_back({order[j], direction[j] / norm});
    return vector;
  }

  /// The sum of squares of Z times the vector.
  double squares(const Vector& vector) {
    for (const Cell& own : vector) {
      z_.for_each(own.row, [&](int i, double cell) { records_.add(i, cell * own.value); });
    }
    double total = 0;
    records_.take([&](int, double sum) { total += square(sum); });
    return total;
  }

 private:
  struct Left {
    double value = 0;
    bool is_waiting = false;
  };

  /// The same as dependence() to more digits, at the cost of several passes over the whole factor.
  Vector refined(int column, double largest) const {
    std::vector<double> cells(z_.rows);
    z_.for_each(column, [&](int i, double cell) { cells[i] = cell; });
    std::vector<double> slope(z_.columns());
    factor_.kept.regress(std::vector<double>(z_.rows, 1), cells.data(), slope.data());
    Vector vector{{column, 1}};
    for (const int j : factor_.kept.order) {
      if (std::abs(slope[j]) >= kRounding * largest) vector.push_back({j, -slope[j]});
    }
    return vector;
  }

  const Compressed& z_;
  const PartialFactor& factor_;
  std::vector<Left> left_;
  sparse::SparseSum records_;
};

/// The row of the vector's largest cell, among the rows from `first` on.
int largest_from(const Vector& vector, int first) {
  Cell largest{-1, 0};
  for (const Cell& cell : vector) {
    if (cell.row >= first && std::abs(cell.value) > std::abs(largest.value)) largest = cell;
  }
  if (largest.row < 0) throw NumericalError("The fixed effects could not be told apart.");
  return largest.row;
}

/// Returns the doubtful columns, and writes the null vectors of Z.
std::set<int> examine(const PartialFactor& factor, int absorbed, const FactorTools& tools,
                      Compressed& null) {
  Suspects suspects(factor);
  std::set<int> doubtful;
  Index checked = 1 << 22;
  for (int k = 0; k < factor.above.columns(); ++k) {
    tools.team.poll();
    const Vector vector = suspects.dependence(k);
    if (suspects.squares(vector) > square(kAliased)) {
      const int own = factor.dropped[k];
      doubtful.insert(own < absorbed ? largest_from(vector, absorbed) : own);
      continue;
    }
    for (const Cell& cell : vector) null.add(cell.row, cell.value);
    null.end_column();
    if (null.cells() > checked) tools.check_cells(static_cast<double>(checked *= 2));
  }
  if (doubtful.empty() && !factor.kept.order.empty()) {
    const Vector weakest = suspects.weakest_direction();
    if (suspects.squares(weakest) < kLeastEigenvalue)
      doubtful.insert(largest_from(weakest, absorbed));
  }
  return doubtful;
}

/// Returns Z, and writes the norms.
Compressed with_unit_norms(Compressed x, const std::vector<double>& weight,
                           std::vector<double>& norm) {
  for (int j = 0; j < x.columns(); ++j) {
    double squares = 0;
    x.for_each(j, [&](int i, double cell) { squares += weight[i] * square(cell); });
    norm.push_back(std::sqrt(squares));
    for (int k = x.start[j]; squares > 0 && k < x.start[j + 1]; ++k) {
      x.value[k] *= std::sqrt(weight[x.row[k]]) / norm[j];
    }
  }
  return x;
}

/// Turns the factor and the null vectors of Z into those of X.
void restore_norms(SparseColumns kept, ColumnFactor& result) {
  for (int k = 0; k < result.null.cells(); ++k) {
    result.null.value[k] /= result.norm[result.null.row[k]];
  }
  for (int j = 0; j < static_cast<int>(result.norm.size()); ++j) {
    if (result.norm[j] > 0) continue;
    result.null.add(j, 1);
    result.null.end_column();
  }
  result.root = std::move(kept.root);
  result.kept = kept.order;
  std::sort(result.kept.begin(), result.kept.end());
  for (int j = 0; j < result.root.columns(); ++j) {
    const int column = kept.order[j];
    const auto found = std::lower_bound(result.kept.begin(), result.kept.end(), column);
    result.order.push_back(static_cast<int>(found - result.kept.begin()));
    for (int k = result.root.start[j]; k < result.root.start[j + 1]; ++k) {
      result.root.value[k] *= result.norm[column];
    }
  }
}

}  // namespace

ColumnFactor factor_columns(const Compressed& x, const std::vector<double>& weight, int absorbed,
                            const FactorTools& tools) {
  ColumnFactor result;
  const Compressed z = with_unit_norms(x, weight, result.norm);
  std::set<int> doubtful;
  for (;;) {
    std::vector<int> columns;
    for (int j = 0; j < z.columns(); ++j) {
      if (result.norm[j] > 0 && doubtful.count(j) == 0) columns.push_back(j);
    }
    PartialFactor factor = factor_cross_products(z, columns, kLeastPivot, tools);
    result.null = {z.columns(), {0}, {}, {}};
    std::set<int> more = examine(factor, absorbed, tools, result.null);
    if (more.empty()) {
      result.doubtful.assign(doubtful.begin(), doubtful.end());
      restore_norms(std::move(factor.kept), result);
      return result;
    }
    doubtful.merge(more);
  }
}

}  // namespace cubreed::fixed
