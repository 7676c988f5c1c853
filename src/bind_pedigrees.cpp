#include <vector>

#include "bindings.h"
#include "core/pedigree/loops.h"
#include "core/pedigree/relationships.h"

// `links` is from parent_links() or ancestral_links() in R/ped_relationships.R. Rows are counted
// from zero.

using cubreed::Doubles;
using cubreed::Index;
using cubreed::Input;
using cubreed::Integers;
using cubreed::Metafounders;
using cubreed::Parents;
using cubreed::Pedigree;
using cubreed::Team;
using cubreed::with_team;
using Rcpp::Named;

namespace {

std::vector<Parents> to_parents(SEXP links) {
  const Input from(links, "pedigree");
  const Index count = from["sire"].size();
  const Integers sire = from["sire"].integers(cubreed::kUnknownParent, count - 1);
  const Integers dam = from["dam"].sized(count).integers(cubreed::kUnknownParent, count - 1);
  std::vector<Parents> parents(count);
  for (Index row = 0; row < count; ++row) parents[row] = {sire[row], dam[row]};
  return parents;
}

Integers to_rows(SEXP rows, const std::vector<Parents>& parents) {
  return Input(rows, "rows").indices(static_cast<Index>(parents.size()));
}

Integers joined(Integers first, const Integers& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// A row that the pedigree did not take gets zero.
Doubles by_row(const Pedigree& pedigree, const Doubles& values) {
  Doubles result(pedigree.individual.size());
  for (int one = 0; one < pedigree.size(); ++one) result[pedigree.row[one]] = values[one];
  return result;
}

Doubles by_individual(const Pedigree& pedigree, const double* values) {
  Doubles result(pedigree.size());
  for (int one = 0; one < pedigree.size(); ++one) result[one] = values[pedigree.row[one]];
  return result;
}

/// The metafounders are the last rows, and the only ones that lack a parent.
Metafounders to_metafounders(SEXP links, const std::vector<Parents>& parents) {
  const Input gamma = Input(links, "pedigree")["gamma"];
  if (gamma.is_null()) return {};
  const auto count = static_cast<int>(gamma.square().rows);
  const Index first = static_cast<Index>(parents.size()) - count;
  bool fits = first > 0;
  for (Index row = 0; row < first + count; ++row) {
    int known = 0;
    parents[row].for_each([&](int) { ++known; });
    fits = fits && known == (row < first ? 2 : 0);
  }
  gamma.require(fits, "is not that of the pedigree's metafounders");
  return {count, gamma.finite()};
}

/// Takes the `wanted` rows, their ancestors, and every metafounder.
Pedigree ancestry_of(Integers wanted, const std::vector<Parents>& parents,
                     const Metafounders& metafounders) {
  const auto rows = static_cast<int>(parents.size());
  for (int row = rows - metafounders.count; row < rows; ++row) wanted.push_back(row);
  return {parents, wanted};
}

/// The inbreeding that `links` has, or else that which is found now.
Doubles inbreeding_of(SEXP links, const Pedigree& pedigree, const Metafounders& metafounders,
                      int threads) {
  const Input known = Input(links, "pedigree")["inbreeding"];
  if (!known.is_null()) {
    const auto rows = static_cast<Index>(pedigree.individual.size());
    return by_individual(pedigree, known.sized(rows).finite().data());
  }
  return with_team(threads, [&](Team& team) {
    return cubreed::compute_inbreeding(pedigree, metafounders, team);
  });
}

Doubles mendelian_variances(const Pedigree& pedigree, const Doubles& inbreeding) {
  Doubles variance(pedigree.size());
  for (int one = 0; one < pedigree.size(); ++one) {
    variance[one] = cubreed::mendelian_variance(pedigree.parents[one], inbreeding);
  }
  return variance;
}

}  // namespace

// [[Rcpp::export(rng = false)]]
std::vector<std::vector<int>> cpp_pedigree_loops(SEXP links, SEXP born, int most) {
  const std::vector<Parents> parents = to_parents(links);
  const Doubles births = Input(born, "born").sized(static_cast<Index>(parents.size())).numbers();
  return with_team(1, [&](Team& team) { return cubreed::find_loops(parents, births, most, team); });
}

// `order` lists `rows` and their ancestors, and the other results hold only for those.
// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_inbreeding(SEXP links, SEXP rows, int threads) {
  const std::vector<Parents> parents = to_parents(links);
  const Metafounders metafounders = to_metafounders(links, parents);
  const Pedigree pedigree = ancestry_of(to_rows(rows, parents), parents, metafounders);
  const Doubles inbreeding = inbreeding_of(links, pedigree, metafounders, threads);
  return Rcpp::List::create(
      Named("order") = pedigree.row, Named("inbreeding") = by_row(pedigree, inbreeding),
      Named("variance") = by_row(pedigree, mendelian_variances(pedigree, inbreeding)));
}

