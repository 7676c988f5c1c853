#pragma once

#include <functional>
#include <vector>

#include "core/linalg/product_engine.h"
#include "core/reliability/record_groups.h"
#include "core/reml/model.h"

// The errors of the markers' part of one trait's breeding values, where each genotyped individual
// has one record with a known weight. The records are independent, but for any groups.
// The genetic variance is 1.
//
// The markers are cut into blocks of neighbours, and each block is turned into its principal
// components. The equations of the largest components are inverted exactly. Each other component is
// taken to be estimated independently of the rest.
namespace cubreed::reliability {

/// Individuals with the markers of the model.
struct Individuals {
  GenotypeView genotypes;
  VectorXd squares;  // Each one's sum of squared centred counts, weighted by the markers' shares.
};

class MarkerEquations {
 public:
  static constexpr Index kBlock = 512;
  /// The individuals that are scored at once.
  static constexpr Index kTile = 4096;

  /// `advance` is told how many more individuals have been passed over, and may throw.
  MarkerEquations(const reml::Markers& markers, RecordGroups groups, Index most_components,
                  ProductEngine& engine, Algebra& host, std::function<void(Index)> advance);

  /// Sets up the equations. `polygenic` is the variance of the rest of each individual's value.
  void factorise(const Individuals& genotyped, const VectorXd& weights, const VectorXd& polygenic);

  /// Error variances of each individual's value.
  struct Predictions {
    VectorXd errors;
    VectorXd without_own;  // If it had no record.
    VectorXd independent;  // The part of that which was taken to be independent of the others'.
  };

  /// It takes what factorise() was given.
  Predictions predict_each(const Individuals& genotyped, const VectorXd& weights,
                           const VectorXd& polygenic);
  /// The error variance of the markers' part, for individuals without records.
  VectorXd new_errors(const Individuals& others);
  /// The share of each marker's variance that its estimate has. It uses up the factorisation.
  VectorXd marker_reliabilities();

 private:
  struct MarkerBlock {
    Range markers;
    VectorXd variances;  // Of the components, in increasing order.
    MatrixXd loadings;
    Range kept;            // The places in the equations of the last components.
    Matrix kept_loadings;  // On the device.
  };

  void find_components(const GenotypeView& genotypes, Algebra& host);
  void choose_components(Index most);
  /// Returns the kept components' scores, with a column for each individual.
  Matrix score(const GenotypeView& genotypes, Range individuals);
  VectorXd column_squares(Matrix scores);
  /// Writes each individual's variance in the components that are not kept, and returns the error
  /// variance of its part in those that are.
  VectorXd kept_errors(const Individuals& individuals, VectorXd& remainder);
  /// The weights that the records would have if their groups' effects were known. It also gives the
  /// precision of each of those effects before the records.
  VectorXd weights_within_groups(const VectorXd& weights, VectorXd& priors) const;
  /// Adds some individuals' scores to the equations and to their groups' sums.
  void add_scores(Matrix scores, Range individuals, const VectorXd& weights, VectorXd& precisions);
  void scale_columns(Matrix matrix, const VectorXd& factors);
  double unexplained_variance(bool with_kept) const;
  double unexplained_share() const;

  ProductEngine& engine_;
  Algebra& device_;
  std::function<void(Index)> advance_;
  double marker_share_;
  std::vector<MarkerCoding> coding_;
  std::vector<MarkerBlock> blocks_;
  Index kept_ = 0;
  double dropped_variance_ = 0;
  /// The sum of the records' weights, each reduced for the error of its individual's prediction.
  double information_ = 0;
  RecordGroups groups_;
  Matrix group_sums_;
  Matrix staged_;
  Matrix scores_;
  Matrix by_individual_;
  Matrix equations_;
};

}  // namespace cubreed::reliability
