#include <vector>

#include "bindings.h"
#include "core/relationship/grm_file.h"
#include "core/relationship/relationship.h"

using cubreed::Doubles;
using cubreed::genotype_view;
using cubreed::GenotypeView;
using cubreed::Index;
using cubreed::Input;
using cubreed::Job;
using cubreed::Multiplier;
using cubreed::RelationshipMethod;
using cubreed::Team;
using cubreed::with_team;

namespace {

/// From relationship_recipe() in R/rel_recipe.R. Any `scale` divides the relationships.
cubreed::RelationshipRule to_rule(const Input& recipe, Index markers) {
  const int method = recipe["method"].integer(0, static_cast<int>(RelationshipMethod::kDominance));
  cubreed::RelationshipRule rule = cubreed::relationship_rule(
      static_cast<RelationshipMethod>(method), cubreed::to_ploidy(recipe["ploidy"]),
      recipe["frequency"].sized(markers).numbers(),
      recipe["weight"].sized_or_empty(markers).finite());
  if (!recipe["scale"].is_null()) {
    const double scale = recipe["scale"].sized(1).positive()[0];
    rule.denominator *= scale;
    for (double& term : rule.denominator_term) term *= scale;
  }
  rule.is_pairwise = !recipe["pairwise"].is_null();
  return rule;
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
double cpp_relationship_denominator(SEXP recipe) {
  const Input from(recipe, "recipe");
  return to_rule(from, from["frequency"].size()).denominator;
}

// [[Rcpp::export(rng = false)]]
std::vector<double> cpp_marker_coverage(SEXP genotypes, SEXP recipe, int threads) {
  const GenotypeView view = genotype_view(genotypes);
  const cubreed::RelationshipRule rule = to_rule({recipe, "recipe"}, view.markers);
  return with_team(threads, [&](Team& team) { return cubreed::marker_coverage(view, rule, team); });
}

// [[Rcpp::export(rng = false)]]
SEXP cpp_grm(SEXP rows, SEXP columns, SEXP recipe, const Rcpp::List& attributes, SEXP settings) {
  const Job job(settings);
  const GenotypeView left = genotype_view(rows);
  const GenotypeView right = genotype_view({columns, "genotypes"}, left.markers);
  const cubreed::RelationshipRule rule = to_rule({recipe, "recipe"}, left.markers);
  Rcpp::RObject result = multiply(left, right, job, [&](Multiplier& multiplier, Team& team) {
    cubreed::compute_relationships(left, right, rule, multiplier, team);
  });
  cubreed::set_attributes(result, attributes);
  return result;
}

// [[Rcpp::export(rng = false)]]
SEXP cpp_weighted_products(SEXP rows, SEXP columns, SEXP mean, SEXP weight, SEXP settings) {
  const GenotypeView left = genotype_view(rows);
  const GenotypeView right = genotype_view({columns, "genotypes"}, left.markers);
  const Doubles means = Input(mean, "mean").sized(left.markers).finite();
  const Doubles weights = Input(weight, "weight").sized(left.markers).finite();
  return multiply(left, right, Job(settings), [&](Multiplier& multiplier, Team&) {
    cubreed::compute_weighted_products(left, right, means, weights, multiplier);
  });
}

// `strips` is from stream_strips() in R/rel_grm_strips.R.
// [[Rcpp::export(rng = false)]]
void cpp_stream_grm(SEXP genotypes, SEXP recipe, SEXP strips, const Rcpp::Function& finished,
                    SEXP settings) {
  const Job job(settings);
  const GenotypeView view = genotype_view(genotypes);
  const cubreed::RelationshipRule rule = to_rule({recipe, "recipe"}, view.markers);
  cubreed::StripJob wanted{{}, job.progress, [&](int strip) { finished(strip + 1); }};
  for (const Input& strip : Input(strips, "strips").elements()) {
    const int first = strip["first"].integer(0, view.individuals - 1);
    wanted.strips.push_back(
        {{first, strip["last"].integer(first + 1, view.individuals)}, strip["path"].text()});
  }
  with_team(job.threads, [&](Team& team) {
    cubreed::write_strips(view, rule, wanted, *job.backend->product_engine(job.tile, team), team);
  });
}
