#pragma once

#include <numeric>
#include <vector>

#include "core/base/large_vectors.h"
#include "core/iterative/device.h"

namespace cubreed::iterative {

/// A sparse matrix on the host, row by row.
struct Rows {
  std::vector<Index> start;  // Of each row's cells, and then their number.
  std::vector<int> index;
  std::vector<double> value;

  /// `each(add)` must call `add(row, index, value)` for every cell. It is called twice.
  template <class Each>
  Rows(Index rows, const Each& each) : start(large_zeros<Index>(rows + 2)) {
    each([&](Index row, Index, double) { ++start[row + 2]; });
    std::partial_sum(start.begin(), start.end(), start.begin());
    index = large_zeros<int>(start.back());
    value = large_zeros<double>(start.back());
    each([&](Index row, Index column, double cell) {
      const Index place = start[row + 1]++;
      index[place] = static_cast<int>(column);
      value[place] = cell;
    });
    start.pop_back();
  }

  Index size() const { return static_cast<Index>(start.size()) - 1; }

  /// Calls `visit(index, value)` for each cell of a row.
  template <class Visit>
  void for_each(Index row, const Visit& visit) const {
    for (Index i = start[row]; i < start[row + 1]; ++i) visit(index[i], value[i]);
  }

  Rows transposed(Index columns) const {
    return {columns, [this](const auto& add) {
              for (Index row = 0; row < size(); ++row)
                for_each(row, [&](int column, double cell) { add(column, row, cell); });
            }};
  }
};

/// How a sparse product is stored, as in the step Gather.
struct Store {
  Vectors base;
  double weight = 1;
  Factors factors = {};
  bool scales_base = false;
};

/// The sums that a product with some Rows is made of, on the host. A long row, such as the list of
/// a sire's progeny, is added up in pieces, so that many threads share it.
struct RowPlan {
  /// Sums that can all be done at once, sorted by stage.
  struct Sums {
    std::vector<RowSum> sums;
    std::vector<Index> first;  // For each stage, and then their number.
  };

  /// Each row may have a `stage`, from zero, for products that take one stage at a time. Any thread
  /// may call this.
  RowPlan(const Device& device, const Rows& rows, const std::vector<int>& stage = {});

  std::vector<Sums> pieces;  // The pieces of rows, then the pieces of those, and so on.
  Sums whole;
  Index partial_rows = 0;

 private:
  RowSum cut_into_pieces(Range cells, int row);
};

/// A sparse matrix on a device.
class SparseRows {
 public:
  SparseRows(Device& device, const Rows& rows, const RowPlan& plan);
  SparseRows(Device& device, const Rows& rows, const std::vector<int>& stage = {})
      : SparseRows(device, rows, RowPlan(device, rows, stage)) {}

  int stages() const { return static_cast<int>(whole_.first.size()) - 1; }
  void multiply(Vectors from, Vectors to, Store store = {}) {
    multiply({0, stages()}, from, to, store);
  }
  /// `from` may be `to` if the rows of these stages read only those of others.
  void multiply(Range stages, Vectors from, Vectors to, Store store);

 private:
  /// As in the plan.
  struct Sums {
    Array<RowSum> sums;
    std::vector<Index> first;
  };

  Device& device_;
  Array<int> index_;
  Array<double> value_;
  std::vector<Sums> pieces_;
  Sums whole_;
  Index partial_rows_ = 0;
  Room partial_;
};

/// Some rows of longer vectors.
class ChosenRows {
 public:
  ChosenRows(Device& device, const std::vector<int>& places)
      : device_(device), size_(static_cast<Index>(places.size())) {
    places_.assign(device.runner(), places);
  }

  Index size() const { return size_; }
  void take(Vectors all, Vectors chosen) const {
    device_.run(chosen, CopyRows{places_.data(), chosen, all, false});
  }
  /// No row may have been chosen twice. The others stay as they are.
  void put(Vectors chosen, Vectors all) const {
    device_.run(chosen, CopyRows{places_.data(), chosen, all, true});
  }

 private:
  Device& device_;
  Index size_;
  Array<int> places_;
};

}  // namespace cubreed::iterative
