#pragma once

#include "core/search/quadratic_state.h"

namespace cubreed {

/// Tabu search (Glover 1989) from an island's current uses x. Moving a uses from item i to item k
/// changes x'Qx by
///   2 a ((Qx)_k - (Qx)_i) + a^2 (Q_kk + Q_ii - 2 Q_ik),
/// so with Qx kept up to date, a move costs O(1) to score and O(n) to make. The search may cross
/// the limit on x'Qx, under the penalty of LimitPrice. The fittest uses that it has met are called
/// the incumbent.
template <class ThreadGroup>
class QuadraticSearch {
 public:
  CUBREED_SHARED QuadraticSearch(const QuadraticState& state, int island,
                                 const ThreadGroup& thread_group)
      : s_(state),
        thread_group_(thread_group),
        x_(state.current[island]),
        best_(state.best[island]),
        qx_(state.qx[island]),
        enters_from_(state.enters_from[island]),
        leaves_from_(state.leaves_from[island]),
        used_(state.used[island]),
        load_(state.load[island]),
        price_(state.goal) {}

  /// Computes Qx and the fitness of the current uses from scratch, and returns the fitness.
  CUBREED_SHARED double evaluate() {
    thread_group_.each(s_.items, [&](int i) { qx_[i] = 0; });
    for (int k = 0; k < s_.items; ++k) {
      const int uses = x_[k];
      const double* column = &s_.q(0, k);
      if (uses != 0) thread_group_.distribute(s_.items, [&](int i) { qx_[i] += uses * column[i]; });
    }
    thread_group_.sync();
    merit_ = thread_group_.sum(s_.items, [&](int i) { return x_[i] * s_.merit[i]; });
    quadratic_ = thread_group_.sum(s_.items, [&](int i) { return x_[i] * qx_[i]; });
    return s_.goal.fitness(merit_, quadratic_);
  }

  /// Searches, leaves the incumbent as the current uses, and returns its fitness.
  CUBREED_SHARED double improve(RandomStream random) {
    incumbent_ = evaluate();
    if (s_.most_iterations == 0) return incumbent_;
    thread_group_.each(s_.items, [&](int i) {
      best_[i] = x_[i];
      enters_from_[i] = leaves_from_[i] = 0;
    });
    for (int last_improvement = iteration_ = 0;
         iteration_ < s_.most_iterations && iteration_ - last_improvement < s_.patience;
         ++iteration_) {
      const Choice choice =
          thread_group_.best_of_partitions([&](int number, const auto& partition) {
            return s_.groups == 0 ? best_flip(number, partition) : best_exchange(number, partition);
          });
      if (choice.rank != Choice::kNothing) make(choice, random);
      price_.adjust(quadratic_);
      const double fitness = s_.goal.fitness(merit_, quadratic_);
      if (fitness <= incumbent_ + margin()) continue;
      incumbent_ = fitness;
      last_improvement = iteration_;
      thread_group_.each(s_.items, [&](int i) { best_[i] = x_[i]; });
    }
    thread_group_.each(s_.items, [&](int i) { x_[i] = best_[i]; });
    return evaluate();
  }

 private:
  /// A gain over the incumbent must exceed this to be more than rounding error.
  CUBREED_SHARED double margin() const { return 1e-11 * fabs(incumbent_); }

  CUBREED_SHARED double priced(double merit, double quadratic) const {
    return merit + (s_.goal.weight - price_.value()) * quadratic;
  }

  /// Ranks a move from its changes in merit'x and x'Qx. A move that beats the incumbent within the
  /// limit ranks highest, even if it is tabu (the aspiration criterion).
  CUBREED_SHARED Choice judge(double merit, double quadratic, bool is_tabu, int out, int in) const {
    const double value = merit_ + merit + s_.goal.weight * (quadratic_ + quadratic);
    if (value > incumbent_ + margin() && quadratic_ + quadratic <= s_.goal.limit)
      return {value, Choice::kNewIncumbent, out, in};
    return is_tabu ? Choice{} : Choice{priced(merit, quadratic), Choice::kAllowed, out, in};
  }

  /// For a problem with no groups, returns the best item to switch on or off in one partition.
  template <class Partition>
  CUBREED_SHARED Choice best_flip(int number, const Partition& partition) const {
    const int length = static_cast<int>(ceil_div(s_.items, kPartitions));
    const int last = (number + 1) * length;
    return partition.best(number * length, last < s_.items ? last : s_.items, 1, [&](int i) {
      const int sign = 1 - 2 * x_[i];
      return judge(sign * s_.merit[i], 2 * sign * qx_[i] + s_.diagonal[i],
                   iteration_ < enters_from_[i] || iteration_ < leaves_from_[i],
                   sign < 0 ? i : Choice::kNone, sign < 0 ? Choice::kNone : i);
    });
  }

