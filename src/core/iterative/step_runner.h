#pragma once

#include <memory>

#include "core/iterative/steps.h"

namespace cubreed::iterative {

/// A back end's memory, and its way to run the steps of steps.h. It shares the queue of the Algebra
/// that made it, which must outlive it.
class StepRunner {
 public:
  virtual ~StepRunner() = default;

  /// The memory is not initialised, and lasts as long as the pointer.
  virtual std::shared_ptr<void> reserve(Index bytes) = 0;
  // Both wait for the queue.
  virtual void send(const void* from, void* to, Index bytes) = 0;
  virtual void receive(const void* from, void* to, Index bytes) = 0;
  /// Waits for the queue, and checks for an interrupt.
  virtual void wait() = 0;
  virtual void run(Range rows, Index width, const AnyStep& step) = 0;
  /// Whether it guesses where a loop ends, and so is faster if neighbouring sums are of one length.
  virtual bool predicts_branches() const { return false; }
};

/// Implements the methods that need only a back end's Executor.
template <class Executor>
class ExecutorStepRunner : public StepRunner {
 public:
  explicit ExecutorStepRunner(Executor& executor) : executor_(executor) {}

  Executor& executor() { return executor_; }
  void wait() override { executor_.wait(); }

  void run(Range rows, Index width, const AnyStep& any) override {
    const auto each = [&](const auto& step) {
      using Step = std::decay_t<decltype(step)>;
      executor_.each(1, rows.size() * width, ByRow<Step>{step, rows.first, width});
    };
    std::visit(each, any);
  }

 private:
  Executor& executor_;
};

}  // namespace cubreed::iterative
