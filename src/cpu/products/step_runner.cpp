#include "core/iterative/step_runner.h"

#include <cstring>

#include "core/linalg/eigen.h"
#include "cpu/products/algebra.h"

namespace cubreed::cpu {
namespace {

using iterative::AddTiles;
using iterative::Gather;

/// A Gather of one vector. The compiler is told what is the same in every row, which halves the
/// instructions of a pedigree's short sums.
template <bool HasFactors, bool HasBase>
struct SingleGather {
  Gather step;
  Index first_row;
};

template <bool HasFactors, bool HasBase>
void run_range(const SingleGather<HasFactors, HasBase>& single, int, Range items) {
  const Gather step = single.step;
  const iterative::RowSum* last = step.sums + single.first_row + items.last;
  for (const iterative::RowSum* sum = last - items.size(); sum != last; ++sum) {
    const int* index = step.index + sum->first;
    const double* value = step.value + sum->first;
    double total = 0;
    for (Index i = 0; i < sum->count; ++i) total += value[i] * step.from.data[index[i]];
    for (Index i = 0; i < -sum->count; ++i) total += step.partial.data[sum->first + i];
    const double factor = HasFactors ? step.factors.data[sum->row] : 1;
    const double old = HasBase ? step.base.data[sum->row] : 0;
    step.to.data[sum->row] = step.weight * factor * total + (step.scales_base ? factor * old : old);
  }
}

/// AddTiles, with a whole tile's cells read in their order in memory. It counts the cells of `to`.
struct WholeTiles {
  AddTiles step;
};

void run_range(const WholeTiles& tiles, int, Range cells) {
  const AddTiles& step = tiles.step;
  const Index run = AddTiles::kRun * step.to.width;
  const Index all = step.left.rows * step.left.width;
  for (Index tile = ceil_div(cells.first, run); tile * run < cells.last; ++tile) {
    auto totals = Eigen::ArrayXd::Map(step.to.data + tile * run, run).setZero();
    const Index end = std::min(all, (tile + 1) * AddTiles::kRun * run);
    for (Index first = tile * AddTiles::kRun * run; first < end; first += run) {
      const Index count = std::min(run, end - first);
      const auto left = Eigen::ArrayXd::Map(step.left.data + first, count);
      if (step.right.data == nullptr) {
        totals.head(count) += left;
      } else {
        totals.head(count) += left * Eigen::ArrayXd::Map(step.right.data + first, count);
      }
    }
  }
}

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
  bool predicts_branches() const override { return true; }

  void run(Range rows, Index width, const iterative::AnyStep& any) override {
    const auto* gather = std::get_if<Gather>(&any);
    if (const auto* tiles = std::get_if<AddTiles>(&any)) {
      executor().each(1, rows.size() * width, WholeTiles{*tiles});
    } else if (gather == nullptr || width > 1) {
      ExecutorStepRunner::run(rows, width, any);
    } else if (gather->factors.data != nullptr) {
      gather_one<true>(rows, *gather);
    } else {
      gather_one<false>(rows, *gather);
    }
  }

 private:
  template <bool HasFactors>
  void gather_one(Range rows, const Gather& step) {
    if (step.base.data != nullptr) {
      executor().each(1, rows.size(), SingleGather<HasFactors, true>{step, rows.first});
    } else {
      executor().each(1, rows.size(), SingleGather<HasFactors, false>{step, rows.first});
    }
  }
};

}  // namespace

std::unique_ptr<iterative::StepRunner> Algebra::step_runner() {
  return std::make_unique<StepRunner>(executor());
}

}  // namespace cubreed::cpu
