#include <algorithm>
#include <vector>

#include "bindings.h"
#include "core/pedigree/loops.h"
#include "core/pedigree/relationships.h"

// `links` is from parent_links() in R/ped_relationships.R. Rows are counted from zero.

using cubreed::Doubles;
using cubreed::Index;
using cubreed::Input;
using cubreed::Integers;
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
  const Pedigree pedigree(parents, to_rows(rows, parents));
  const cubreed::Inbreeding found =
      with_team(threads, [&](Team& team) { return cubreed::compute_inbreeding(pedigree, team); });
  return Rcpp::List::create(Named("order") = pedigree.row,
                            Named("inbreeding") = by_row(pedigree, found.coefficient),
                            Named("variance") = by_row(pedigree, found.mendelian_variance));
}

// [[Rcpp::export(rng = false)]]
SEXP cpp_pedigree_block(SEXP links, SEXP rows, SEXP columns, const Rcpp::List& attributes,
                        int threads) {
  const std::vector<Parents> parents = to_parents(links);
  const Integers left = to_rows(rows, parents);
  const Integers right = to_rows(columns, parents);
  Integers both = left;
  both.insert(both.end(), right.begin(), right.end());
  const Pedigree pedigree(parents, both);
  Rcpp::RObject result =
      cubreed::new_matrix(static_cast<Index>(left.size()), static_cast<Index>(right.size()));
  const cubreed::Matrix cells = cubreed::matrix_view(result);
  with_team(threads, [&](Team& team) {
    const Doubles variance = cubreed::compute_inbreeding(pedigree, team).mendelian_variance;
    cubreed::relationship_block(pedigree, variance, pedigree.individuals_of(left),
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
