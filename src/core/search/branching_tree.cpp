#include "core/search/branching_tree.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/linalg/eigen.h"

namespace cubreed {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;
using Levels = std::vector<Level>;

MatrixXd inverse(const MatrixXd& form) {
  return form.llt().solve(MatrixXd::Identity(form.rows(), form.rows()));
}

/// p Q less each level's separate part, and a large multiple of the square of each group's sum of
/// d. That sum is zero for any uses that keep the total, so the term only cuts off branches early.
MatrixXd quadratic_form(const QuadraticProblem& problem, const Lagrangian& dual,
                        const Levels& levels) {
  double large = 0;
  for (const Level& level : levels) {
    large = std::max(large, 100 * dual.price * problem.q(level.item, level.item));
  }
  const auto size = static_cast<Index>(levels.size());
  return MatrixXd::NullaryExpr(size, size, [&](Index i, Index k) {
    return dual.price * problem.q(levels[i].item, levels[k].item) +
           (i == k ? dual.ridge - levels[k].separate : 0) +
           (levels[i].group == levels[k].group ? large : 0);
  });
}

/// Narrows each item's uses to those that could be within the `loss`, were all the others free. It
/// leaves out the items that this holds at z.
void narrow(const QuadraticProblem& problem, const Lagrangian& dual, double loss, Levels& levels) {
  const VectorXd spread = inverse(quadratic_form(problem, dual, levels)).diagonal();
  Levels kept;
  for (Index k = 0; k < spread.size(); ++k) {
    Level level = levels[k];
    const int corner = dual.corner[level.item];
    const auto is_beyond = [&](int x) {
      const double d = x - level.y;
      return level.slope * (corner - x) + d * d * (1 / spread[k] + level.separate) > loss;
    };
    while (level.least < std::floor(level.y) && is_beyond(level.least)) ++level.least;
    while (level.most > std::ceil(level.y) && is_beyond(level.most)) --level.most;
    if (level.least < level.most || level.y != corner) kept.push_back(level);
  }
  levels = kept;
}

/// An item that is at z in y has a linear loss, which is at least a square over its few uses. Moved
/// into the form, that square keeps the item from making up for the others at no cost.
void square_slopes(const Lagrangian& dual, Levels& levels) {
  for (Level& level : levels) {
    if (level.y != dual.corner[level.item]) continue;
    level.separate = -std::abs(level.slope) / std::max(1, level.most - level.least);
  }
}

/// Moves out of the form most of the fractional items' diagonal that it can lose and stay definite.
/// What rounding them costs there is then known at the root.
void separate_fractions(const QuadraticProblem& problem, const Lagrangian& dual, Levels& levels) {
  const MatrixXd form = quadratic_form(problem, dual, levels);
  const VectorXd spread = inverse(form).diagonal();
  const VectorXd direction = VectorXd::NullaryExpr(form.rows(), [&](Index k) {
    return 2 * std::abs(levels[k].y - std::round(levels[k].y)) / spread[k];
  });
  double share = 0;
  for (int halving = 0; halving < 7; ++halving) {
    const double more = share + std::ldexp(1, -halving);
    if ((form - MatrixXd((more * direction).asDiagonal())).llt().info() == Eigen::Success)
      share = more;
  }
  for (Index k = 0; k < form.rows(); ++k) levels[k].separate += 0.8 * share * direction[k];
}

/// Puts first the item whose uses cost the most to change, while all the later ones are free.
void order_levels(const QuadraticProblem& problem, const Lagrangian& dual, Levels& levels) {
  MatrixXd spread = inverse(quadratic_form(problem, dual, levels));
  const Index size = spread.rows();
  for (Index k = 0; k < size; ++k) {
    Index best = 0;
    spread.diagonal().tail(size - k).minCoeff(&best);
    best += k;
    std::swap(levels[k], levels[best]);
    spread.row(k).swap(spread.row(best));
    spread.col(k).swap(spread.col(best));
    const VectorXd link = spread.col(k).tail(size - k - 1);
    spread.bottomRightCorner(link.size(), link.size()).noalias() -=
        link * (link.transpose() / spread(k, k));
  }
}

/// Writes the form as a sum of squares. Reversed, its factor has each square depend only on the
/// levels before it.
void complete_squares(const MatrixXd& form, Tree& tree) {
  const Eigen::LLT<MatrixXd> factor(form.reverse());
  if (factor.info() != Eigen::Success) tree.unavoidable_loss = NAN;
  const MatrixXd root = MatrixXd(factor.matrixU()).reverse();
  tree.shifts = to_vector(-(root.diagonal().cwiseInverse().asDiagonal() * root));
  for (Index k = 0; k < root.rows(); ++k) tree.levels[k].weight = root(k, k) * root(k, k);
}

}  // namespace

