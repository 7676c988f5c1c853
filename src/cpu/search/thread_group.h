#pragma once

#include "core/search/quadratic_state.h"
#include "cpu/runtime/executor.h"

namespace cubreed::cpu {

/// The CPU's thread group (core/search/quadratic_state.h) is a single thread, which also searches
/// each partition in turn.
struct ThreadGroup {
  template <class Step>
  static void run(Executor& executor, int islands, const Step& step) {
    executor.team().for_each(islands, [&](Index island) {
      const Step own = step;  // The compiler can keep a local copy's pointers in registers.
      own(static_cast<int>(island), ThreadGroup{});
    });
  }

  bool leads() const { return true; }
  void sync() const {}

  /// Works in runs of a fixed length, which compilers vectorise.
  template <class Work>
  void distribute(int count, const Work& work) const {
    constexpr int kRun = 8;
    int first = 0;
    for (; first + kRun <= count; first += kRun) {
#ifndef __clang__
#pragma GCC ivdep
#endif
      for (int k = 0; k < kRun; ++k) work(first + k);
    }
    for (; first < count; ++first) work(first);
  }

  template <class Work>
  void each(int count, const Work& work) const {
    distribute(count, work);
  }

  template <class Term>
  double sum(int count, const Term& term) const {
    double total = 0;
    for (int i = 0; i < count; ++i) total += term(i);
    return total;
  }

  template <class Judge>
  Choice best(int first, int last, int stride, const Judge& judge) const {
    Choice best;
    for (int i = first; i < last; i += stride) {
      const Choice choice = judge(i);
      if (choice.rank != Choice::kNothing && choice.beats(best)) best = choice;
    }
    return best;
  }

  /// Screens 16 items at a time with vector instructions, and judges only those that pass.
  template <class Screen, class Judge>
  __attribute__((flatten)) Choice best_screened(int first, int last, const Screen& may_beat,
                                                const Judge& judge) const {
    constexpr int kRun = 16;
    Choice found;
    const auto consider = [&](int i) {
      const Choice choice = judge(i);
      if (choice.rank != Choice::kNothing && choice.beats(found)) found = choice;
    };
    for (; first + kRun <= last; first += kRun) {
      const double score = found.rank == Choice::kNothing        ? -HUGE_VAL
                           : found.rank == Choice::kNewIncumbent ? HUGE_VAL
                                                                 : found.score;
      int passed[kRun];
      int any = 0;
      for (int k = 0; k < kRun; ++k) any |= passed[k] = may_beat(first + k, score);
      for (int k = 0; any != 0 && k < kRun; ++k) {
        if (passed[k] != 0) consider(first + k);
      }
    }
    for (; first < last; ++first) consider(first);
    return found;
  }

  template <class Search>
  Choice best_of_partitions(const Search& search) const {
    return best(0, kPartitions, 1, [&](int number) { return search(number, *this); });
  }
};

}  // namespace cubreed::cpu
