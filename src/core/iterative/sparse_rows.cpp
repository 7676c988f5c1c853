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
  std::vector<int> order(rows);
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

SparseRows::SparseRows(Device& device, const Rows& rows, const std::vector<int>& stage)
    : device_(device) {
  const std::vector<int> order = by_stage(rows.size(), stage, whole_.first);
  std::vector<RowSum> whole(rows.size());
  std::vector<std::vector<RowSum>> pieces;
  for (int s = 0; s < stages(); ++s) {
    for (Index place = whole_.first[s]; place < whole_.first[s + 1]; ++place) {
      Range cells{rows.start[order[place]], rows.start[order[place] + 1]};
      const auto sum_of = [](Range range, std::size_t depth, Index row) {
        const auto count = static_cast<int>(range.size());
        return RowSum{range.first, depth == 0 ? count : -count, static_cast<int>(row)};
      };
      std::size_t depth = 0;
      for (; cells.size() > kLongestSum; ++depth) {
        if (depth == pieces.size()) {
          pieces.emplace_back();
          pieces_.push_back({{}, std::vector<Index>(stages() + 1)});
        }
        const Index count = ceil_div(cells.size(), kLongestSum);
        for (Index k = 0; k < count; ++k)
          pieces[depth].push_back(sum_of(cells.piece(k, kLongestSum), depth, partial_rows_ + k));
        cells = {partial_rows_, partial_rows_ + count};
        partial_rows_ += count;
      }
      whole[place] = sum_of(cells, depth, order[place]);
    }
    if (device.runner().predicts_branches())
      group_by_length(whole.data() + whole_.first[s], whole_.first[s + 1] - whole_.first[s]);
    for (std::size_t depth = 0; depth < pieces.size(); ++depth)
      pieces_[depth].first[s + 1] = static_cast<Index>(pieces[depth].size());
  }
  StepRunner& runner = device.runner();
  for (std::size_t depth = 0; depth < pieces.size(); ++depth)
    pieces_[depth].sums.assign(runner, pieces[depth]);
  whole_.sums.assign(runner, whole);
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
