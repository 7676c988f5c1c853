#include <algorithm>
#include <vector>

#include "bindings.h"
#include "core/genotypes/cross_variance.h"

using cubreed::genotype_view;
using cubreed::GenotypeView;
using cubreed::Index;
using cubreed::Input;
using cubreed::Team;
using cubreed::with_team;

namespace {

/// Reads the list that linked_markers() in R/fit_cross_variance.R makes.
cubreed::LinkedMarkers to_markers(SEXP given, SEXP series, Index columns) {
  const Input from(given, "markers");
  const Index count = from["column"].size();
  const cubreed::Integers ends = from["ends"].filled().integers(1, count);
  from["ends"].require(std::is_sorted(ends.begin(), ends.end()), "is not in order");
  return {from["column"].indices(columns),
          from["effect"].sized(count).finite(),
          from["mean"].sized(count).finite(),
          from["rho"].sized(count).finite(),
          ends,
          Input(series, "series").finite()};
}

}  // namespace

// [[Rcpp::export(rng = false)]]
SEXP cpp_variances_between(SEXP sires, SEXP dams, SEXP markers, SEXP series, SEXP settings) {
  const cubreed::Job job(settings);
  const GenotypeView left = genotype_view(sires);
  const GenotypeView right = genotype_view({dams, "genotypes"}, left.markers);
  const cubreed::LinkedMarkers linked = to_markers(markers, series, left.markers);
  Rcpp::RObject result = cubreed::new_matrix(left.individuals, right.individuals);
  const cubreed::Matrix cells = cubreed::matrix_view(result);
  with_team(job.threads, [&](Team& team) {
    cubreed::variances_between(left, right, linked, *job.backend->algebra(team), team, cells);
  });
  return result;
}

// [[Rcpp::export(rng = false)]]
std::vector<double> cpp_variances_within(SEXP parents, SEXP markers, SEXP series, int threads) {
  const Input given(parents, "genotypes");
  const GenotypeView view = genotype_view(given);
  given.require(!view.has_dosages(), "has dosages");
  const GenotypeView phase{view, given["phase"].sized(view.column_bytes() * view.markers).bytes()};
  const cubreed::LinkedMarkers linked = to_markers(markers, series, view.markers);
  return with_team(
      threads, [&](Team& team) { return cubreed::variances_within(view, phase, linked, team); });
}
