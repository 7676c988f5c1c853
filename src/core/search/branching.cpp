#include "core/search/branching.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "core/base/stopwatch.h"
#include "core/search/branching_tree.h"

// Branch and bound for the problem of quadratic_problem.h. Only uses with a small loss
// (branching_tree.h) can beat the best that are known. Those are listed as the points of a lattice
// within an ellipsoid are (Schnorr and Euchner 1994).
namespace cubreed {
namespace {

/// Merit runs from 0 to 1, and a gain below this is rounding.
constexpr double kRounding = 1e-11;

/// Other work counts as nodes too, so that their number follows the time and is the same anywhere.
constexpr double kCellsInNode = 50;

double merit_of(const QuadraticProblem& problem, const std::vector<int>& uses) {
  return std::inner_product(uses.begin(), uses.end(), problem.merit.begin(), 0.0);
}

double quadratic_of(const QuadraticProblem& problem, const std::vector<int>& uses) {
  std::vector<int> used;
  for (int i = 0; i < problem.q.rows; ++i) {
    if (uses[i] != 0) used.push_back(i);
  }
  double sum = 0;
  for (const int k : used) {
    for (const int i : used) sum += problem.q(i, k) * uses[i] * uses[k];
  }
  return sum;
}

/// The best uses that are known, and the work that has been done.
struct Progress {
  std::vector<int> uses;
  double merit;
  double nodes = 0;
};

/// Walks through a tree, depth first.
class Walk {
 public:
  struct Limits {
    double loss;
    double allowance;  // The most that the ridge can add to a loss.
    double nodes;
    std::function<bool()> is_late;
  };

  Walk(const QuadraticProblem& problem, const Lagrangian& dual, const Tree& tree,
       const Limits& limits, Progress& progress)
      : problem_(problem),
        dual_(dual),
        tree_(tree),
        limits_(limits),
        progress_(progress),
        size_(static_cast<Index>(tree.levels.size())),
        centres_(size_ * (size_ + 1)),
        uses_(dual.corner),
        left_(dual.totals),
        loads_(problem.caps.size()) {
    for (const Level& level : tree.levels) uses_[level.item] = 0;
    for (int i = 0; i < problem.q.rows; ++i) count_uses(i, dual.group[i], uses_[i]);
    set_room();
  }

  /// Returns whether it came to the end.
  bool run() {
    if (keeps_caps()) visit(0, centres_.data(), tree_.unavoidable_loss);
    return !is_stopped_;
  }

 private:
  void set_room() {
    room_ = std::min(limits_.loss, dual_.top - progress_.merit - kRounding) + limits_.allowance;
  }

  /// Counts an item's uses in, or with their negative, out again.
  void count_uses(int item, int group, int uses) {
    left_[group] -= uses;
    if (group == 0) sires_ += (uses > 0 ? 1 : 0) - (uses < 0 ? 1 : 0);
    for (std::size_t k = 0; k < loads_.size(); ++k)
      loads_[k] += (problem_.capped[item] >> k & 1) * uses;
  }

  bool keeps_caps() const {
    return sires_ <= problem_.groups[0].most_used &&
           std::equal(loads_.begin(), loads_.end(), problem_.caps.begin(), std::less_equal<>());
  }

  /// Tries each number of uses of one level's item that leaves room. `centres` has those of
  /// this level and of the ones below.
  // NOLINTNEXTLINE(misc-no-recursion): it is as deep as the tree, which is limited.
  void visit(Index depth, double* centres, double loss) {
    if (depth == size_) return consider();
    const Level& level = tree_.levels[depth];
    const double centre = centres[depth];
    const int least = std::max(level.least, left_[level.group] - level.most_below);
    const int most = std::min(level.most, left_[level.group] - level.least_below);
    // Where the loss is convex, the uses that fit are consecutive, around its minimum.
    const double curvature = level.weight + level.separate;
    const bool is_convex = curvature > 0 && most > least + 1;
    const auto goes_on = [&](int x) {  // NOLINT(misc-no-recursion)
      const double d = x - level.y;
      const double reached = loss + level.weight * (d - centre) * (d - centre) +
                             d * (level.separate * d - level.slope) - level.least_loss;
      if (reached > room_) return !is_convex;
      if (!count_node()) return false;
      count_uses(level.item, level.group, uses_[level.item] = x);
      if (keeps_caps()) visit(depth + 1, shifted(depth, centres, d), reached);
      count_uses(level.item, level.group, -x);
      return true;
    };
    int below = least - 1;
    if (is_convex) {
      const double ideal = level.y + (level.weight * centre + level.slope / 2) / curvature;
      below = static_cast<int>(std::clamp<double>(ideal, least, most));
    }
    for (int x = below; x >= least && goes_on(x);) --x;
    for (int x = below + 1; x <= most && goes_on(x);) ++x;
  }

