#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "core/base/portable.h"

namespace cubreed {

/// The threads of one call from R: the caller and `threads - 1` workers, joined on destruction.
/// Workers spin between jobs for a while, so that a job takes about a microsecond to start.
class Team {
 public:
  /// `interrupt` runs on the calling thread alone, and throws to stop the work.
  Team(int threads, std::function<void()> interrupt);
  ~Team();
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  int size() const { return static_cast<int>(workers_.size()) + 1; }

  /// Checks for an interrupt if none was checked for lately. For the calling thread alone.
  void poll();

  /// Runs `job(part)` for each part below `parts`, which is at most size(), each on its own thread.
  /// Rethrows an exception from any part once all have ended.
  template <class Job>
  void run(int parts, const Job& job) {
    if (parts == 1) {
      job(0);
      return;
    }
    dispatch(parts, &job,
             [](const void* erased, int part) { (*static_cast<const Job*>(erased))(part); });
  }

  /// Runs `job(item)` for each item below `items`, in any order, and polls between items.
  void for_each(Index items, const std::function<void(Index)>& job);

  /// The same on at most `parts` threads, as `job(item, part)`.
  void for_each(Index items, int parts, const std::function<void(Index, int)>& job);

 private:
  using Invoker = void (*)(const void*, int);

  /// On a cache line of its own, so that a waiting worker disturbs no other.
  struct alignas(64) Mailbox {
    std::atomic<std::uint64_t> posted{0};
    std::atomic<std::uint64_t> done{0};
    std::atomic<bool> asleep{false};
    const void* job = nullptr;  // Null tells the worker to end.
    Invoker invoke = nullptr;
    std::exception_ptr failure;
  };

  void dispatch(int parts, const void* job, Invoker invoke);
  void post(Mailbox& mailbox, const void* job, Invoker invoke);
  void work(int part);
  void stop();

  std::function<void()> interrupt_;
  std::chrono::steady_clock::time_point next_poll_;
  std::vector<Mailbox> mailboxes_;  // By part; the first is unused.
  std::vector<std::thread> workers_;
  std::mutex mutex_;
  std::condition_variable wake_;
};

/// Paces a thread that waits for another: it spins, then yields in case the other has no core, and
/// at last sleeps.
class Backoff {
 public:
  void pause();
  bool has_waited_long() const;

 private:
  int pauses_ = 0;
};

/// Where the parts of one job of a Team wait for each other. None of them may throw.
class Barrier {
 public:
  explicit Barrier(int parts) : arrivals_(parts) {}

  void arrive(int part);
  /// Returns once every part has arrived as often as this one, which then sees all that they wrote
  /// beforehand.
  void wait(int part) const;

 private:
  /// Each part writes its own: with one shared count, they would queue for its cache line.
  // NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): threads must not share a line.
  struct alignas(128) Arrivals {
    std::atomic<std::uint64_t> count{0};
    alignas(128) std::uint64_t own_count = 0;  // The same, where no other part looks.
  };

  std::vector<Arrivals> arrivals_;
};

}  // namespace cubreed
