#pragma once

#include <vector>

#include "core/linalg/products.h"

namespace cubreed {

enum class RelationshipMethod { kVanRaden, kStandardised, kDominance };

/// A relationship is the sum over markers of two individuals' coded counts, over `denominator`.
struct RelationshipRule {
  std::vector<MarkerCoding> coding;
  double denominator = 0;
  /// Each marker's mean count, if every coding is just the count less that; otherwise empty.
  std::vector<double> centre;
  /// Each marker's part of `denominator`.
  std::vector<double> part;
  /// A pair's own denominator is then the parts of the markers at which both are called. A pair
  /// with no such part is NaN.
  bool is_pairwise = false;
};

/// `frequency` is NaN for a marker that is left out, which must have no calls in the
/// rows' genotypes. `weight` is empty or by marker.
RelationshipRule relationship_rule(RelationshipMethod method, int ploidy,
                                   const std::vector<double>& frequency,
                                   const std::vector<double>& weight);

/// Between two sets of individuals with the same markers, or within one set given twice.
void compute_relationships(const GenotypeView& rows, const GenotypeView& columns,
                           const RelationshipRule& rule, Multiplier& multiplier, Team& team);

/// For each individual, the share of the denominator that is from markers at which it is called.
std::vector<double> marker_coverage(const GenotypeView& genotypes, const RelationshipRule& rule,
                                    Team& team);

/// For each pair, the sum over markers of `weight` times both their counts less `mean`.
void compute_weighted_products(const GenotypeView& rows, const GenotypeView& columns,
                               const std::vector<double>& mean, const std::vector<double>& weight,
                               Multiplier& multiplier);

}  // namespace cubreed
