#pragma once

#include "core/base/portable.h"

// Light work is written once for all back ends, as steps. An executor runs two kinds, for all
// chains at once:
//   each(chains, count, step) calls step(chain, index) for every index below count, in any order;
//   sum(chains, shape, step) adds step.term(chain, segment, i) over i below
//   step.length(chain, segment), and hands the total to step.finish(chain, segment, total).
// A chain's own segments and its order of adding follow from step.shape(chain) alone; `shape` is at
// least as large as each of those.
namespace cubreed {

struct SumShape {
  Index segments;
  Index typical_length;
};

CUBREED_SHARED inline double square(double x) { return x * x; }

}  // namespace cubreed
