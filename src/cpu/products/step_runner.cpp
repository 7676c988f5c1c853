#include "core/iterative/step_runner.h"

#include <cstring>

#include "cpu/products/algebra.h"

namespace cubreed::cpu {
namespace {

class StepRunner final : public iterative::ExecutorStepRunner<Executor> {
 public:
  using ExecutorStepRunner::ExecutorStepRunner;

  std::shared_ptr<void> reserve(Index bytes) override {
    std::shared_ptr<void> memory(::operator new(bytes), [](void* own) { ::operator delete(own); });
    prefer_huge_pages(memory.get(), bytes);
    return memory;
  }

  void send(const void* from, void* to, Index bytes) override {
    if (bytes > 0) std::memcpy(to, from, bytes);
  }

  void receive(const void* from, void* to, Index bytes) override { send(from, to, bytes); }
};

}  // namespace

std::unique_ptr<iterative::StepRunner> Algebra::step_runner() {
  return std::make_unique<StepRunner>(executor());
}

}  // namespace cubreed::cpu
