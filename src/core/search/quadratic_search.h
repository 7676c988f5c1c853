#pragma once

#include "core/search/quadratic_state.h"

namespace cubreed {

/// Tabu search from an island's current uses. It keeps Q x, so a move costs O(1) to score and O(n)
/// to make. It walks on both sides of the limit, at a price that rises outside and falls inside,
/// and remembers the fittest uses that it meets.
template <class Crew>
class QuadraticSearch {
 public:
  CUBREED_SHARED QuadraticSearch(const QuadraticState& state, int island, const Crew& crew)
      : s_(state),
        crew_(crew),
        x_(state.current[island]),
        best_(state.best[island]),
        pull_(state.pull[island]),
        enters_from_(state.enters_from[island]),
        leaves_from_(state.leaves_from[island]),
        used_(state.used[island]),
        price_(state.goal) {}

  /// The fitness of the current uses, from scratch.
  CUBREED_SHARED double evaluate() {
    crew_.each(s_.items, [&](int i) { pull_[i] = 0; });
    for (int k = 0; k < s_.items; ++k) {
      const int uses = x_[k];
      const double* column = &s_.q(0, k);
      if (uses != 0) crew_.share(s_.items, [&](int i) { pull_[i] += uses * column[i]; });
    }
    crew_.sync();
    merit_ = crew_.sum(s_.items, [&](int i) { return x_[i] * s_.merit[i]; });
    quadratic_ = crew_.sum(s_.items, [&](int i) { return x_[i] * pull_[i]; });
    return s_.goal.fitness(merit_, quadratic_);
  }

  /// Leaves the fittest uses as the current ones, and returns their fitness.
  CUBREED_SHARED double improve(RandomStream random) {
    record_ = evaluate();
    if (s_.most_steps == 0) return record_;
    crew_.each(s_.items, [&](int i) {
      best_[i] = x_[i];
      enters_from_[i] = leaves_from_[i] = 0;
    });
    for (int last_record = step_ = 0; step_ < s_.most_steps && step_ - last_record < s_.patience;
         ++step_) {
      const Choice choice = crew_.best_of_squads([&](int number, const auto& squad) {
        return s_.groups == 0 ? best_flip(number, squad) : best_exchange(number, squad);
      });
      if (choice.rank != Choice::kNothing) make(choice, random);
      price_.adjust(quadratic_);
      const double fitness = s_.goal.fitness(merit_, quadratic_);
      if (fitness <= record_ + margin()) continue;
      record_ = fitness;
      last_record = step_;
      crew_.each(s_.items, [&](int i) { best_[i] = x_[i]; });
    }
    crew_.each(s_.items, [&](int i) { x_[i] = best_[i]; });
    return evaluate();
  }

 private:
  /// What rounding could add to the record.
  CUBREED_SHARED double margin() const { return 1e-11 * fabs(record_); }

  CUBREED_SHARED double priced(double merit, double quadratic) const {
    return merit + (s_.goal.weight - price_.value()) * quadratic;
  }

  /// A move that sets a record within the limit is taken, tabu or not.
  CUBREED_SHARED Choice judge(double merit, double quadratic, bool is_tabu, int out, int in) const {
    const double value = merit_ + merit + s_.goal.weight * (quadratic_ + quadratic);
    if (value > record_ + margin() && quadratic_ + quadratic <= s_.goal.limit)
      return {value, Choice::kRecord, out, in};
    return is_tabu ? Choice{} : Choice{priced(merit, quadratic), Choice::kAllowed, out, in};
  }

  template <class Squad>
  CUBREED_SHARED Choice best_flip(int number, const Squad& squad) const {
    const int length = static_cast<int>(ceil_div(s_.items, kSquads));
    const int last = (number + 1) * length;
    return squad.best(number * length, last < s_.items ? last : s_.items, 1, [&](int i) {
      const int sign = 1 - 2 * x_[i];
      return judge(sign * s_.merit[i], 2 * sign * pull_[i] + s_.diagonal[i],
                   step_ < enters_from_[i] || step_ < leaves_from_[i], sign < 0 ? i : Choice::kNone,
                   sign < 0 ? Choice::kNone : i);
    });
  }

