#include "core/fixed/sparse_columns.h"

#include <algorithm>
#include <cmath>

namespace cubreed::fixed {

bool SparseColumns::is_factor() const {
  if (root.columns() != columns()) return false;
  std::vector<bool> is_placed(columns());
  for (int j = 0; j < columns(); ++j) {
    const int last = root.start[j + 1] - 1;
    if (is_placed[order[j]] || last < root.start[j] || root.row[last] != j) return false;
    is_placed[order[j]] = true;
    bool is_upper = diagonal(j) > 0;
    for_each_above(j, [&](int i, double) { is_upper = is_upper && i < j; });
    if (!is_upper) return false;
  }
  return true;
}

void SparseColumns::forward(std::vector<double>& b) const {
  for (int j = 0; j < root.columns(); ++j) {
    double left = b[j];
    for_each_above(j, [&](int i, double cell) { left -= cell * b[i]; });
    b[j] = left / diagonal(j);
  }
}

void SparseColumns::backward(std::vector<double>& b) const {
  for (int j = root.columns() - 1; j >= 0; --j) {
    const double solved = b[j] /= diagonal(j);
    for_each_above(j, [&](int i, double cell) { b[i] -= cell * solved; });
  }
}

/// The normal equations lose twice the digits that a QR decomposition does. Regressing their own
/// residuals again wins those back (Bjorck 1987).
void SparseColumns::regress(const std::vector<double>& weight, double* y,
                            double* coefficients) const {
  constexpr int kMostRounds = 8;
  constexpr double kNegligible = 1e-14;  // What is left to explain, over the largest value.
  std::fill_n(coefficients, x.columns(), 0.0);
  double largest = 0;
  for (Index i = 0; i < x.rows; ++i) largest = std::max(largest, std::abs(y[i]));
  const auto is_negligible = [&](double part) { return std::abs(part) <= kNegligible * largest; };
  for (int round = 0; round < kMostRounds; ++round) {
    std::vector<double> change(columns());
    for (int j = 0; j < columns(); ++j) {
      x.for_each(order[j], [&](int i, double cell) { change[j] += cell * weight[i] * y[i]; });
    }
    forward(change);
    if (std::all_of(change.begin(), change.end(), is_negligible)) return;
    backward(change);
    for (int j = 0; j < columns(); ++j) {
      coefficients[order[j]] += change[j];
      x.for_each(order[j], [&](int i, double cell) { y[i] -= cell * change[j]; });
    }
  }
}

}  // namespace cubreed::fixed
