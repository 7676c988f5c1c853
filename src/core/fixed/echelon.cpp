#include "core/fixed/echelon.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <utility>

// Gaussian elimination with threshold pivoting, from the last row to the first.
namespace cubreed::fixed {
namespace {

// These are fractions of a vector's largest cell.
constexpr double kGivenError = 1e-9;
constexpr double kLeastPivot = 1e-7;
constexpr double kCancelled = 1e-13;

struct Vector {
  std::vector<Cell> cells;
  double error = kGivenError;  // A bound for each cell, which grows where cells cancel.

  double last() const { return std::abs(cells.back().value); }
  bool can_pivot() const { return last() > std::max(kLeastPivot, error); }

  void normalise() {
    double largest = 0;
    for (const Cell& cell : cells) largest = std::max(largest, std::abs(cell.value));
    for (Cell& cell : cells) cell.value /= largest;
    error /= largest;
  }
};

/// `vector` less the multiple of `pivot` that clears their last row.
Vector eliminate(const Vector& vector, Vector pivot) {
  const double multiple = -vector.cells.back().value / pivot.cells.back().value;
  for (Cell& cell : pivot.cells) cell.value *= multiple;
  std::vector<Cell> both;
  std::merge(vector.cells.begin(), vector.cells.end() - 1, pivot.cells.begin(),
             pivot.cells.end() - 1, std::back_inserter(both),
             [](Cell a, Cell b) { return a.row < b.row; });
  Vector result{{}, std::max(vector.error, std::abs(multiple) * pivot.error)};
  for (std::size_t k = 0; k < both.size(); ++k) {
    Cell cell = both[k];
    if (k + 1 < both.size() && both[k + 1].row == cell.row) cell.value += both[++k].value;
    if (std::abs(cell.value) > kCancelled) result.cells.push_back(cell);
  }
  return result;
}

/// A large pivot keeps the precision, and a short vector keeps the others sparse. It is null if
/// every last cell may be only rounding.
const Vector* choose_pivot(const std::vector<Vector>& vectors) {
  double largest = 0;
  for (const Vector& own : vectors) largest = std::max(largest, own.can_pivot() ? own.last() : 0);
  const Vector* pivot = nullptr;
  for (const Vector& own : vectors) {
    if (!own.can_pivot() || own.last() < largest / 4) continue;
    if (pivot == nullptr || own.cells.size() < pivot->cells.size()) pivot = &own;
  }
  return pivot;
}

}  // namespace

std::vector<int> last_dependent(const Compressed& vectors) {
  std::vector<std::vector<Vector>> ending_at(vectors.rows);
  const auto file = [&](Vector vector) {
    if (vector.cells.empty()) return;
    vector.normalise();
    ending_at[vector.cells.back().row].push_back(std::move(vector));
  };
  for (int k = 0; k < vectors.columns(); ++k) {
    Vector vector;
    vectors.for_each(k, [&](int row, double value) { vector.cells.push_back({row, value}); });
    file(std::move(vector));
  }
  std::vector<int> rows;
  for (auto row = static_cast<int>(vectors.rows) - 1; row >= 0; --row) {
    std::vector<Vector> own = std::move(ending_at[row]);
    const Vector* pivot = choose_pivot(own);
    if (pivot != nullptr) rows.push_back(row);
    for (Vector& vector : own) {
      if (pivot == nullptr) {
        vector.cells.pop_back();
        file(std::move(vector));
      } else if (&vector != pivot) {
        file(eliminate(vector, *pivot));
      }
    }
  }
  return rows;
}

}  // namespace cubreed::fixed
