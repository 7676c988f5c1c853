#include "core/linalg/covariance.h"

#include <algorithm>
#include <atomic>
#include <cmath>

// The sample covariance and Pearson's correlation, as R's cov() and cor() define them. Over the n
// rows that columns x and y both have,
//   cov = sum (x - mean x)(y - mean y) / (n - 1),    cor = cov / (sd(x) sd(y)).
// Columns are centred once, on their own means. If a and b are such columns and missing values are
// dropped pair by pair, the sum about the pair's own means is sum ab - (sum a)(sum b) / n, and each
// of those sums is a cell of a matrix product.
namespace cubreed {
namespace {

/// Returns the column's first finite value, or zero if it has none.
double find_pivot(const Table& table, Index column) {
  constexpr Index kAtOnce = 16;
  double values[kAtOnce];
  for (Index k = 0; k < ceil_div(table.rows, kAtOnce); ++k) {
    const Range rows = Range{0, table.rows}.piece(k, kAtOnce);
    table.read(column, rows, values);
    for (Index i = 0; i < rows.size(); ++i) {
      if (std::isfinite(values[i])) return values[i];
    }
  }
  return 0;
}

/// Sums over the rows in which both of two columns have a value, about the means of those rows.
struct PairSums {
  double count;
  double products;
  double x_squares;
  double y_squares;
};

/// Computes the sums directly from the two columns, in two passes.
PairSums sum_pair(const Table& x, Index x_column, const Table& y, Index y_column) {
  std::vector<double> a(x.rows);
  std::vector<double> b(x.rows);
  x.read(x_column, {0, x.rows}, a.data());
  y.read(y_column, {0, x.rows}, b.data());
  Index count = 0;
  for (Index i = 0; i < x.rows; ++i) {
    if (std::isnan(a[i]) || std::isnan(b[i])) continue;
    a[count] = a[i];
    b[count++] = b[i];
  }
  PairSums sums{static_cast<double>(count), 0, 0, 0};
  ColumnCentre a_centre{a[0], 0};
  ColumnCentre b_centre{b[0], 0};
  for (Index i = 0; i < count; ++i) {
    a_centre.shift += (a[i] - a[0]) / sums.count;
    b_centre.shift += (b[i] - b[0]) / sums.count;
  }
  for (Index i = 0; i < count; ++i) {
    const double from_a = in_form(Form::kCentred, a[i], a_centre);
    const double from_b = in_form(Form::kCentred, b[i], b_centre);
    sums.products += from_a * from_b;
    sums.x_squares += from_a * from_a;
    sums.y_squares += from_b * from_b;
  }
  return sums;
}

/// One of the two tables of a covariance, with the summaries of its columns.
struct SummarisedTable {
  ColumnSummary summary;
  CentredTable centred;
  std::vector<double> root;  // The square root of each column's sum of squares.

  SummarisedTable(const Table& table, ProductEngine& engine, Team& team)
      : summary(summarise_columns(table, engine, team)), centred{&table, summary.centre} {
    for (const double squares : summary.squares) root.push_back(std::sqrt(squares));
  }

  double rows() const { return static_cast<double>(centred.table->rows); }
  bool has_gaps(Index column) const { return summary.count[column] < rows(); }
  bool has_gaps() const {
    return *std::min_element(summary.count.begin(), summary.count.end()) < rows();
  }
};

/// Turns sums into covariances or correlations.
class Finisher {
 public:
  Finisher(const SummarisedTable& x, const SummarisedTable& y, const CovariancePlan& plan)
      : x_(x), y_(y), plan_(plan) {}

  bool found_constant() const { return found_constant_; }

  void finish_whole_columns(const Block& block) {
    const Matrix sums = block.plane(0);
    for (Index k = 0; k < sums.columns; ++k) {
      const Index column = block.columns.first + k;
      for (Index i = 0; i < sums.rows; ++i) {
        const Index row = block.rows.first + i;
        double& cell = sums(i, k);
        if (block.symmetric && row == column && plan_.correlation &&
            !(plan_.pairwise && !(x_.root[row] > 0))) {
          cell = 1;
        } else if (x_.has_gaps(row) || y_.has_gaps(column)) {
          cell = plan_.missing;
        } else {
          cell = result(cell, x_.rows(), x_.root[row], y_.root[column]);
        }
      }
    }
  }

  /// Returns the products that pairwise results need, in the order in which pair_sums() reads them.
  std::vector<std::pair<Form, Form>> pairwise_forms() const {
    std::vector<std::pair<Form, Form>> forms{
        {Form::kCentred, Form::kCentred}, {Form::kPresent, Form::kPresent},
        {Form::kCentred, Form::kPresent}, {Form::kPresent, Form::kCentred},
        {Form::kSquared, Form::kPresent}, {Form::kPresent, Form::kSquared}};
    forms.resize(plan_.correlation ? 6 : 4);
    return forms;
  }

  void finish_pairs(const Block& block) {
    const Matrix results = block.plane(0);
    for (Index k = 0; k < results.columns; ++k) {
      for (Index i = 0; i < (block.is_diagonal() ? k + 1 : results.rows); ++i) {
        const PairSums sums = pair_sums(block, i, k);
        double cell =
            result(sums.products, sums.count, std::sqrt(sums.x_squares), std::sqrt(sums.y_squares));
        if (block.is_diagonal() && i == k && plan_.correlation && !std::isnan(cell)) cell = 1;
        results(i, k) = cell;
        if (block.is_diagonal()) results(k, i) = cell;
      }
    }
  }

