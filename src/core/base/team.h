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

/// A pool of threads for one call from R: the calling thread, which is number 0, and `threads - 1`
/// workers, which are joined on destruction. An idle worker spins for a while before it sleeps, so
/// that a job takes only about a microsecond to start.
class Team {
 public:
  /// `interrupt` is called only on the calling thread. It throws an exception to stop the work.
  Team(int threads, std::function<void()> interrupt);
  ~Team();
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  int size() const { return static_cast<int>(workers_.size()) + 1; }

  /// Checks for a user's interrupt, at most every 50 ms. Only the calling thread may call this.
  void poll();

  /// Runs `job(thread)` once on each of the first `threads` threads, which must not exceed size().
  /// If any of them throws, the exception is thrown again here once all have ended.
  template <class Job>
  void run(int threads, const Job& job) {
    if (threads == 1) {
      job(0);
      return;
    }
    dispatch(threads, &job,
             [](const void* erased, int thread) { (*static_cast<const Job*>(erased))(thread); });
  }

  /// Runs `job(item)` for each item below `items`, in any order, and checks for an interrupt
  /// between items.
  void for_each(Index items, const std::function<void(Index)>& job);

  /// Does the same on at most `threads` threads, and calls `job(item, thread)`.
  void for_each(Index items, int threads, const std::function<void(Index, int)>& job);

 private:
  using Invoker = void (*)(const void*, int);

  /// Passes jobs to one worker. It has its own cache line, so that a worker that is waiting on it
  /// does not slow the others.
  struct alignas(64) Mailbox {
    std::atomic<std::uint64_t> posted{0};
    std::atomic<std::uint64_t> done{0};
    std::atomic<bool> asleep{false};
    const void* job = nullptr;  // Null tells the worker to end.
    Invoker invoke = nullptr;
    std::exception_ptr failure;
  };

  void dispatch(int threads, const void* job, Invoker invoke);
  void post(Mailbox& mailbox, const void* job, Invoker invoke);
  void work(int thread);
  void stop();

  std::function<void()> interrupt_;
  std::chrono::steady_clock::time_point next_poll_;
  std::vector<Mailbox> mailboxes_;  // One for each thread; the calling thread's is unused.
  std::vector<std::thread> workers_;
  std::mutex mutex_;
  std::condition_variable wake_;
};

/// Paces a thread that is waiting for another. It spins at first, then yields in case the other
/// thread has no core to run on, and finally sleeps. It does not yield while other work wants its
/// core.
class Backoff {
 public:
  void pause();
  bool has_waited_long() const;

 private:
  int pauses_ = 0;
};

/// Makes the threads of one Team::run() wait for each other. None of those threads may throw, or
/// the others would wait for ever.
class Barrier {
 public:
  explicit Barrier(int threads) : arrivals_(threads) {}

  void arrive(int thread);
  /// Returns once every thread has arrived as many times as this one has. This thread then sees
  /// everything that they wrote before arriving.
  void wait(int thread) const;

 private:
  /// Each thread counts its own arrivals. With a single count, the threads would queue for its
  /// cache line.
  // NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): threads must not share a line.
  struct alignas(128) Arrivals {
    std::atomic<std::uint64_t> count{0};
    alignas(128) std::uint64_t own_count = 0;  // A copy of `count` that no other thread reads.
  };

  std::vector<Arrivals> arrivals_;
};

}  // namespace cubreed