Lagrangian::Lagrangian(const QuadraticProblem& problem, const BranchingPlan& plan)
    : uses(plan.uses), slope(problem.merit), price(plan.price), ridge(2 * price * plan.slack) {
  const auto items = static_cast<int>(uses.size());
  if (price > 0) top = price * problem.goal.limit;
  for (int k = 0; k < items; ++k) {
    if (std::abs(uses[k] - std::round(uses[k])) < 1e-9) uses[k] = std::round(uses[k]);
  }
  for (int k = 0; k < items; ++k) {
    for (int i = 0; i < items && uses[k] != 0; ++i) {
      slope[i] -= 2 * price * problem.q(i, k) * uses[k];
      top += price * problem.q(i, k) * uses[i] * uses[k];
    }
  }
  for (std::size_t k = 0; k < problem.caps.size(); ++k) {
    top += plan.cap_prices[k] * problem.caps[k];
    for (int i = 0; i < items; ++i) slope[i] -= (problem.capped[i] >> k & 1) * plan.cap_prices[k];
  }
  for (const ItemGroup& own : problem.groups) level_group(problem, own);
}

/// Takes from a group's slopes that of the last item which its total would fill.
void Lagrangian::level_group(const QuadraticProblem& problem, ItemGroup own) {
  std::vector<int> order(own.last - own.first);
  std::iota(order.begin(), order.end(), own.first);
  std::sort(order.begin(), order.end(), [&](int a, int b) { return slope[a] > slope[b]; });
  int total = 0;
  int left = 0;
  int largest = 0;
  for (const int i : order) {
    total += problem.start[i];
    left += problem.start[i] - problem.least[i];
    largest = std::max(largest, problem.most[i]);
  }
  double level = 0;
  for (const int i : order) {
    level = slope[i];
    if ((left -= problem.most[i] - problem.least[i]) <= 0) break;
  }
  top += level * total;
  widest += 2.0 * total * std::min(total, largest);
  for (int i = own.first; i < own.last; ++i) {
    slope[i] -= level;
    corner.push_back(slope[i] > 0 ? problem.most[i] : problem.least[i]);
    top += slope[i] * corner[i];
    group.push_back(static_cast<int>(totals.size()));
  }
  totals.push_back(total);
}

std::vector<Level> loose_items(const QuadraticProblem& problem, const Lagrangian& dual,
                               double loss) {
  Levels levels;
  for (int i = 0; i < problem.q.rows; ++i) {
    const bool may_change = std::abs(dual.slope[i]) <= loss && problem.least[i] < problem.most[i];
    if (may_change || dual.uses[i] != dual.corner[i]) {
      levels.push_back(
          {i, problem.least[i], problem.most[i], dual.group[i], dual.uses[i], dual.slope[i]});
    }
  }
  return levels;
}

Tree make_tree(const QuadraticProblem& problem, const Lagrangian& dual, std::vector<Level> levels,
               double loss) {
  Tree tree;
  if (dual.price > 0) {
    for (int round = 0; round < 3; ++round) {
      narrow(problem, dual, loss, levels);
      square_slopes(dual, levels);
    }
    for (int round = 0; round < 2; ++round) separate_fractions(problem, dual, levels);
    order_levels(problem, dual, levels);
    tree.levels = levels;
    complete_squares(quadratic_form(problem, dual, levels), tree);
  } else {
    std::stable_sort(levels.begin(), levels.end(), [](const Level& a, const Level& b) {
      return std::abs(a.slope) > std::abs(b.slope);
    });
    tree = {levels, std::vector<double>(levels.size() * levels.size())};
  }
  std::vector<int> least(dual.totals.size());
  std::vector<int> most(dual.totals.size());
  std::for_each(tree.levels.rbegin(), tree.levels.rend(), [&](Level& level) {
    level.least_below = std::exchange(least[level.group], least[level.group] + level.least);
    level.most_below = std::exchange(most[level.group], most[level.group] + level.most);
    level.least_loss = HUGE_VAL;
    for (int x = level.least; x <= level.most; ++x) {
      const double d = x - level.y;
      level.least_loss = std::min(level.least_loss, d * (level.separate * d - level.slope));
    }
    tree.unavoidable_loss += level.least_loss + level.slope * (dual.corner[level.item] - level.y);
  });
  return tree;
}

}  // namespace cubreed
