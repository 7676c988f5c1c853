#include "core/iterative/step_runner.h"
#include "cuda/products/algebra.cuh"

namespace cubreed::cuda {
namespace {

class StepRunner final : public iterative::ExecutorStepRunner<Executor> {
 public:
  using ExecutorStepRunner::ExecutorStepRunner;

  /// Freeing it waits for any kernel that still uses it.
  std::shared_ptr<void> reserve(Index bytes) override { return device_memory(bytes); }

  void send(const void* from, void* to, Index bytes) override {
    executor().copy(to, from, bytes, cudaMemcpyHostToDevice);
  }

  void receive(const void* from, void* to, Index bytes) override {
    executor().copy(to, from, bytes, cudaMemcpyDeviceToHost);
  }
};

}  // namespace

std::unique_ptr<iterative::StepRunner> Algebra::step_runner() {
  return std::make_unique<StepRunner>(executor());
}

}  // namespace cubreed::cuda