  /// A squad finds the cheapest item to give up in its part of a group, and tries every taker.
  template <class Squad>
  CUBREED_SHARED Choice best_exchange(int number, const Squad& squad) const {
    const int which = number % s_.groups;
    const ItemGroup group = s_.group[which];
    const int stride = (kSquads - 1 - which) / s_.groups + 1;
    const int out = squad
                        .best(group.first + number / s_.groups, group.last, stride,
                              [&](int i) {
                                if (x_[i] <= s_.least[i] || step_ < leaves_from_[i])
                                  return Choice{};
                                return Choice{priced(-s_.merit[i], s_.diagonal[i] - 2 * pull_[i]),
                                              Choice::kAllowed, i};
                              })
                        .out;
    if (out == Choice::kNone) return {};
    return best_taker(out, group, used_[which] >= group.most_used, squad);
  }

  /// Few takers of one use beat an earlier one or set a record, and a test with no branch rules out
  /// the rest. In a full group, one may take several uses, so all are judged.
  template <class Squad>
  CUBREED_SHARED Choice best_taker(int out, ItemGroup group, bool is_full,
                                   const Squad& squad) const {
    const double needed = record_ - merit_ - s_.goal.weight * quadratic_;
    const double room = s_.goal.limit - quadratic_;
    const auto may_beat = [&](int in, double score) {
      const double merit = s_.merit[in] - s_.merit[out];
      const double quadratic = exchanged(out, in, 1);
      const int is_record = static_cast<int>(merit + s_.goal.weight * quadratic > needed) &
                            static_cast<int>(quadratic <= room);
      return ((is_record | static_cast<int>(priced(merit, quadratic) >= score)) &
              static_cast<int>(x_[in] < s_.most[in])) |
             static_cast<int>(is_full);
    };
    return squad.best_screened(group.first, group.last, may_beat, [&](int in) {
      const int amount = s_.amount(x_, out, in, is_full);
      if (amount == 0) return Choice{};
      return judge(amount * (s_.merit[in] - s_.merit[out]), exchanged(out, in, amount),
                   step_ < enters_from_[in], out, in);
    });
  }

  /// The change in x'Qx.
  CUBREED_SHARED double exchanged(int out, int in, double amount) const {
    return amount * (2 * (pull_[in] - pull_[out]) +
                     amount * (s_.diagonal[in] + s_.diagonal[out] - 2 * s_.q(in, out)));
  }

  CUBREED_SHARED void make(Choice choice, RandomStream& random) {
    const bool is_flip = s_.groups == 0;
    const int from = choice.out == Choice::kNone ? choice.in : choice.out;
    const int to = choice.in == Choice::kNone ? choice.out : choice.in;
    int which = 0;
    while (!is_flip && from >= s_.group[which].last) ++which;
    const int amount =
        is_flip ? 1 : s_.amount(x_, from, to, used_[which] >= s_.group[which].most_used);
    const int taken = choice.out == Choice::kNone ? 0 : amount;
    const int given = choice.in == Choice::kNone ? 0 : amount;
    merit_ += given * s_.merit[to] - taken * s_.merit[from];
    quadratic_ +=
        is_flip ? 2 * (given - taken) * pull_[to] + s_.diagonal[to] : exchanged(from, to, amount);
    const int tenure = 1 + static_cast<int>(random.below(s_.items < 40 ? 1 + s_.items / 4 : 10)) +
                       (is_flip ? s_.items / 100 : 0);
    crew_.sync();
    if (crew_.leads()) {
      if (!is_flip) used_[which] += (x_[to] == 0) - (x_[from] == amount);
      x_[from] -= taken;
      x_[to] += given;
      enters_from_[from] = step_ + 1 + tenure;
      leaves_from_[to] = step_ + 1 + tenure / 2;
    }
    const double* leaving = &s_.q(0, from);
    const double* entering = &s_.q(0, to);
    crew_.each(s_.items, [&](int i) { pull_[i] += given * entering[i] - taken * leaving[i]; });
  }

  const QuadraticState& s_;
  const Crew& crew_;
  int* x_;
  int* best_;
  double* pull_;
  int* enters_from_;
  int* leaves_from_;
  int* used_;
  LimitPrice price_;
  double merit_ = 0;
  double quadratic_ = 0;
  double record_ = 0;
  int step_ = 0;
};

}  // namespace cubreed
