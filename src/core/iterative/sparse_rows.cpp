#include "core/iterative/sparse_rows.h"

#include <algorithm>

namespace cubreed::iterative {
namespace {

constexpr Index kLongestSum = 32;

/// The rows, sorted by stage. `first` gets the place where each stage starts.
std::vector<int> by_stage(Index rows, const std::vector<int>& stage, std::vector<Index>& first) {
  const auto of = [&](Index row) { return stage.empty() ? 0 : stage[row]; };
  first.assign(stage.empty() ? 3 : *std::max_element(stage.begin(), stage.end()) + 3, 0);
  for (Index row = 0; row < rows; ++row) ++first[of(row) + 2];
  std::partial_sum(first.begin(), first.end(), first.begin());
  std::vector<int> order = large_zeros<int>(rows);
  for (Index row = 0; row < rows; ++row) order[first[of(row) + 1]++] = static_cast<int>(row);
  first.pop_back();
  return order;
}

/// Sorts each few hundred sums by length. They are still close enough to share the cache.
void group_by_length(RowSum* sums, Index count) {
  constexpr Index kWindow = 512;
  const auto kind = [](const RowSum& sum) { return sum.count < 0 ? kLongestSum + 1 : sum.count; };
  std::vector<RowSum> window;
  in_batches(count, kWindow, [&](Range own) {
    window.assign(sums + own.first, sums + own.last);
    Index place[kLongestSum + 3] = {own.first};
    for (const RowSum& sum : window) ++place[kind(sum) + 1];
    std::partial_sum(std::begin(place), std::end(place), std::begin(place));
    for (const RowSum& sum : window) sums[place[kind(sum)]++] = sum;
  });
}

}  // namespace

RowPlan::RowPlan(const Device& device, const Rows& rows, const std::vector<int>& stage)
    : whole{large_room<RowSum>(rows.size()), {}} {
  const std::vector<int> order = by_stage(rows.size(), stage, whole.first);
  for (std::size_t s = 0; s + 1 < whole.first.size(); ++s) {
    const Range own{whole.first[s], whole.first[s + 1]};
    for (Index place = own.first; place < own.last; ++place) {
      const int row = order[place];
      whole.sums.push_back(cut_into_pieces({rows.start[row], rows.start[row + 1]}, row));
    }
    if (device.runner().predicts_branches())
      group_by_length(whole.sums.data() + own.first, own.size());
    for (Sums& depth : pieces) depth.first[s + 1] = static_cast<Index>(depth.sums.size());
  }
}

/// Adds any pieces that a row needs, and returns its last sum.
RowSum RowPlan::cut_into_pieces(Range cells, int row) {
  std::size_t depth = 0;
  const auto sum_of = [&](Range range, Index to) {
    const auto count = static_cast<int>(range.size());
    return RowSum{range.first, depth == 0 ? count : -count, static_cast<int>(to)};
  };
  for (; cells.size() > kLongestSum; ++depth) {
    if (depth == pieces.size()) pieces.push_back({{}, std::vector<Index>(whole.first.size())});
    const Index count = ceil_div(cells.size(), kLongestSum);
    for (Index k = 0; k < count; ++k)
      pieces[depth].sums.push_back(sum_of(cells.piece(k, kLongestSum), partial_rows + k));
    cells = {partial_rows, partial_rows + count};
    partial_rows += count;
  }
  return sum_of(cells, row);
}

SparseRows::SparseRows(Device& device, const Rows& rows, const RowPlan& plan)
    : device_(device), partial_rows_(plan.partial_rows) {
  StepRunner& runner = device.runner();
  const auto sent = [&](const RowPlan::Sums& from) {
    Sums own{{}, from.first};
    own.sums.assign(runner, from.sums);
    return own;
  };
  for (const RowPlan::Sums& depth : plan.pieces) pieces_.push_back(sent(depth));
  whole_ = sent(plan.whole);
  index_.assign(runner, rows.index);
  value_.assign(runner, rows.value);
}

void SparseRows::multiply(Range stages, Vectors from, Vectors to, Store store) {
  const Vectors partial = device_.vectors(partial_, partial_rows_, to.width);
  const auto gather = [&](const Sums& own, Vectors into, const Store& how) {
    device_.runner().run({own.first[stages.first], own.first[stages.last]}, to.width,
                         Gather{own.sums.data(), index_.data(), value_.data(), partial, from,
                                how.weight, how.factors, how.base, how.scales_base, into});
  };
  for (const Sums& own : pieces_) gather(own, partial, {});
  gather(whole_, to, store);
}

}  // namespace cubreed::iterative
