#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/search/host_population.h"
#include "core/search/mating_search.h"

namespace cubreed {

/// The totals of a list of matings, or the change that a move makes in them.
struct Totals {
  double merit = 0;
  double quadratic = 0;  // x'Qx.
  int violations = 0;    // Counts the broken rules, apart from the limit on x'Qx.

  Totals operator+(const Totals& other) const {
    return {merit + other.merit, quadratic + other.quadratic, violations + other.violations};
  }
};

/// How fully a move is evaluated. kRough leaves out the violations, which cost the most to count,
/// and gives a merit of NaN for a pair that may not mate.
enum class Detail { kRough, kFull };

/// A list of matings that keeps its totals up to date as it changes. Mating k has its parents at
/// positions 2k and 2k + 1, so the mate of the parent at a position is at position ^ 1.
class MatingList {
 public:
  MatingList(const MatingProblem& problem, const Genes& genes)
      : problem_(problem),
        rules_(problem.uses),
        parent_(genes.begin(), genes.end()),
        uses_(rules_.q.rows),
        qx_(rules_.q.rows),
        positions_(rules_.q.rows),
        loads_(rules_.caps.size()) {
    for (Index i = 0; i < rules_.q.rows; ++i) diagonal_.push_back(rules_.q(i, i));
    for (int position = 0; position < positions(); ++position) count_use(position, 1);
    settle();
    for (int position = 0; position < positions(); position += 2) {
      totals_ = totals_ + join(parent_[position], parent_[position + 1], 1);
      link(position, 1);
    }
    for (int i = 0; i < rules_.q.rows; ++i)
      totals_ = totals_ + Totals{0, uses_[i] * qx_[i], outside(i, uses_[i])};
    totals_.violations += surplus_sires(0);
    for (std::size_t k = 0; k < loads_.size(); ++k) totals_.violations += over_cap(k, 0);
  }

  int positions() const { return static_cast<int>(parent_.size()); }
  int parent(int position) const { return parent_[position]; }
  const std::vector<int>& parents() const { return parent_; }
  const std::vector<int>& positions_of(int parent) const { return positions_[parent]; }
  const Totals& totals() const { return totals_; }
  bool has_two_groups() const { return rules_.groups.size() == 2; }
  ItemGroup group(int position) const { return rules_.groups[position % rules_.groups.size()]; }

  /// Returns whether replacing this parent could only do harm: no rule is broken, and its number of
  /// uses is fixed.
  bool is_fixed(int position) const {
    return totals_.violations == 0 &&
           rules_.least[parent_[position]] == rules_.most[parent_[position]];
  }

  /// Returns the matings in sorted order, so that two lists of the same matings compare equal.
  Genes genes() const {
    std::vector<std::pair<int, int>> pairs;
    for (int position = 0; position < positions(); position += 2)
      pairs.emplace_back(std::minmax(parent_[position], parent_[position + 1]));
    std::sort(pairs.begin(), pairs.end());
    Genes genes;
    for (const auto& [first, second] : pairs)
      genes.insert(genes.end(), {1.0 * first, 1.0 * second});
    return genes;
  }

  /// Returns the change if parent `in` took the position.
  Totals replacing(int position, int in, Detail detail = Detail::kFull) const {
    return changing_mate(position, in, detail) + moving_use(parent_[position], in, detail);
  }

  /// Returns the change if `in` and `mate` replaced both parents of a mating. Its count of
  /// violations is approximate.
  Totals replacing_pair(int position, int in, int mate, Detail detail) const {
    const Matrix& q = rules_.q;
    const int out = parent_[position];
    const int old_mate = parent_[position ^ 1];
    const double between =
        has_limit() ? q(in, mate) - q(in, old_mate) - q(mate, out) + q(out, old_mate) : 0;
    return join(out, old_mate, -1, detail) + join(in, mate, 1, detail) +
           moving_use(out, in, detail) + moving_use(old_mate, mate, detail) +
           Totals{0, 2 * between, 0};
  }

  double value(int position) const {
    return problem_.value(parent_[position], parent_[position ^ 1]);
  }

  /// Returns the change if two matings swapped the parents at these positions. The two parents must
  /// differ, and so must their mates. The count of violations can be off by one if the two old
  /// pairs, or the two new pairs, are the same.
  Totals swapping(int position, int other, Detail detail) const {
    return changing_mate(position, parent_[other], detail) +
           changing_mate(other, parent_[position], detail);
  }

