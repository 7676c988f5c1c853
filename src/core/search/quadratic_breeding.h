#pragma once

#include "core/search/quadratic_state.h"

namespace cubreed {

/// Crossover and mutation of a vector of uses, run by one thread. Both are made of moves that keep
/// every constraint, except perhaps the limit on x'Qx.
class Breeder {
 public:
  /// It changes an island's current uses, and sets their loads.
  CUBREED_SHARED Breeder(const QuadraticState& state, int island, RandomStream& random)
      : s_(state), x_(state.current[island]), load_(state.load[island]), random_(random) {
    for (int k = 0; k < s_.caps; ++k) load_[k] = 0;
    for (int i = 0; i < s_.items && s_.caps > 0; ++i) s_.add_to_loads(load_, i, x_[i]);
  }

  /// Moves the uses about halfway towards those of `other`.
  CUBREED_SHARED void cross(const int* other) {
    for (int i = 0; i < s_.items && s_.groups == 0; ++i) {
      if (x_[i] != other[i] && random_.uniform() < 0.5) x_[i] = other[i];
    }
    for (int g = 0; g < s_.groups; ++g) {
      int distance = 0;
      for (int i = s_.group[g].first; i < s_.group[g].last; ++i)
        distance += x_[i] > other[i] ? x_[i] - other[i] : 0;
      move(s_.group[g], static_cast<int>(distance + random_.below(2)) / 2, other);
    }
  }

  /// Changes about `fraction` of the uses, and at least one.
  CUBREED_SHARED void mutate(double fraction) {
    for (int k = 0; s_.groups == 0 && k < 1 + fraction * s_.items / 2; ++k)
      x_[random_.below(s_.items)] ^= 1;
    for (int g = 0; g < s_.groups; ++g) {
      int spare = 0;
      for (int i = s_.group[g].first; i < s_.group[g].last; ++i) spare += x_[i] - s_.least[i];
      move(s_.group[g], 1 + static_cast<int>(fraction * spare), nullptr);
    }
  }

  CUBREED_SHARED int count_used(ItemGroup group) const {
    int used = 0;
    for (int i = group.first; i < group.last; ++i) used += x_[i] > 0;
    return used;
  }

 private:
  /// Returns the first item that `fits`, searching the group cyclically from a random start, or
  /// kNone.
  template <class Fits>
  CUBREED_SHARED int find(ItemGroup group, const Fits& fits) {
    int i = group.first + static_cast<int>(random_.below(group.last - group.first));
    for (int tried = group.first; tried < group.last; ++tried) {
      if (fits(i)) return i;
      if (++i == group.last) i = group.first;
    }
    return Choice::kNone;
  }

  /// Moves `count` uses between items of the group: towards `goal`, or at random if that is null.
  CUBREED_SHARED void move(ItemGroup group, int count, const int* goal) {
    int used = count_used(group);
    while (count > 0) {
      const bool is_full = used >= group.most_used;
      const int out = find(group, [&](int i) { return x_[i] > (goal ? goal[i] : s_.least[i]); });
      if (out == Choice::kNone) return;
      const int in = find(group, [&](int i) {
        return (!goal || x_[i] < goal[i]) && s_.amount(x_, load_, out, i, is_full) > 0;
      });
      if (in == Choice::kNone) return;
      const int amount = s_.amount(x_, load_, out, in, is_full);
      used += (x_[in] == 0) - (x_[out] == amount);
      x_[out] -= amount;
      x_[in] += amount;
      s_.add_to_loads(load_, out, -amount);
      s_.add_to_loads(load_, in, amount);
      count -= amount;
    }
  }

  const QuadraticState& s_;
  int* x_;
  int* load_;
  RandomStream& random_;
};

}  // namespace cubreed
