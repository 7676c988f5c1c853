#pragma once

#include <vector>

#include "core/base/team.h"
#include "core/genotypes/genotype_view.h"

namespace cubreed {

/// Each marker's number of calls, mean and variance in a set of individuals, in allele counts.
struct MarkerSummary {
  std::vector<int> called;
  std::vector<double> mean;  // Zero where nothing was called.
  /// A missing call is replaced by the mean, and the divisor is the number of individuals in the
  /// set. The variance is exactly zero where the calls do not vary.
  std::vector<double> variance;
};

/// `individuals` lists rows of the genotypes, none of them twice.
MarkerSummary summarise_markers(const GenotypeView& genotypes, const std::vector<int>& individuals,
                                Team& team);

/// Returns, for each individual, the sum of `weight` over the markers at which its call is missing.
std::vector<double> sum_over_missing_calls(const GenotypeView& genotypes,
                                           const std::vector<double>& weight, Team& team);

/// Returns each individual's number of missing calls.
std::vector<int> count_missing_calls(const GenotypeView& genotypes, Team& team);

/// A call is heterozygous if it rounds to neither none nor all of the `ploidy`. This returns each
/// individual's number of such calls at the markers that are `used`.
std::vector<int> heterozygotes_by_individual(const GenotypeView& genotypes, int ploidy,
                                             const std::vector<int>& used, Team& team);

std::vector<int> heterozygotes_by_marker(const GenotypeView& genotypes, int ploidy, Team& team);

/// Returns whether any allele count is not a whole number.
bool has_fractions(const GenotypeView& genotypes, Team& team);

/// Two sums over markers for each individual, in double precision. With x its allele counts less
/// their means, `value` sums x times the effect, and `sum_of_squares` sums x^2 times the weight.
struct Projection {
  std::vector<double> value;
  std::vector<double> sum_of_squares;
};

/// A missing call is replaced by the mean, and a marker whose mean is NaN is left out. If `weight`
/// is empty, every weight is 1.
Projection project(const GenotypeView& genotypes, const std::vector<double>& mean,
                   const std::vector<double>& effect, Team& team,
                   const std::vector<double>& weight = {});

}  // namespace cubreed
