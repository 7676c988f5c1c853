#include <vector>

#include "bindings.h"
#include "core/bayes_driver.h"

using cubreed::Team;
using Rcpp::as;
using Rcpp::List;
using Rcpp::Named;

namespace {

using Doubles = std::vector<double>;
using Integers = std::vector<int>;

cubreed::VariancePrior to_prior(const List& prior) {
  return {as<double>(prior["variance"]), as<double>(prior["df"])};
}

cubreed::MarkerPrior to_marker_prior(const List& prior) {
  const bool estimated = Rf_isNull(prior["prob_zero"]);
  return {to_prior(prior), as<double>(prior["markers"]),
          estimated ? 0 : as<double>(prior["prob_zero"]), estimated};
}

/// From the list that bayes_model() makes in R/bayes_model.R.
cubreed::BayesModel to_model(const List& from, const List& genotypes, int seed) {
  cubreed::BayesModel model;
  static_cast<cubreed::RecordModel&>(model) = cubreed::record_model(from);
  model.panel = {cubreed::genotype_view(genotypes), as<Integers>(from["rows"])};
  model.recorded = as<int>(from["recorded"]);
  model.marker_mean = as<Doubles>(from["marker_mean"]);
  model.marker_varies = as<Integers>(from["marker_varies"]);
  model.record_slot = as<Integers>(from["record_slot"]);
  for (const List prior : as<List>(from["term_priors"]))
    model.term_priors.push_back(to_prior(prior));
  model.to_fixed_effects = as<Doubles>(from["to_fixed_effects"]);
  model.residual_prior = to_prior(from["residual_prior"]);
  model.marker_prior = to_marker_prior(from["marker_prior"]);
  model.traced_slots = as<Integers>(from["traced_slots"]);
  model.key = cubreed::random_key(seed, as<std::string>(from["label"]));
  return model;
}

List from_moments(const cubreed::PooledMoments& moments) {
  return List::create(Named("mean") = moments.mean, Named("variance") = moments.variance);
}

/// Frees each draw as it goes, so that there is never a second copy of them all.
List from_draws(std::vector<cubreed::StoredDraw>& draws) {
  List list(draws.size());
  for (R_xlen_t k = 0; k < list.size(); ++k) {
    list[k] = Rcpp::RawVector(draws[k].begin(), draws[k].end());
    draws[k] = cubreed::StoredDraw();
  }
  return list;
}

}  // namespace

// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_run_chains(const Rcpp::List& model, const Rcpp::List& genotypes,
                          const Rcpp::List& settings, const Rcpp::Function& progress,
                          const Rcpp::Function& review) {
  const cubreed::BayesModel core_model = to_model(model, genotypes, as<int>(settings["seed"]));
  const cubreed::ChainPlan plan{as<int>(settings["chains"]), as<int>(settings["iterations"]),
                                as<int>(settings["burn_in"]), as<int>(settings["thin"])};
  const auto backend = cubreed::named_backend(as<std::string>(settings["backend"]));
  const cubreed::ChainMonitor monitor{[&](int done) { progress(done); },
                                      [&](const cubreed::Traces& traces) {
                                        return as<int>(review(traces.parameters, traces.values));
                                      }};
  cubreed::BayesResult result = cubreed::with_team(as<int>(settings["threads"]), [&](Team& team) {
    return cubreed::run_chains(*backend, core_model, plan, team, monitor);
  });
  const cubreed::Timing timing = result.timing;
  return List::create(Named("effect") = from_moments(result.effect),
                      Named("inclusion") = result.inclusion,
                      Named("value") = from_moments(result.value),
                      Named("location") = from_moments(result.location),

                      Named("draws") = from_draws(result.draws),
                      Named("timing") = Rcpp::NumericVector::create(
                          Named("setup") = timing.setup, Named("burn_in") = timing.burn_in,
                          Named("sampling") = timing.sampling));
}

// [[Rcpp::export(rng = false)]]
std::vector<double> cpp_value_variances(const Rcpp::List& draws, const Rcpp::List& genotypes,
                                        const std::vector<double>& mean, const std::string& backend,
                                        int threads) {
  std::vector<cubreed::StoredDrawView> stored;
  for (SEXP draw : draws) stored.push_back({RAW(draw), Rf_xlength(draw)});
  const cubreed::GenotypeView view = cubreed::genotype_view(genotypes);
  return cubreed::with_team(threads, [&](Team& team) {
    return cubreed::value_variances(*cubreed::named_backend(backend), view, mean, stored, team);
  });
}
