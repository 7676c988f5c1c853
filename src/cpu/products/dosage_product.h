#pragma once

#include <utility>
#include <vector>

#include "core/base/team.h"
#include "core/genotypes/genotype_view.h"
#include "core/linalg/genotype_product.h"

namespace cubreed::cpu {

/// Multiplies dosages where they lie, in double precision whatever the `bits`.
class DosageProduct final : public GenotypeProduct {
 public:
  DosageProduct(Team& team, const GenotypeView& dosages, std::vector<double> mean)
      : team_(team), dosages_(dosages), mean_(std::move(mean)) {}

  void multiply(Matrix by_marker, Matrix by_individual, int bits) override;
  void multiply_transposed(Matrix by_individual, Matrix by_marker, int bits) override;

 private:
  static constexpr Index kPiece = 256;  // Individuals or markers.
  static constexpr Index kPassVectors = 16;
  using Piece = double[kPiece];

  void centre(Index marker, Range individuals, Piece& cells) const;
  void sum_markers(Range individuals, Matrix from, Matrix to) const;
  void sum_individuals(Range markers, Matrix from, Matrix to) const;

  Team& team_;
  GenotypeView dosages_;
  std::vector<double> mean_;
};

}  // namespace cubreed::cpu
