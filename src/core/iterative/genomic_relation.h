#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/iterative/marker_blocks.h"
#include "core/iterative/part.h"
#include "core/linalg/genotype_product.h"

namespace cubreed::iterative {

/// A model's Markers on a device, which all its genomic terms share. With w for `polygenic`, E from
/// imputation.h and the centred counts M, the effects are
///   u = E M a + d + e,
/// where the markers a have the variances (1 - w) share, the polygenic part d has the covariance
/// w A, and the errors e of the imputation have (1 - w) inverse(A^nn). Their sum has the covariance
/// H of single-step. Without a pedigree, u = M a.
class GenomicRelation {
 public:
  /// The `term` is any of those that use the `markers`, which must outlive this object.
  GenomicRelation(Device& device, const reml::Markers& markers, const reml::RandomEffects& term);

  /// New parts for a term. The markers' is first, and its unknowns are their effects over
  /// deviations().
  std::vector<std::unique_ptr<Part>> parts();
  /// The standard deviation of each marker's effect.
  const std::vector<double>& deviations() const { return deviations_; }
  /// The same, on the device.
  Factors scales() const { return {device_deviations_.data()}; }
  /// In single-step, turns the effects u of the levels into their polygenic parts,
  ///   d = w u + E ((1 - w) u_g - M a),
  /// given the effects a of the `markers`.
  void to_polygenic(Vectors markers, Vectors by_level);
  Root* root() { return root_ ? &*root_ : nullptr; }

 private:
  class MarkerPart;

  void spread(Vectors unknowns, Vectors by_level);
  void collect(Vectors by_level, Vectors unknowns);
  /// Runs `multiply(bits)`, and counts its time.
  template <class Multiply>
  void timed(const Multiply& multiply);
  MarkerBlocks& blocks();

  Device& device_;
  const reml::Markers& markers_;
  Index levels_;
  std::vector<double> deviations_;
  Room device_deviations_;
  std::unique_ptr<GenotypeProduct> product_;
  std::optional<MarkerBlocks> blocks_;
  // With a pedigree.
  std::optional<Root> root_;
  std::optional<Imputation> imputation_;
  std::optional<ChosenRows> genotyped_;  // Without one.
  Room by_marker_;
  Room by_genotyped_;
  Room by_level_;
};

}  // namespace cubreed::iterative
