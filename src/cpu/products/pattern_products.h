#pragma once

#include "core/linalg/product_engine.h"
#include "cpu/runtime/executor.h"

namespace cubreed::cpu {

inline CodeValues code_values(const MarkerCoding& coding) {
  return {coding.of(0), coding.of(1), coding.of(2), 0};
}

/// Multiplies hard calls, with any coding, in double precision. This is the method of four Russians
/// (Arlazarov, Dinic, Kronrod and Faradzev 1970).
///
/// An individual's calls at four markers, a quad, make one of 256 patterns. For a band of a tile's
/// rows, a table holds the products with each pattern that occurs among the columns. One addition
/// from that table then does the work of four multiplications and additions. The markers are taken
/// in groups of a few quads, and each cell adds them in the same order whatever the threads.
class PatternProducts {
 public:
  /// Allocates room for tiles of up to `columns` columns.
  PatternProducts(Executor& executor, Index columns, Index markers);

  void multiply(const CodedGenotypes& left, const CodedGenotypes& right, const Tile& tile,
                Matrix to);

 private:
  /// Returns the products of a band with `others`, which count from the tile's first column, over
  /// the markers whose patterns were last listed.
  const BandValues* multiply_band(const CodedGenotypes& left, Range band, Range markers,
                                  Range others, int thread);

  Team& team_;
  RelationshipKernels kernels_;
  Index chunk_;  // The markers whose patterns are listed at a time.
  PatternGroup* groups_;
  PerChain<BandValues> scratch_;  // For each thread, a table and then the sums.
};

}  // namespace cubreed::cpu
