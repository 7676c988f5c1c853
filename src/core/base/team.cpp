#include "core/base/team.h"

#include <algorithm>
#include <utility>

namespace cubreed {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kPollInterval = std::chrono::milliseconds(50);
constexpr int kSpins = 256;
constexpr int kYields = 4000;
/// A yield that takes this long has given the core to other work for a whole time slice. Threads
/// that went on yielding would pass only one barrier in each slice.
constexpr auto kSlowYield = std::chrono::milliseconds(1);
/// For so long after a slow yield, a thread spins a little longer and then sleeps.
constexpr auto kContention = std::chrono::milliseconds(30);
constexpr int kContendedSpins = 3 * kSpins;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

}  // namespace

bool Backoff::has_waited_long() const { return pauses_ == kSpins + kYields; }

void Backoff::pause() {
  if (has_waited_long()) {
    std::this_thread::sleep_for(std::chrono::microseconds(50));
    return;
  }
  if (pauses_++ < kSpins) {
    relax();
    return;
  }
  thread_local Clock::time_point contended_until;
  if (const auto before = Clock::now(); before >= contended_until) {
    std::this_thread::yield();
    const auto after = Clock::now();
    if (after - before > kSlowYield) contended_until = after + kContention;
  } else if (pauses_ < kContendedSpins) {
    relax();
  } else {
    pauses_ = kSpins + kYields;
  }
}

void Barrier::arrive(int thread) {
  Arrivals& own = arrivals_[thread];
  own.count.store(++own.own_count, std::memory_order_release);
}

void Barrier::wait(int thread) const {
  const std::uint64_t round = arrivals_[thread].own_count;
  for (Backoff backoff;; backoff.pause()) {
    bool all = true;  // The loop has no early exit, so that the processor can overlap its loads.
    for (const Arrivals& other : arrivals_) {
      all &= other.count.load(std::memory_order_acquire) >= round;
    }
    if (all) return;
  }
}

Team::Team(int threads, std::function<void()> interrupt)
    : interrupt_(std::move(interrupt)),
      next_poll_(Clock::now() + kPollInterval),
      mailboxes_(threads) {
  try {
    for (int thread = 1; thread < threads; ++thread)
      workers_.emplace_back([this, thread] { work(thread); });
  } catch (...) {
    stop();
    throw;
  }
}

Team::~Team() { stop(); }

void Team::stop() {
  for (int thread = 1; thread < size(); ++thread) post(mailboxes_[thread], nullptr, nullptr);
  for (std::thread& worker : workers_) worker.join();
}

void Team::poll() {
  if (Clock::now() < next_poll_) return;
  interrupt_();
  next_poll_ = Clock::now() + kPollInterval;
}

void Team::for_each(Index items, const std::function<void(Index)>& job) {
  for_each(items, size(), [&](Index item, int) { job(item); });
}

void Team::for_each(Index items, int threads, const std::function<void(Index, int)>& job) {
  std::atomic<Index> next{0};
  run(static_cast<int>(std::clamp<Index>(items, 1, std::min(threads, size()))), [&](int thread) {
    try {
      for (Index item = next++; item < items; item = next++) {
        job(item, thread);
        if (thread == 0) poll();
      }
    } catch (...) {
      next = items;
      throw;
    }
  });
}

void Team::post(Mailbox& mailbox, const void* job, Invoker invoke) {
  mailbox.job = job;
  mailbox.invoke = invoke;
  ++mailbox.posted;
  if (mailbox.asleep) {
    const std::lock_guard<std::mutex> lock(mutex_);
    wake_.notify_all();
  }
}

void Team::dispatch(int threads, const void* job, Invoker invoke) {
  for (int thread = 1; thread < threads; ++thread) post(mailboxes_[thread], job, invoke);
  std::exception_ptr failure;
  try {
    invoke(job, 0);
  } catch (...) {
    failure = std::current_exception();
  }
  for (int thread = 1; thread < threads; ++thread) {
    Mailbox& mailbox = mailboxes_[thread];
    for (Backoff backoff; mailbox.done != mailbox.posted;) backoff.pause();
    if (!mailbox.failure) continue;
    if (!failure) failure = mailbox.failure;
    mailbox.failure = nullptr;
  }
  if (failure) std::rethrow_exception(failure);
}

void Team::work(int thread) {
  Mailbox& mailbox = mailboxes_[thread];
  for (std::uint64_t seen = 0;; mailbox.done.store(++seen, std::memory_order_release)) {
    const auto has_job = [&] { return mailbox.posted != seen; };
    for (Backoff backoff; !has_job() && !backoff.has_waited_long();) backoff.pause();
    if (!has_job()) {
      std::unique_lock<std::mutex> lock(mutex_);
      mailbox.asleep = true;
      wake_.wait(lock, has_job);
      mailbox.asleep = false;
    }
    if (mailbox.job == nullptr) return;
    try {
      mailbox.invoke(mailbox.job, thread);
    } catch (...) {
      mailbox.failure = std::current_exception();
    }
  }
}

}  // namespace cubreed