// [[Rcpp::export(rng = false)]]
SEXP cpp_pedigree_block(SEXP links, SEXP rows, SEXP columns, const Rcpp::List& attributes,
                        int threads) {
  const std::vector<Parents> parents = to_parents(links);
  const Integers left = to_rows(rows, parents);
  const Integers right = to_rows(columns, parents);
  const Metafounders metafounders = to_metafounders(links, parents);
  const Pedigree pedigree = ancestry_of(joined(left, right), parents, metafounders);
  const Doubles variance =
      mendelian_variances(pedigree, inbreeding_of(links, pedigree, metafounders, threads));
  Rcpp::RObject result =
      cubreed::new_matrix(static_cast<Index>(left.size()), static_cast<Index>(right.size()));
  const cubreed::Matrix cells = cubreed::matrix_view(result);
  with_team(threads, [&](Team& team) {
    cubreed::relationship_block(pedigree, variance, metafounders, pedigree.individuals_of(left),
                                pedigree.individuals_of(right), cells, team);
  });
  cubreed::set_attributes(result, attributes);
  return result;
}

// Multiplies each column of `values`, which has a row for each of the pedigree's, by T.
// [[Rcpp::export(rng = false)]]
SEXP cpp_pass_down(SEXP links, SEXP values) {
  const Pedigree pedigree(to_parents(links));
  const Input from(values, "values");
  from.require(from.rows() == pedigree.size(), "does not have a row for each individual");
  const cubreed::Matrix given = from.matrix();
  Rcpp::RObject result = cubreed::new_matrix(given.rows, given.columns);
  const cubreed::Matrix cells = cubreed::matrix_view(result);
  for (Index column = 0; column < given.columns; ++column) {
    Rcpp::checkUserInterrupt();
    Doubles passed = by_individual(pedigree, given.data + column * given.stride);
    cubreed::pass_down(pedigree, passed.data());
    for (int one = 0; one < pedigree.size(); ++one) cells(pedigree.row[one], column) = passed[one];
  }
  return result;
}

// T[rows, ancestors]: the share of each row's genes that passed through each of the ancestors.
// [[Rcpp::export(rng = false)]]
SEXP cpp_gene_shares(SEXP links, SEXP rows, SEXP ancestors, const Rcpp::List& attributes,
                     int threads) {
  const std::vector<Parents> parents = to_parents(links);
  const Integers left = to_rows(rows, parents);
  const Integers right = to_rows(ancestors, parents);
  const Pedigree pedigree(parents, joined(left, right));
  Rcpp::RObject result =
      cubreed::new_matrix(static_cast<Index>(left.size()), static_cast<Index>(right.size()));
  const cubreed::Matrix cells = cubreed::matrix_view(result);
  with_team(threads, [&](Team& team) {
    cubreed::gene_shares(pedigree, pedigree.individuals_of(left), pedigree.individuals_of(right),
                         cells, team);
  });
  cubreed::set_attributes(result, attributes);
  return result;
}

// The mean of each column of T: the share of all the rows' genes that passed through each row.
// [[Rcpp::export(rng = false)]]
std::vector<double> cpp_contributions(SEXP links) {
  const Pedigree pedigree(to_parents(links));
  Doubles share(pedigree.size(), 1.0 / pedigree.size());
  for (int one = pedigree.size() - 1; one >= 0; --one) {
    pedigree.parents[one].for_each([&](int parent) { share[parent] += share[one] / 2; });
  }
  return by_row(pedigree, share);
}

// The expected value of every row, given the `values` of `rows`. `variance` is from
// cpp_inbreeding() for the same rows.
// [[Rcpp::export(rng = false)]]
std::vector<double> cpp_regress_on_relatives(SEXP links, SEXP variance, SEXP rows, SEXP values) {
  const std::vector<Parents> parents = to_parents(links);
  const Integers known = to_rows(rows, parents);
  const Doubles given = Input(values, "values").sized(static_cast<Index>(known.size())).finite();
  const Pedigree ancestry(parents, known);
  const Pedigree whole(parents);
  const Doubles variances = Input(variance, "variance").sized(whole.size()).finite();
  Doubles expected = by_row(ancestry, with_team(1, [&](Team& team) {
                              return cubreed::regress_on_relatives(
                                  ancestry, by_individual(ancestry, variances.data()),
                                  ancestry.individuals_of(known), given, team);
                            }));
  // One that is no ancestor of the known is expected to have the mean of its parents.
  for (const int row : whole.row) {
    if (ancestry.individual[row] >= 0) continue;
    parents[row].for_each([&](int parent) { expected[row] += expected[parent] / 2; });
  }
  return expected;
}
