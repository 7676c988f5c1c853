#pragma once

#include <vector>

#include "core/linalg/matrix.h"
#include "core/pedigree/inbreeding.h"

// Products with the numerator relationship matrix A = T D T' and with its inverse, neither of which
// is formed. inbreeding.h defines T and D. Individuals are numbered in the pedigree's order, and
// `variance` is the diagonal of D.
namespace cubreed {

/// Writes A[rows, columns] to `out`. Each column takes one pass up the pedigree and one down
/// (Colleau 2002). The result is exactly symmetric if `rows` and `columns` are the same.
void relationship_block(const Pedigree& pedigree, const std::vector<double>& variance,
                        const Metafounders& metafounders, const std::vector<int>& rows,
                        const std::vector<int>& columns, const Matrix& out, Team& team);

/// Writes T[rows, ancestors] to `out`: the share of each row's genes that came through each.
void gene_shares(const Pedigree& pedigree, const std::vector<int>& rows,
                 const std::vector<int>& ancestors, const Matrix& out, Team& team);

/// Returns everyone's expected value, given that the individuals `known` have `values`. With g for
/// those and n for the others, that is A_ng inverse(A_gg) x_g, which solves A^nn x_n = -A^ng x_g in
/// blocks of A's sparse inverse (Fernando, Dekkers and Garrick 2014). Every `variance` must be
/// positive. Throws NumericalError if conjugate gradients do not converge.
std::vector<double> regress_on_relatives(const Pedigree& pedigree,
                                         const std::vector<double>& variance,
                                         const std::vector<int>& known,
                                         const std::vector<double>& values, Team& team);

}  // namespace cubreed
