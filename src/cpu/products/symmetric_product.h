#pragma once

#include "cpu/runtime/executor.h"

namespace cubreed::cpu {

/// Writes the product of a large symmetric matrix with a few vectors. The speed of memory limits
/// such a product, so it reads only the upper triangle, and uses each cell twice.
void multiply_symmetric(Matrix symmetric, Matrix vectors, Matrix to, Executor& executor);

}  // namespace cubreed::cpu
