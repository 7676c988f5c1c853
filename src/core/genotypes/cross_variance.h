#pragma once

#include <vector>

#include "core/base/team.h"
#include "core/genotypes/genotype_view.h"
#include "core/linalg/algebra.h"

// The variance within a cross is a sum over pairs of markers (docs/crosses.md),
//   sum_ij u_i u_j C_ij,    C_ij = sum_k series_k rho_ij^k    for k from 1,
// where rho_ij is 1 less twice the recombination fraction. With Haldane's map function rho is a
// product along a chromosome, so each power takes one running sum in each direction.
namespace cubreed {

/// Markers in the order of a genetic map.
struct LinkedMarkers {
  std::vector<int> column;
  std::vector<double> effect;
  std::vector<double> mean;  // It stands in for a missing call.
  std::vector<double> rho;   // With the marker before.
  /// Of the stretches that are held in memory at once. None may be linked to the next.
  std::vector<int> ends;
  std::vector<double> series;
};

/// Writes the sum for each sire with each dam, where u is half the difference of their counts
/// times the effect.
void variances_between(const GenotypeView& sires, const GenotypeView& dams,
                       const LinkedMarkers& markers, Algebra& algebra, Team& team, Matrix to);

/// Returns the sum for each parent, where u is the difference of its two haplotypes times the
/// effect. `phase` has the first haplotypes. A call that is missing in either adds nothing.
std::vector<double> variances_within(const GenotypeView& parents, const GenotypeView& phase,
                                     const LinkedMarkers& markers, Team& team);

}  // namespace cubreed
