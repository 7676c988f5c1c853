#pragma once

#include <vector>

#include "core/linalg/products.h"

namespace cubreed {

enum class RelationshipMethod { kVanRaden, kStandardised, kDominance };

/// Defines a relationship matrix. Two individuals' relationship is the sum over markers of the
/// product of their coded allele counts, divided by `denominator`.
struct RelationshipRule {
  std::vector<MarkerCoding> coding;
  double denominator = 0;
  /// Each marker's mean count if the coding only subtracts that mean, and otherwise empty.
  std::vector<double> centre;
  /// What each marker adds to `denominator`.
  std::vector<double> denominator_term;
  /// If this is set, a pair's denominator sums only the markers at which both individuals are
  /// called. The relationship is NaN where that sum is zero.
  bool is_pairwise = false;
};

/// `frequency` is NaN for a marker that is left out; such a marker must have no calls in the
/// genotypes of the matrix's rows. `weight` has a value for each marker, or is empty.
RelationshipRule relationship_rule(RelationshipMethod method, int ploidy,
                                   const std::vector<double>& frequency,
                                   const std::vector<double>& weight);

/// Computes the relationships between two sets of individuals with the same markers, or within one
/// set that is given twice.
void compute_relationships(const GenotypeView& rows, const GenotypeView& columns,
                           const RelationshipRule& rule, Multiplier& multiplier, Team& team);

/// Returns, for each individual, the fraction of the denominator that comes from markers at which
/// it is called.
std::vector<double> marker_coverage(const GenotypeView& genotypes, const RelationshipRule& rule,
                                    Team& team);

/// Computes sum_j weight_j (x_ij - mean_j) (x_kj - mean_j) for each pair of individuals i and k.
void compute_weighted_products(const GenotypeView& rows, const GenotypeView& columns,
                               const std::vector<double>& mean, const std::vector<double>& weight,
                               Multiplier& multiplier);

}  // namespace cubreed