  /// Returns the best move out of one partition. The partitions are dealt among the groups, and
  /// each holds every `stride`th item of its group. The partition's item that costs least to take a
  /// use from is tried against every candidate in the group to receive it.
  template <class Partition>
  CUBREED_SHARED Choice best_exchange(int number, const Partition& partition) const {
    const int which = number % s_.groups;
    const ItemGroup group = s_.group[which];
    const int stride = (kPartitions - 1 - which) / s_.groups + 1;
    const int out = partition
                        .best(group.first + number / s_.groups, group.last, stride,
                              [&](int i) {
                                if (x_[i] <= s_.least[i] || iteration_ < leaves_from_[i])
                                  return Choice{};
                                return Choice{priced(-s_.merit[i], s_.diagonal[i] - 2 * qx_[i]),
                                              Choice::kAllowed, i};
                              })
                        .out;
    if (out == Choice::kNone) return {};
    return best_candidate(out, group, used_[which] >= group.most_used, partition);
  }

  /// Returns the best candidate to receive uses from `out`. Few candidates can beat the best so far
  /// or the incumbent, and may_beat() rules out the others without branching. In a group that has
  /// as many items in use as it may, a move can be of several uses, so no candidate is ruled out.
  template <class Partition>
  CUBREED_SHARED Choice best_candidate(int out, ItemGroup group, bool is_full,
                                       const Partition& partition) const {
    const double needed = incumbent_ - merit_ - s_.goal.weight * quadratic_;
    const double room = s_.goal.limit - quadratic_;
    const auto may_beat = [&](int in, double score) {
      const double merit = s_.merit[in] - s_.merit[out];
      const double quadratic = exchanged(out, in, 1);
      const int beats_incumbent = static_cast<int>(merit + s_.goal.weight * quadratic > needed) &
                                  static_cast<int>(quadratic <= room);
      return ((beats_incumbent | static_cast<int>(priced(merit, quadratic) >= score)) &
              static_cast<int>(x_[in] < s_.most[in])) |
             static_cast<int>(is_full);
    };
    return partition.best_screened(group.first, group.last, may_beat, [&](int in) {
      const int amount = s_.amount(x_, load_, out, in, is_full);
      if (amount == 0) return Choice{};
      return judge(amount * (s_.merit[in] - s_.merit[out]), exchanged(out, in, amount),
                   iteration_ < enters_from_[in], out, in);
    });
  }

  /// Returns the change in x'Qx from moving `amount` uses from `out` to `in`.
  CUBREED_SHARED double exchanged(int out, int in, double amount) const {
    return amount * (2 * (qx_[in] - qx_[out]) +
                     amount * (s_.diagonal[in] + s_.diagonal[out] - 2 * s_.q(in, out)));
  }

  CUBREED_SHARED void make(Choice choice, RandomStream& random) {
    const bool is_flip = s_.groups == 0;
    const int from = choice.out == Choice::kNone ? choice.in : choice.out;
    const int to = choice.in == Choice::kNone ? choice.out : choice.in;
    int which = 0;
    while (!is_flip && from >= s_.group[which].last) ++which;
    const int amount =
        is_flip ? 1 : s_.amount(x_, load_, from, to, used_[which] >= s_.group[which].most_used);
    const int taken = choice.out == Choice::kNone ? 0 : amount;
    const int given = choice.in == Choice::kNone ? 0 : amount;
    merit_ += given * s_.merit[to] - taken * s_.merit[from];
    quadratic_ +=
        is_flip ? 2 * (given - taken) * qx_[to] + s_.diagonal[to] : exchanged(from, to, amount);
    const int tenure = 1 + static_cast<int>(random.below(s_.items < 40 ? 1 + s_.items / 4 : 10)) +
                       (is_flip ? s_.items / 100 : 0);
    thread_group_.sync();
    if (thread_group_.leads()) {
      if (!is_flip) used_[which] += (x_[to] == 0) - (x_[from] == amount);
      x_[from] -= taken;
      x_[to] += given;
      s_.add_to_loads(load_, from, -taken);
      s_.add_to_loads(load_, to, given);
      enters_from_[from] = iteration_ + 1 + tenure;
      leaves_from_[to] = iteration_ + 1 + tenure / 2;
    }
    const double* leaving = &s_.q(0, from);
    const double* entering = &s_.q(0, to);
    thread_group_.each(s_.items,
                       [&](int i) { qx_[i] += given * entering[i] - taken * leaving[i]; });
  }

  const QuadraticState& s_;
  const ThreadGroup& thread_group_;
  int* x_;
  int* best_;
  double* qx_;
  int* enters_from_;
  int* leaves_from_;
  int* used_;
  int* load_;
  LimitPrice price_;
  double merit_ = 0;
  double quadratic_ = 0;
  double incumbent_ = 0;
  int iteration_ = 0;
};

}  // namespace cubreed