  /// Returns the later levels' centres, once this level has its d.
  double* shifted(Index depth, double* centres, double d) {
    using Pair = double __attribute__((vector_size(16), aligned(8), may_alias));
    if (d == 0) return centres;
    progress_.nodes += static_cast<double>(size_ - depth) / kCellsInNode;
    const double* shift = &tree_.shifts[depth * size_];
    double* to = centres + size_;
    for (Index k = size_ - 2; k >= depth; k -= 2) {
      *reinterpret_cast<Pair*>(to + k) =
          *reinterpret_cast<Pair*>(centres + k) + d * *reinterpret_cast<const Pair*>(shift + k);
    }
    return to;
  }

  bool count_node() {
    if (++progress_.nodes >= next_check_ && !is_stopped_) {
      next_check_ = progress_.nodes + 1e4;
      is_stopped_ = progress_.nodes >= limits_.nodes || limits_.is_late();
    }
    return !is_stopped_;
  }

  void consider() {
    const auto items = static_cast<double>(uses_.size());
    progress_.nodes += 2 * items / kCellsInNode;
    const double merit = merit_of(problem_, uses_);
    const bool keeps_totals = std::all_of(left_.begin(), left_.end(), std::logical_not<>());
    if (merit <= progress_.merit + kRounding || !keeps_totals) return;
    const auto used = static_cast<double>(uses_.size() - std::count(uses_.begin(), uses_.end(), 0));
    progress_.nodes += 4 * used * used / kCellsInNode;
    if (quadratic_of(problem_, uses_) > problem_.goal.limit) return;
    progress_.uses = uses_;
    progress_.merit = merit;
    set_room();
  }

  const QuadraticProblem& problem_;
  const Lagrangian& dual_;
  const Tree& tree_;
  const Limits& limits_;
  Progress& progress_;
  Index size_;
  std::vector<double> centres_;  // A column for each level above whose d is not zero.
  std::vector<int> uses_;
  std::vector<int> left_;  // Of each group's total.
  std::vector<int> loads_;
  int sires_ = 0;
  double room_ = 0;  // The most loss that uses can have and still matter.
  double next_check_ = 0;
  bool is_stopped_ = false;
};

}  // namespace

// It lists the uses within ever greater losses, so that each listing which ends tightens the bound.
Branched branch(const QuadraticProblem& problem, const BranchingPlan& plan, Team& team) {
  constexpr std::size_t kMostLevels = 1000;
  const Stopwatch stopwatch;
  const auto is_late = [&] {
    team.poll();
    return stopwatch.seconds() >= plan.seconds;
  };
  const Lagrangian dual(problem, plan);
  const double allowance = dual.ridge * dual.widest;
  Progress progress{problem.start, merit_of(problem, problem.start)};
  const double gap = dual.top - progress.merit;
  double bound = dual.top + allowance;
  for (const double share : {0.3, 0.5, 0.65, 0.8, 1.0}) {
    const Walk::Limits limits{share * gap, allowance, plan.nodes, is_late};
    const std::vector<Level> loose = loose_items(problem, dual, limits.loss + allowance);
    const double making = std::pow(static_cast<double>(loose.size()), 3) * 4 / kCellsInNode;
    if (bound <= progress.merit + kRounding || loose.size() > kMostLevels ||
        progress.nodes + making > plan.nodes || is_late()) {
      break;
    }
    progress.nodes += making;
    const Tree tree = make_tree(problem, dual, loose, limits.loss + allowance);
    if (std::isnan(tree.unavoidable_loss) || !Walk(problem, dual, tree, limits, progress).run())
      break;
    bound = dual.top - limits.loss;
  }
  return {progress.uses, bound <= progress.merit + kRounding ? progress.merit : bound,
          progress.nodes};
}

}  // namespace cubreed
