#pragma once

#include <memory>
#include <vector>

#include "core/base/team.h"
#include "core/iterative/step_runner.h"
#include "core/linalg/algebra.h"

namespace cubreed::iterative {

/// An array in a back end's memory, which keeps its room when it shrinks.
template <class T>
class Array {
 public:
  T* data() const { return static_cast<T*>(memory_.get()); }

  /// The cells are lost if it grows.
  T* reserve(StepRunner& runner, Index count) {
    if (count > capacity_) {
      memory_.reset();
      capacity_ = 0;
      memory_ = runner.reserve(count * Index{sizeof(T)});
      capacity_ = count;
    }
    return data();
  }

  T* assign(StepRunner& runner, const T* values, Index count) {
    runner.send(values, reserve(runner, count), count * Index{sizeof(T)});
    return data();
  }

  T* assign(StepRunner& runner, const std::vector<T>& values) {
    return assign(runner, values.data(), static_cast<Index>(values.size()));
  }

 private:
  std::shared_ptr<void> memory_;
  Index capacity_ = 0;
};

using Room = Array<double>;

/// Calls `visit(range)` for each batch of so many items.
template <class Visit>
void in_batches(Index items, Index batch, const Visit& visit) {
  for (Index k = 0; k * batch < items; ++k) visit(Range{0, items}.piece(k, batch));
}

/// Where the time of the solves has gone.
struct Seconds {
  double genotypes = 0;
  double imputation = 0;
};

/// Arithmetic on Vectors in one back end's memory.
class Device {
 public:
  Device(Algebra& algebra, Team& team)
      : algebra_(algebra), team_(team), runner_(algebra.step_runner()) {}

  Algebra& algebra() const { return algebra_; }
  Team& team() const { return team_; }
  StepRunner& runner() const { return *runner_; }

  Vectors vectors(Room& room, Index rows, Index width) const {
    return {room.reserve(*runner_, rows * width), rows, width};
  }
  Vectors like(Room& room, Vectors shape) const { return vectors(room, shape.rows, shape.width); }

  /// Runs a step for every cell of `to`.
  void run(Vectors to, const AnyStep& step) const { runner_->run({0, to.rows}, to.width, step); }
  void clear(Vectors to) const { run(to, AddScaled{to, 0, {}, to, 0}); }
  void copy(Vectors from, Vectors to, double weight = 1) const {
    run(to, AddScaled{from, weight, {}, to, 0});
  }
  void add(Vectors from, Vectors to, double weight = 1) const {
    run(to, AddScaled{from, weight, {}, to, 1});
  }

  /// The dot product of each pair of vectors, added up in the same order on every back end.
  std::vector<double> dots(Vectors left, Vectors right);
  // On the host, each vector is `columns` columns of a matrix, with a row for each level.
  void send(const double* from, Vectors to, int columns = 1);
  void receive(Vectors from, double* to, int columns = 1);

  /// The relative error that products with genotypes, and inner solves, may have.
  double accuracy = 1e-12;
  Seconds seconds;

 private:
  Algebra& algebra_;
  Team& team_;
  std::unique_ptr<StepRunner> runner_;
  Room sums_[2];
  Room staging_;
};

}  // namespace cubreed::iterative
