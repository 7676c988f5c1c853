#pragma once

#include <vector>

#include "core/iterative/device.h"
#include "core/reml/model.h"

namespace cubreed::iterative {

/// The preconditioner of the markers' equations, I + t C, where C is the covariance matrix of the
/// counts times the roots of their shares. Linkage gives C a few large eigenvalues in each stretch
/// of a chromosome, and those are what make conjugate gradients slow. So C is taken to have a block
/// for each run of neighbours, with its leading eigenvectors and one mean eigenvalue for the rest.
/// They are found from a sample of the genotyped.
class MarkerBlocks {
 public:
  static constexpr Index kMarkers = 512;
  static constexpr Index kLeading = 128;
  static constexpr Index kSample = 2048;

  /// The inverse for one value of t in each column of a term.
  struct Inverse {
    Room leading;  // By eigenvector: what it has beyond the rest.
    Room rest;     // By marker.
    int columns = 1;
  };

  MarkerBlocks(Device& device, const reml::Markers& markers);

  double trace() const { return trace_; }
  void invert(const std::vector<double>& multipliers, Inverse& inverse) const;
  void multiply(const Inverse& inverse, Vectors from, Vectors to);

 private:
  struct Block {
    Range markers;
    Range leading;  // Among those of all blocks.
    double rest;    // The mean of its other eigenvalues.
  };

  void add_block(Range markers, std::vector<double> values, Matrix vectors);
  Matrix eigenvectors(const Block& block) const {
    return eigenvectors_.block({0, block.markers.size()}, block.leading);
  }

  Device& device_;
  std::vector<Block> blocks_;
  std::vector<double> eigenvalues_;
  Matrix eigenvectors_;
  double trace_ = 0;
  Room scores_;
};

}  // namespace cubreed::iterative
