#pragma once

#include "core/linalg/matrix.h"

namespace cubreed {

/// Multiplies vectors by M, which has a row for each individual and a column for each marker. Its
/// cells are allele counts less the marker's mean count, and zero for a missing call. All the
/// vectors share each pass over the packed genotypes.
///
/// Each matrix is in the back end's memory, with no gap between its columns. It has a row for each
/// vector, and a column for each marker or individual. `bits` is from 16 to 52: the product may
/// round each vector to that many binary digits of its largest cell, and is otherwise exact to
/// about that share of its own size. A vector's product depends neither on the threads nor on the
/// other vectors. If a vector has a cell that is not finite, no cell of its product is.
class GenotypeProduct {
 public:
  virtual ~GenotypeProduct() = default;
  virtual void multiply(Matrix by_marker, Matrix by_individual, int bits) = 0;
  virtual void multiply_transposed(Matrix by_individual, Matrix by_marker, int bits) = 0;
};

}  // namespace cubreed
