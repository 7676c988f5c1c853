#pragma once

#include <vector>

#include "core/base/portable.h"

namespace cubreed::sparse {

/// Adds up a sparse vector, at a cost that does not grow with its length.
class SparseSum {
 public:
  explicit SparseSum(Index length) : value_(length), is_used_(length) {}

  int cells() const { return static_cast<int>(used_.size()); }

  void add(int at, double value) {
    if (is_used_[at] == 0) used_.push_back(at);
    is_used_[at] = 1;
    value_[at] += value;
  }

  /// Calls `visit(at, total)` for each cell, in the order of their first use, and clears them.
  template <class Visit>
  void take(const Visit& visit) {
    for (const int at : used_) {
      visit(at, value_[at]);
      value_[at] = 0;
      is_used_[at] = 0;
    }
    used_.clear();
  }

 private:
  std::vector<double> value_;
  std::vector<char> is_used_;
  std::vector<int> used_;
};

}  // namespace cubreed::sparse
