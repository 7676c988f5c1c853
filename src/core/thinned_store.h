#pragma once

#include <cstddef>
#include <utility>
#include <vector>

namespace cubreed {

/// Holds every stride-th of a series of draws. When it is full, every other one goes and the stride
/// doubles, so what it holds depends on the series' length alone.
template <class Draw>
class ThinnedStore {
 public:
  /// `expected` is the least length of the series: nothing is taken that would go by then.
  ThinnedStore(int capacity, int expected) : capacity_(capacity) {
    while (expected / stride_ > capacity) stride_ *= 2;
  }

  /// Offers draw `number`, counted from one. Calls `make()` for it only if it is to be held.
  template <class Make>
  void offer(int number, const Make& make) {
    if (number / stride_ > capacity_) halve();
    if (number % stride_ == 0) draws_.push_back(make());
  }

  std::vector<Draw>& draws() { return draws_; }

 private:
  void halve() {
    for (std::size_t at = 1; at < draws_.size(); at += 2) draws_[at / 2] = std::move(draws_[at]);
    draws_.resize(draws_.size() / 2);
    stride_ *= 2;
  }

  int capacity_;
  int stride_ = 1;
  std::vector<Draw> draws_;
};

}  // namespace cubreed
