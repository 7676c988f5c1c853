#include "bind_solver.h"
#include "core/reliability/approximation.h"
#include "core/reml/design.h"

// Approximate errors (core/reliability/approximation.h): see R/reml_approximate_errors.R.
using cubreed::from_cells;
using cubreed::Index;
using cubreed::Input;
using cubreed::SolverSession;
using Rcpp::List;
using Rcpp::Named;
namespace reliability = cubreed::reliability;

namespace {

Eigen::VectorXd to_squares(const Input& from, Index individuals) {
  return Eigen::VectorXd::Map(from.sized(individuals).finite().data(), individuals);
}

reliability::Problem to_problem(const cubreed::reml::Model& model, const Input& from) {
  reliability::Problem problem{model, cubreed::to_term_values(from["values"], model), {}, {}, {}};
  for (const Input& own : from["diagonals"].sized(model.residual()).elements()) {
    const Index levels = model.terms[problem.diagonals.size()].design.levels;
    problem.diagonals.push_back(own.sized(levels).finite());
  }
  for (const Input& own : from["from_metafounders"].sized(model.residual()).elements()) {
    const Index levels = model.terms[problem.from_metafounders.size()].design.levels;
    own.require(own.size() < levels, "has too many levels");
    problem.from_metafounders.push_back(own.finite());
  }
  problem.is_known = from["is_known"].sized(model.fixed.levels).integers(0, 1);
  problem.known_combinations = from["known_combinations"].integer(0);
  return problem;
}

reliability::Request to_request(const cubreed::reml::Model& model, const Input& from) {
  reliability::Request request;
  for (const Input& own : from["across"].sized(model.residual()).elements()) {
    const Index levels = model.terms[request.across.size()].design.levels;
    request.across.push_back(own.is_null() ? cubreed::Matrix{} : own.matrix());
    own.require(own.is_null() || own.rows() == levels, "has the wrong number of rows");
  }
  if (!model.markers) return request;
  cubreed::reml::Markers& markers = request.markers.emplace(*model.markers);
  const Index count = markers.genotypes.markers;
  from["genotypes"]["ids"].sized(markers.genotypes.individuals);
  const cubreed::GenotypeView genotypes = cubreed::genotype_view(from["genotypes"], count);
  markers.genotypes = genotypes;
  markers.mean = from["mean"].sized(count).finite();
  markers.share = from["share"].sized(count).finite();
  request.squares = to_squares(from["squares"], genotypes.individuals);
  request.most_components = from["components"].integer(1);
  if (!from["others"].is_null()) {
    const cubreed::GenotypeView others = cubreed::genotype_view(from["others"], genotypes.markers);
    request.others = {others, to_squares(from["other_squares"], others.individuals)};
  }
  return request;
}

}  // namespace

// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_approximate_errors(SEXP solver, SEXP request, SEXP settings) {
  SolverSession& session = cubreed::evaluated(solver);
  const Input from(request, "request");
  const cubreed::Job job(settings);
  const reliability::Approximation errors = reliability::approximate_errors(
      to_problem(*session.model, from), to_request(*session.model, from),
      {*session.solver, session.matrices, *job.backend, *session.host, *session.team,
       job.progress});
  List terms;
  for (const reliability::TermErrors& own : errors.terms) {
    terms.push_back(List::create(Named("levels") = from_cells(own.levels),
                                 Named("explained") = from_cells(own.explained),
                                 Named("others") = from_cells(own.others)));
  }
  return List::create(Named("terms") = terms, Named("fixed") = cubreed::to_vector(errors.fixed),
                      Named("diagonal") = cubreed::to_vector(errors.diagonal));
}

/// X' times each column.
// [[Rcpp::export(rng = false)]]
SEXP cpp_solver_fixed_sums(SEXP solver, SEXP by_observation) {
  const cubreed::reml::Model& model = *cubreed::evaluated(solver).model;
  const Input given(by_observation, "by_observation");
  given.require(given.matrix().rows == model.observations, "has the wrong number of rows");
  Rcpp::RObject sums = cubreed::new_matrix(model.fixed.levels, given.columns());
  cubreed::reml::sum_by_effect(model.fixed, given.matrix(), cubreed::matrix_view(sums));
  return sums;
}