 private:
  double result(double products, double count, double x_root, double y_root) {
    if (count < 2) return plan_.missing;
    if (!plan_.correlation) return products / (count - 1);
    if (x_root != 0 && y_root != 0) return std::clamp(products / (x_root * y_root), -1.0, 1.0);
    if (!found_constant_) found_constant_ = true;
    return plan_.missing;
  }

  /// Converts sums about the columns' means into sums about the pair's own means. If that would
  /// cancel too many digits, or an infinite value in a row outside the pair has spoilt the sums,
  /// they are computed again directly.
  PairSums pair_sums(const Block& block, Index i, Index k) const {
    constexpr double kLeastFraction = 1e-3;
    const Index row = block.rows.first + i;
    const Index column = block.columns.first + k;
    const auto plane = [&](int which) { return block.plane(which)(i, k); };
    const double count = plane(1);
    if (count < 2 || (x_.root[row] == 0 && y_.root[column] >= 0) ||
        (y_.root[column] == 0 && x_.root[row] >= 0)) {
      return {count, 0, 0, 0};
    }
    PairSums sums{count, plane(0) - plane(2) * plane(3) / count, 0, 0};
    bool is_sound = std::isfinite(sums.products);
    if (plan_.correlation) {
      sums.x_squares = plane(4) - plane(2) * plane(2) / count;
      sums.y_squares = plane(5) - plane(3) * plane(3) / count;
      is_sound &=
          sums.x_squares > kLeastFraction * plane(4) && sums.y_squares > kLeastFraction * plane(5);
    } else {
      // A covariance has no sums of squares for the pair. Instead, `added` / sqrt(count) bounds the
      // terms that arise because the pair's means differ from the columns'.
      constexpr double kLeastOfBound = 1e-5;
      const double added = std::abs(plane(2)) * y_.root[column] + std::abs(plane(3)) * x_.root[row];
      is_sound &= std::abs(sums.products) * std::sqrt(count) >= kLeastOfBound * added;
    }
    return is_sound ? sums : sum_pair(*x_.centred.table, row, *y_.centred.table, column);
  }

  const SummarisedTable& x_;
  const SummarisedTable& y_;
  CovariancePlan plan_;
  std::atomic<bool> found_constant_{false};
};

bool multiply_sides(const SummarisedTable& x, const SummarisedTable& y, const CovariancePlan& plan,
                    Multiplier& multiplier) {
  Finisher finisher(x, y, plan);
  if (plan.pairwise && (x.has_gaps() || y.has_gaps())) {
    multiplier.multiply(x.centred, y.centred, finisher.pairwise_forms(),
                        [&](const Block& block) { finisher.finish_pairs(block); });
  } else {
    multiplier.multiply(x.centred, y.centred, {{Form::kCentred, Form::kCentred}},
                        [&](const Block& block) { finisher.finish_whole_columns(block); });
  }
  return finisher.found_constant();
}

}  // namespace

ColumnSummary summarise_columns(const Table& table, ProductEngine& engine, Team& team) {
  std::vector<double> pivot(table.columns);
  team.for_each(table.columns, [&](Index column) { pivot[column] = find_pivot(table, column); });
  const std::vector<SegmentSums> segment_sums = engine.sum_segments(table, pivot);
  const Index segments = ceil_div(table.rows, SegmentSums::kRows);
  ColumnSummary summary;
  for (Index column = 0; column < table.columns; ++column) {
    const SegmentSums* segment = segment_sums.data() + column * segments;
    SegmentSums total{};
    for (Index k = 0; k < segments; ++k) {
      total.count += segment[k].count;
      total.sum += segment[k].sum;
    }
    const double shift = total.sum / total.count;
    for (Index k = 0; k < segments; ++k) {
      if (segment[k].count == 0) continue;
      const double apart = segment[k].sum / segment[k].count - shift;
      total.squares += segment[k].squares + segment[k].count * apart * apart;
    }
    summary.centre.push_back({pivot[column], shift});
    summary.count.push_back(total.count);
    summary.squares.push_back(total.squares);
  }
  return summary;
}

std::vector<int> complete_rows(const Table& table, Team& team) {
  constexpr Index kAtOnce = 1024;
  std::vector<int> complete(table.rows, 1);
  team.for_each(ceil_div(table.rows, kAtOnce), [&](Index k) {
    const Range rows = Range{0, table.rows}.piece(k, kAtOnce);
    double values[kAtOnce];
    for (Index column = 0; column < table.columns; ++column) {
      table.read(column, rows, values);
      for (Index i = 0; i < rows.size(); ++i) complete[rows.first + i] &= !std::isnan(values[i]);
    }
  });
  return complete;
}

bool compute_covariance(const Table& x, const Table& y, const CovariancePlan& plan,
                        Multiplier& multiplier, Team& team) {
  const SummarisedTable left(x, multiplier.engine(), team);
  if (&x == &y) return multiply_sides(left, left, plan, multiplier);
  return multiply_sides(left, SummarisedTable(y, multiplier.engine(), team), plan, multiplier);
}

}  // namespace cubreed
