#include "core/fixed/joint_draw.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "core/base/errors.h"
#include "core/sparse/sparse_sum.h"

namespace cubreed::fixed {
namespace {

constexpr int kMostInverseCells = 1 << 26;

/// Everything here is by position in U.
struct Groups {
  std::vector<int> of;
  std::vector<std::vector<int>> members;
  Compressed inverse;  // Of each group's block of U.
};

/// Each unknown joins the last group that it depends on, unless its column of that group's inverse
/// would then have more than `longest` cells. There is no result if that takes too many groups.
std::optional<Groups> group_unknowns(const SparseColumns& columns, int longest) {
  Groups groups;
  groups.inverse.rows = columns.columns();
  sparse::SparseSum sum(columns.columns());
  for (int j = 0; j < columns.columns(); ++j) {
    int group = 0;
    columns.for_each_above(j, [&](int i, double) { group = std::max(group, groups.of[i]); });
    columns.for_each_above(j, [&](int i, double cell) {
      if (groups.of[i] != group || sum.cells() >= longest) return;
      groups.inverse.for_each(i, [&](int k, double value) { sum.add(k, value * cell); });
    });
    const bool fits = sum.cells() < longest;
    sum.take([&](int k, double total) {
      if (fits) groups.inverse.add(k, -total / columns.diagonal(j));
    });
    groups.inverse.add(j, 1 / columns.diagonal(j));
    groups.inverse.end_column();
    if (groups.inverse.cells() > kMostInverseCells) {
      throw MemoryError(
          "The fixed factors link too long a chain of levels for the sampler. Fit one of them as a "
          "random term.");
    }
    if (!fits && ++group == JointDraw::kMostGroups) return std::nullopt;
    groups.of.push_back(group);
    groups.members.resize(std::max<std::size_t>(groups.members.size(), group + 1));
    groups.members[group].push_back(j);
  }
  return groups;
}

class Planner {
 public:
  Planner(const SparseColumns& columns, Groups groups)
      : columns_(columns),
        groups_(std::move(groups)),
        right_(columns.x.rows),
        half_(right_ + columns.columns()) {
    draw_.noise = half_ + columns.columns();
    draw_.change = draw_.noise + columns.columns();
    draw_.sums.rows = draw_.change + columns.columns();
  }

  JointDraw plan() && {
    draw_.sums.row.reserve(most_cells());
    draw_.sums.value.reserve(most_cells());
    sum_records();
    for (const std::vector<int>& group : groups_.members) forward(group);
    const Compressed root_rows = columns_.root.transposed();
    const Compressed inverse_rows = groups_.inverse.transposed();
    for (auto group = groups_.members.rbegin(); group != groups_.members.rend(); ++group) {
      backward(*group, root_rows, inverse_rows);
    }
    return std::move(draw_);
  }

 private:
  /// The sums of a stage should be of like lengths, so a long column of X is added up in pieces.
  static constexpr int kPiece = 512;

  Index most_cells() const {
    const Index of_x = columns_.x.cells();
    return of_x + of_x / kPiece + 2 * (Index{columns_.root.cells()} + groups_.inverse.cells()) +
           columns_.columns();
  }

  void add(Index cell, double multiple) { draw_.sums.add(cell, multiple); }
  void end_sum(Index target) {
    draw_.sums.end_column();
    draw_.target.push_back(static_cast<int>(target));
  }

  /// `terms(j)` adds the terms of unknown j's sum, and returns its target.
  template <class Terms>
  void stage(const std::vector<int>& group, const Terms& terms) {
    for (const int j : group) end_sum(terms(j));
    draw_.stage.push_back(draw_.sums.columns());
  }

  void sum_records() {
    const Compressed& x = columns_.x;
    for (const int column : columns_.order) {
      const Index first_piece = draw_.sums.rows;
      const int end = x.start[column + 1];
      for (int first = x.start[column]; first < end; first += kPiece) {
        for (int k = first; k < std::min(first + kPiece, end); ++k) add(x.row[k], x.value[k]);
        end_sum(draw_.sums.rows++);
      }
      pieces_.push_back({first_piece, draw_.sums.rows});
    }
    draw_.stage.push_back(draw_.sums.columns());
  }

  void forward(const std::vector<int>& group) {
    stage(group, [&](int j) {
      for (Index piece = pieces_[j].first; piece < pieces_[j].last; ++piece) add(piece, 1);
      columns_.for_each_above(j, [&](int i, double cell) {
        if (groups_.of[i] != groups_.of[j]) add(half_ + i, -cell);
      });
      return right_ + j;
    });
    stage(group, [&](int j) {
      groups_.inverse.for_each(j, [&](int i, double cell) { add(right_ + i, cell); });
      return half_ + j;
    });
  }

  void backward(const std::vector<int>& group, const Compressed& root_rows,
                const Compressed& inverse_rows) {
    const std::vector<int>& order = columns_.order;
    stage(group, [&](int i) {
      add(half_ + i, 1);
      add(draw_.noise + order[i], 1);
      root_rows.for_each(i, [&](int j, double cell) {
        if (groups_.of[i] != groups_.of[j]) add(draw_.change + order[j], -cell);
      });
      return right_ + i;
    });
    stage(group, [&](int i) {
      inverse_rows.for_each(i, [&](int j, double cell) { add(right_ + j, cell); });
      return draw_.change + order[i];
    });
  }

  const SparseColumns& columns_;
  Groups groups_;
  // These are places in the working vector, by position in U.
  Index right_;                // A group's right-hand side, less what the other groups explain.
  Index half_;                 // U^-T X'We.
  std::vector<Range> pieces_;  // Of X'We.
  JointDraw draw_;
};

}  // namespace

JointDraw plan_joint_draw(const SparseColumns& columns) {
  if (columns.columns() == 0) return {};
  for (int longest = 128;; longest *= 2) {
    std::optional<Groups> groups = group_unknowns(columns, longest);
    if (groups) return Planner(columns, std::move(*groups)).plan();
  }
}

}  // namespace cubreed::fixed
