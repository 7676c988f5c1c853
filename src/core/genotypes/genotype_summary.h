#pragma once

#include <vector>

#include "core/base/team.h"
#include "core/genotypes/genotype_view.h"

namespace cubreed {

/// Each marker's figures over a set of individuals, in allele counts.
struct MarkerSummary {
  std::vector<int> called;
  std::vector<double> mean;      // Zero where nothing was called.
  std::vector<double> variance;  // A missing call takes the mean; the divisor is the set's size.
                                 // Exactly zero where the calls do not vary.
};

/// `individuals` are distinct rows.
MarkerSummary summarise_markers(const GenotypeView& genotypes, const std::vector<int>& individuals,
                                Team& team);

/// For each individual, the sum of the markers' `weight` over its missing calls.
std::vector<double> sum_over_missing_calls(const GenotypeView& genotypes,
                                           const std::vector<double>& weight, Team& team);

/// Each individual's number of missing calls.
std::vector<int> count_missing_calls(const GenotypeView& genotypes, Team& team);

/// Whether any count is not a whole number.
bool has_fractions(const GenotypeView& genotypes, Team& team);

/// For each individual, x'a and the sum of x^2 times `weight` in double precision, where x is its
/// counts less `mean`.
struct Projection {
  std::vector<double> value;
  std::vector<double> sum_of_squares;
};

/// A missing call takes the mean. A marker whose mean is NaN is left out. No `weight` means ones.
Projection project(const GenotypeView& genotypes, const std::vector<double>& mean,
                   const std::vector<double>& effect, Team& team,
                   const std::vector<double>& weight = {});

}  // namespace cubreed
