#pragma once

#include <functional>
#include <vector>

#include "core/reliability/pedigree.h"

namespace cubreed::reliability {

/// Adding this to a variable's precision makes it as good as known.
constexpr double kKnownPrecision = 1e7;

/// What the pedigree alone says of the genotyped, for one effect of variance 1. A `row` is one of
/// the genotypes'. Without a pedigree the levels are independent.
class GenotypedLevels {
 public:
  /// `diagonal` is that of the pedigree's relation. All the arguments must outlive this.
  GenotypedLevels(const Pedigree& pedigree, const reml::Markers& markers,
                  const std::vector<double>& diagonal, Team& team);

  double own_relation(Index row) const { return diagonal_[markers_.level[row]]; }
  /// The precision of a level when all the genotyped are known, and there are no records.
  double known_precision(Index row) const { return known_precisions_[markers_.level[row]]; }
  VectorXd polygenic_variances() const;

  /// As MarkerEquations::predict_each(), where the pedigree takes the place of the kept components.
  VectorXd predict_each(const VectorXd& weights, const VectorXd& independent);

  /// The diagonal of the single-step relation H, which `relate` multiplies by. `squares` is the
  /// diagonal of the markers' relation. It is exact for the genotyped.
  VectorXd relation_diagonal(const VectorXd& squares,
                             const std::function<MatrixXd(const MatrixXd&)>& relate) const;

 private:
  /// Replaces the information that the graph has from outside, and propagates it.
  void inform(const VectorXd& information);

  const Pedigree& pedigree_;
  const reml::Markers& markers_;
  const std::vector<double>& diagonal_;
  Team& team_;
  ClusterGraph graph_;
  VectorXd information_;
  VectorXd known_precisions_;  // Of every level.
};

}  // namespace cubreed::reliability
