#pragma once

#include <chrono>
#include <utility>

namespace cubreed {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

  /// Returns the seconds that have passed, and starts again from zero.
  double lap() {
    const Clock::time_point from = std::exchange(start_, Clock::now());
    return std::chrono::duration<double>(start_ - from).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

}  // namespace cubreed