  /// Returns the change from moving so many uses from parent `out` to parent `in`, whoever their
  /// mates are.
  Totals moving_use(int out, int in, Detail detail, int count = 1) const {
    double quadratic = 0;
    if (has_limit()) {
      double slope = qx_[in] - qx_[out];
      for (const auto& [i, change] : unsettled_)
        slope += change * (rules_.q(in, i) - rules_.q(out, i));
      quadratic =
          count * (2 * slope + count * (diagonal_[in] + diagonal_[out] - 2 * rules_.q(in, out)));
    }
    if (detail == Detail::kRough) return {0, quadratic, 0};
    const int sires = is_sire(in) ? (uses_[in] == 0) - (uses_[out] == count) : 0;
    int violations = outside(in, uses_[in] + count) - outside(in, uses_[in]) +
                     outside(out, uses_[out] - count) - outside(out, uses_[out]) +
                     surplus_sires(sires) - surplus_sires(0);
    for (std::size_t k = 0; k < loads_.size(); ++k) {
      violations += over_cap(k, count * (counts_in(k, in) - counts_in(k, out))) - over_cap(k, 0);
    }
    return {0, quadratic, violations};
  }

  /// Returns the change in one mating if parent `in` took the position, whatever that does to the
  /// uses.
  Totals changing_mate(int position, int in, Detail detail) const {
    return join(parent_[position], parent_[position ^ 1], -1, detail) +
           join(in, parent_[position ^ 1], 1, detail);
  }

  void replace(int position, int in) {
    totals_ = totals_ + replacing(position, in);
    link(position, -1);
    count_use(position, -1);
    parent_[position] = in;
    count_use(position, 1);
    link(position, 1);
  }

  /// Brings Qx up to date. Moves are evaluated more slowly until then, but replacements that undo
  /// each other meanwhile cost nothing here.
  void settle() {
    for (const auto& [i, change] : unsettled_) {
      const double* column = &rules_.q(0, i);
      for (Index k = 0; k < rules_.q.rows; ++k) qx_[k] += change * column[k];
    }
    unsettled_.clear();
  }

 private:
  bool has_limit() const { return rules_.goal.limit < HUGE_VAL; }
  bool is_sire(int i) const { return i < rules_.groups[0].last; }
  int surplus_sires(int more) const {
    return std::max(0, sires_ + more - rules_.groups[0].most_used);
  }
  int over_cap(std::size_t k, int more) const {
    return std::max(0, loads_[k] + more - rules_.caps[k]);
  }
  int counts_in(std::size_t cap, int i) const { return rules_.capped[i] >> cap & 1; }
  int outside(int i, int uses) const {
    return std::max({0, uses - rules_.most[i], rules_.least[i] - uses});
  }

  /// Returns the change from adding (`sign` 1) or removing (-1) one mating of `a` with `b`.
  Totals join(int a, int b, int sign, Detail detail = Detail::kFull) const {
    const double value = problem_.value(a, b);
    if (detail == Detail::kRough) return {sign * value, 0, 0};
    if (std::isnan(value)) return {0, 0, sign};
    if (problem_.repeats) return {sign * value, 0, 0};
    if (positions_[a].size() > positions_[b].size()) std::swap(a, b);
    const auto is_with_b = [&](int position) { return parent_[position ^ 1] == b; };
    const auto matings =
        std::count_if(positions_[a].begin(), positions_[a].end(), is_with_b) / (a == b ? 2 : 1);
    return {sign * value, 0, matings > (sign < 0 ? 1 : 0) ? sign : 0};
  }

  // Adds (`sign` 1) or removes (-1) one use of the parent at a position.
  void count_use(int position, int sign) {
    const int i = parent_[position];
    sires_ -= is_sire(i) && uses_[i] > 0;
    uses_[i] += sign;
    sires_ += is_sire(i) && uses_[i] > 0;
    for (std::size_t k = 0; k < loads_.size(); ++k) loads_[k] += sign * counts_in(k, i);
    if (!has_limit()) return;
    const auto own = std::find_if(unsettled_.begin(), unsettled_.end(),
                                  [i](auto listed) { return listed.first == i; });
    if (own == unsettled_.end()) return unsettled_.push_back({i, sign});
    if ((own->second += sign) == 0) unsettled_.erase(own);
  }

  /// Adds (`sign` 1) or removes (-1) a mating in its parents' lists of positions.
  void link(int position, int sign) {
    for (const int own : {position, position ^ 1}) {
      std::vector<int>& listed = positions_[parent_[own]];
      if (sign > 0) listed.push_back(own);
      if (sign < 0) listed.erase(std::find(listed.begin(), listed.end(), own));
    }
  }

  const MatingProblem& problem_;
  const QuadraticProblem& rules_;
  std::vector<int> parent_;
  std::vector<int> uses_;
  std::vector<double> qx_;                      // Q times the uses, as they were when last settled.
  std::vector<std::pair<int, int>> unsettled_;  // Each parent whose uses have changed, and by what.
  std::vector<double> diagonal_;
  std::vector<std::vector<int>> positions_;
  std::vector<int> loads_;  // The uses that count in each cap.
  int sires_ = 0;
  Totals totals_;
};

}  // namespace cubreed
