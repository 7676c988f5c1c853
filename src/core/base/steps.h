#pragma once

#include "core/base/portable.h"

// A step is a small function object that holds a light computation, written once for both the CPU
// and the GPU. Each back end has an Executor, which runs a step for all chains at once, in one of
// two ways:
//
// - each(chains, count, step) calls step(chain, index) for every index below `count`, in any order.
// - sum(chains, shape, step) computes several sums, called segments, for each chain. It adds
//   step.addend(chain, segment, i) over i below step.length(chain, segment), and passes the total
//   to step.finish(chain, segment, total).
//
// The number of a chain's segments, and the order in which their addends are added, depend only on
// step.shape(chain), so its sums do not change with the other chains that run beside it. The
// argument `shape` must be at least as large as every chain's own. step.shape() may read only what
// no step writes, since a GPU works it out while it waits for the kernel before.
namespace cubreed {

struct SumShape {
  Index segments;
  Index typical_length;
};

/// Runs a step of each() over a range of indices. A step that would repeat work for each index can
/// overload this, and then needs no call operator.
template <class Step>
CUBREED_SHARED void run_range(const Step& step, int chain, Range range) {
  for (Index i = range.first; i < range.last; ++i) step(chain, i);
}

/// Adds up every stride-th addend in a range. A step that would repeat work for each addend can
/// overload this, and then needs no addend().
template <class Step>
CUBREED_SHARED double add_up(const Step& step, int chain, Index segment, Range range,
                             Index stride) {
  double total = 0;
  for (Index i = range.first; i < range.last; i += stride) total += step.addend(chain, segment, i);
  return total;
}

CUBREED_SHARED inline double square(double x) { return x * x; }

}  // namespace cubreed
