#include <vector>

#include "bindings.h"
#include "core/gblup.h"
#include "core/grm_file.h"
#include "core/relationship.h"
#include "core/reml.h"

using cubreed::Doubles;
using cubreed::genotype_view;
using cubreed::GenotypeView;
using cubreed::Job;
using cubreed::Multiplier;
using cubreed::Predictions;
using cubreed::Team;
using cubreed::with_team;
using Rcpp::as;
using Rcpp::List;
using Rcpp::Named;

namespace {

/// From relationship_recipe() in R/relationship_recipe.R.
cubreed::RelationshipRule to_rule(const List& recipe) {
  return cubreed::relationship_rule(
      static_cast<cubreed::RelationshipMethod>(as<int>(recipe["method"])),
      as<int>(recipe["ploidy"]), as<Doubles>(recipe["frequency"]), as<Doubles>(recipe["weight"]));
}

cubreed::MixedModel to_mixed_model(const List& model, SEXP relationship) {
  return {cubreed::record_model(model), cubreed::matrix_view(relationship),
          as<std::vector<int>>(model["individual"])};
}

List from_predictions(const Predictions& predictions) {
  return List::create(Named("mean") = predictions.estimate,
                      Named("variance") = predictions.error_variance);
}

/// The matrix that `work(multiplier, team)` makes.
template <class Work>
Rcpp::RObject multiply(const GenotypeView& rows, const GenotypeView& columns, const Job& job,
                       const Work& work) {
  Rcpp::RObject result = cubreed::new_matrix(rows.individuals, columns.individuals);
  const cubreed::Matrix cells = cubreed::matrix_view(result);
  with_team(job.threads, [&](Team& team) {
    cubreed::MatrixSink sink(cells, team);
    const auto engine = job.backend->product_engine(job.tile, team);
    Multiplier multiplier(*engine, sink, job.progress);
    work(multiplier, team);
  });
  return result;
}

}  // namespace

// [[Rcpp::export(rng = false)]]
double cpp_relationship_denominator(const Rcpp::List& recipe) {
  return to_rule(recipe).denominator;
}

// [[Rcpp::export(rng = false)]]
SEXP cpp_grm(const Rcpp::List& rows, const Rcpp::List& columns, const Rcpp::List& recipe,
             const Rcpp::List& attributes, const Rcpp::List& settings) {
  const Job job(settings);
  const GenotypeView left = genotype_view(rows);
  const GenotypeView right = genotype_view(columns);
  const cubreed::RelationshipRule rule = to_rule(recipe);
  Rcpp::RObject result = multiply(left, right, job, [&](Multiplier& multiplier, Team& team) {
    cubreed::compute_relationships(left, right, rule, multiplier, team);
  });
  cubreed::set_attributes(result, attributes);
  return result;
}

// [[Rcpp::export(rng = false)]]
SEXP cpp_weighted_products(const Rcpp::List& rows, const Rcpp::List& columns,
                           const std::vector<double>& mean, const std::vector<double>& weight,
                           const Rcpp::List& settings) {
  const GenotypeView left = genotype_view(rows);
  const GenotypeView right = genotype_view(columns);
  return multiply(left, right, Job(settings), [&](Multiplier& multiplier, Team&) {
    cubreed::compute_weighted_products(left, right, mean, weight, multiplier);
  });
}

// `strips` is from stream_strips() in R/grm_strips.R.
// [[Rcpp::export(rng = false)]]
void cpp_stream_grm(const Rcpp::List& genotypes, const Rcpp::List& recipe, const Rcpp::List& strips,
                    const Rcpp::Function& finished, const Rcpp::List& settings) {
  const Job job(settings);
  const GenotypeView view = genotype_view(genotypes);
  const cubreed::RelationshipRule rule = to_rule(recipe);
  cubreed::StripJob wanted{{}, job.progress, [&](int strip) { finished(strip + 1); }};
  for (const List strip : strips) {
    wanted.strips.push_back(
        {{as<int>(strip["first"]), as<int>(strip["last"])}, as<std::string>(strip["path"])});
  }
  with_team(job.threads, [&](Team& team) {
    cubreed::write_strips(view, rule, wanted, *job.backend->product_engine(job.tile, team), team);
  });
}

// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_reml(const Rcpp::List& model, const Rcpp::NumericMatrix& relationship,
                    const Rcpp::List& settings) {
  const Job job(settings);
  const cubreed::MixedModel mixed = to_mixed_model(model, relationship);
  const cubreed::RemlEstimates estimates = with_team(job.threads, [&](Team& team) {
    const auto algebra = job.backend->algebra(team);
    cubreed::MixedSolver solver(mixed, *algebra, team);
    return cubreed::estimate_variances(solver, job.progress);
  });
  return List::create(
      Named("variances") = estimates.variances, Named("covariance") = estimates.covariance,
      Named("identified") = estimates.identified, Named("iterations") = estimates.iterations,
      Named("converged") = estimates.converged);
}

// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_blup(const Rcpp::List& model, const Rcpp::NumericMatrix& relationship,
                    const Rcpp::List& request, const Rcpp::List& settings) {
  const Job job(settings);
  const cubreed::MixedModel mixed = to_mixed_model(model, relationship);
  const auto has = [&](const char* name) { return request.containsElementNamed(name); };
  cubreed::GblupRequest wanted{as<Doubles>(request["variances"]), has("fitted")};
  if (has("genotypes")) {
    wanted.genotypes = genotype_view(request["genotypes"]);
    wanted.rule = to_rule(request["recipe"]);
    wanted.others = genotype_view(request["others"]);
  }
  wanted.tile = job.tile;
  const cubreed::GblupResult result = with_team(job.threads, [&](Team& team) {
    return cubreed::predict_effects(mixed, wanted, *job.backend, team, job.progress);
  });
  return List::create(Named("individuals") = from_predictions(result.individuals),
                      Named("others") = from_predictions(result.others),
                      Named("markers") = from_predictions(result.markers),
                      Named("levels") = from_predictions(result.levels),
                      Named("fixed") = result.fixed.estimate,
                      Named("fixed_covariance") = result.fixed.covariance);
}
