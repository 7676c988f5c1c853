#include "core/search/relaxation.h"

#include <algorithm>
#include <cmath>
#include <numeric>

// Bounds the merit of any plan, by the Lagrangian dual of the problem in quadratic_problem.h with
// fractional uses. If Q is positive semi-definite, x'Qx lies above its tangent at any uses y. So
// for any price p >= 0, every x within the limit L has
//   merit'x <= p L + p y'Qy + max over z of (merit - 2 p Qy)'z,
// where z keeps the bounds and the groups' totals (weak duality: Boyd and Vandenberghe 2004,
// chapter 5). The code searches for the p and y that make this bound tight.
namespace cubreed {
namespace {

double dot(const std::vector<double>& a, const std::vector<double>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

/// Maximises merit'x - price * x'Qx, by moving uses between two items of a group at a time.
class PricedSolver {
 public:
  PricedSolver(const QuadraticProblem& problem, double slack, Team& team)
      : problem_(problem),
        team_(team),
        slack_(slack),
        size_(static_cast<int>(problem.q.rows)),
        x_(problem.start.begin(), problem.start.end()),
        qx_(size_),
        diagonal_(size_) {
    for (int i = 0; i < size_; ++i) diagonal_[i] = problem.q(i, i);
    x_ = best_corner(problem.merit);
    for (int k = 0; k < size_; ++k) {
      for (int i = 0; x_[k] != 0 && i < size_; ++i) qx_[i] += x_[k] * problem.q(i, k);
    }
    widest_ = 2 * dot(most(), best_corner(most()));
  }

  const std::vector<double>& uses() const { return x_; }
  double quadratic() const { return dot(x_, qx_); }

  // Returns the gradient of merit_weight * merit'x - price * x'Qx at the current uses.
  std::vector<double> surplus(double price, double merit_weight = 1) const {
    std::vector<double> slope(size_);
    for (int i = 0; i < size_; ++i)
      slope[i] = merit_weight * problem_.merit[i] - 2 * price * qx_[i];
    return slope;
  }

  /// Returns an upper bound on merit_weight * merit'x - price * x'Qx over all uses x. It relies on
  /// x'Qx being at least its tangent at the current uses, less `slack` times the squared distance
  /// from them.
  double upper_bound(double price, double merit_weight = 1) const {
    const std::vector<double> slope = surplus(price, merit_weight);
    return dot(slope, best_corner(slope)) + price * (quadratic() + slack_ * widest_);
  }

  /// Returns the uses that maximise slope'x, by filling each group's best items first.
  std::vector<double> best_corner(const std::vector<double>& slope) const {
    std::vector<double> corner(problem_.least.begin(), problem_.least.end());
    std::vector<int> order(size_);
    std::iota(order.begin(), order.end(), 0);
    for (const ItemGroup& group : problem_.groups) {
      int left = 0;
      for (int i = group.first; i < group.last; ++i) left += problem_.start[i] - problem_.least[i];
      std::stable_sort(&order[group.first], order.data() + group.last,
                       [&](int a, int b) { return slope[a] > slope[b]; });
      for (int k = group.first; left > 0; ++k) {
        const int added = std::min(left, problem_.most[order[k]] - problem_.least[order[k]]);
        corner[order[k]] += added;
        left -= added;
      }
    }
    return corner;
  }

  /// Improves the uses until the objective is within `tolerance` of its upper bound, or a fixed
  /// number of rounds has passed.
  void solve(double price, double tolerance) {
    constexpr int kBetweenChecks = 64;
    for (int round = 0; round < 200 + size_ / 8; ++round) {
      const std::vector<double> slope = surplus(price);
      if (dot(slope, best_corner(slope)) - dot(slope, x_) <= tolerance) return;
      for (int k = 0; k < kBetweenChecks; ++k) {
        for (const ItemGroup& group : problem_.groups) exchange(group, price);
      }
      team_.poll();
    }
  }

 private:
  std::vector<double> most() const { return {problem_.most.begin(), problem_.most.end()}; }

  /// Moves uses to the item with the steepest slope, from the item for which that gains most.
  void exchange(ItemGroup group, double price) {
    const auto slope = [&](int i) { return problem_.merit[i] - 2 * price * qx_[i]; };
    int in = -1;
    double top = -HUGE_VAL;
    for (int i = group.first; i < group.last; ++i) {
      if (slope(i) > top && x_[i] < problem_.most[i]) top = slope(in = i);
    }
    int out = -1;
    double best_gain = 0;
    double amount = 0;
    for (int i = group.first; in >= 0 && i < group.last; ++i) {
      if (x_[i] <= problem_.least[i] || slope(i) >= top) continue;
      const double curve =
          std::max(0.0, 2 * price * (diagonal_[in] + diagonal_[i] - 2 * problem_.q(i, in)));
      const double moved = std::min(
          {(top - slope(i)) / curve, x_[i] - problem_.least[i], problem_.most[in] - x_[in]});
      const double gain = moved * (top - slope(i) - curve * moved / 2);
      if (gain <= best_gain) continue;
      best_gain = gain;
      amount = moved;
      out = i;
    }
    if (out < 0) return;
    x_[out] -= amount;
    x_[in] += amount;
    const double* entering = &problem_.q(0, in);
    const double* leaving = &problem_.q(0, out);
    for (int i = 0; i < size_; ++i) qx_[i] += amount * (entering[i] - leaving[i]);
  }

  const QuadraticProblem& problem_;
  Team& team_;
  double slack_;
  int size_;
  std::vector<double> x_;
  std::vector<double> qx_;
  std::vector<double> diagonal_;
  double widest_ = 0;  // An upper bound on the squared distance between any two sets of uses.
};

/// A price that has been tried, and the amount by which its best uses exceed the limit.
struct Probe {
  double log_price = 0;
  double excess = 0;
  bool is_known = false;
};

}  // namespace

Relaxation relax(const QuadraticProblem& problem, double slack, Team& team) {
  PricedSolver solver(problem, slack, team);
  const double limit = problem.goal.limit;
  Relaxation result{solver.uses(), problem.merit, 0, solver.upper_bound(0), -HUGE_VAL};
  const double range = result.bound - problem.goal.floor;
  const double excess = solver.quadratic() - limit;
  if (excess <= 0) return result;

  // The excess falls as the price rises. The loop brackets the price at which it is zero, and then
  // narrows the bracket by false position.
  Probe cheap;
  Probe dear;
  double log_price = std::log(0.1 * range / std::max(std::abs(solver.quadratic()), excess));
  for (int probes = 0; probes < 40; ++probes) {
    result.price = std::exp(log_price);
    solver.solve(result.price, 1e-7 * std::max(range, result.price * std::abs(solver.quadratic())));
    result.bound = std::min(result.bound, solver.upper_bound(result.price) + result.price * limit);
    result.lowest = std::max(result.lowest, -solver.upper_bound(1, 0));
    const Probe probe{log_price, solver.quadratic() - limit, true};
    (probe.excess > 0 ? cheap : dear) = probe;
    const bool is_hopeless =
        result.lowest > limit && solver.quadratic() - result.lowest < 0.01 * probe.excess;
    if (is_hopeless || result.price * std::abs(probe.excess) < 1e-5 * range) break;
    if (cheap.is_known && dear.is_known) {
      const double fraction = std::clamp(cheap.excess / (cheap.excess - dear.excess), 0.1, 0.9);
      log_price = cheap.log_price + fraction * (dear.log_price - cheap.log_price);
    } else {
      log_price += cheap.is_known ? 1 : -1;
    }
  }
  result.uses = solver.uses();
  result.surplus = solver.surplus(result.price);
  return result;
}

}  // namespace cubreed
