#pragma once

#include "cpu/runtime/executor.h"

namespace cubreed::cpu {

/// Writes the product of a large symmetric matrix with a few vectors. Memory sets the pace of that,
/// so it reads the upper triangle alone, and uses each cell twice.
void multiply_symmetric(Matrix symmetric, Matrix vectors, Matrix to, Executor& executor);

}  // namespace cubreed::cpu
