#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "bindings.h"
#include "core/bayes_driver.h"
#include "core/draw_summaries.h"

using cubreed::Doubles;
using cubreed::Integers;
using cubreed::Team;
using Rcpp::as;
using Rcpp::List;
using Rcpp::Named;

namespace {

cubreed::VariancePrior to_prior(const List& prior) {
  return {as<double>(prior["variance"]), as<double>(prior["df"])};
}

/// From engine_marker_prior() in R/bayes_model.R.
cubreed::MarkerPrior to_marker_prior(const List& from) {
  const auto ratio = as<Doubles>(from["ratios"]);
  const auto share = as<Doubles>(from["shares"]);
  cubreed::MarkerPrior prior{to_prior(from), as<double>(from["markers"]),
                             static_cast<int>(ratio.size())};
  std::copy(ratio.begin(), ratio.end(), prior.ratio);
  std::copy(share.begin(), share.end(), prior.share);
  prior.estimate_shares = share.empty();
  prior.own_variances = as<bool>(from["own_variances"]);
  prior.shape = as<double>(from["shape"]);
  return prior;
}

/// From the `engine` of bayes_model() in R/bayes_model.R.
cubreed::BayesTask to_task(const List& from, int seed) {
  cubreed::BayesTask task;
  static_cast<cubreed::RecordModel&>(task) = cubreed::record_model(from);
  task.key = cubreed::random_key(seed, as<std::string>(from["label"]));
  task.record_slot = as<Integers>(from["record_slot"]);
  task.locus_mean = as<Doubles>(from["locus_mean"]);
  task.locus_varies = as<Integers>(from["locus_varies"]);
  task.to_fixed_effects = as<Doubles>(from["to_fixed_effects"]);
  task.residual_prior = to_prior(from["residual_prior"]);
  for (const List prior : as<List>(from["random_priors"])) {
    task.random_priors.push_back(to_prior(prior));
  }
  for (const List prior : as<List>(from["marker_priors"])) {
    task.marker_priors.push_back(to_marker_prior(prior));
  }
  if (from.containsElementNamed("categories")) {
    const List part = from["categories"];
    task.categories = {as<Integers>(part["of_record"]), as<Doubles>(part["offset"]),
                       as<Doubles>(part["start"]), as<Doubles>(part["step"])};
  }
  if (from.containsElementNamed("dominance")) {
    const List part = from["dominance"];
    task.dominance = {as<Doubles>(part["tilt"]), as<double>(part["base"]),
                      as<Doubles>(part["slope"]), as<Doubles>(part["breeding_value"]),
                      as<Doubles>(part["genetic_value"])};
  }
  return task;
}

cubreed::SavedChains to_saved(const List& from) {
  cubreed::SavedChains saved;
  if (from.size() == 0) return saved;
  for (const std::string& name : as<std::vector<std::string>>(from.names())) {
    saved[name] = as<Doubles>(from[name]);
  }
  return saved;
}

/// Frees each draw as it goes, so that there is never a second copy of them all.
List from_output(cubreed::TaskOutput output) {
  List draws(output.draws.size());
  for (R_xlen_t k = 0; k < draws.size(); ++k) {
    draws[k] = Rcpp::RawVector(output.draws[k].begin(), output.draws[k].end());
    output.draws[k] = cubreed::StoredDraw();
  }
  return List::create(Named("chains") = output.chains, Named("parameters") = output.parameters,
                      Named("values") = output.values, Named("draws") = draws);
}

/// From effect_draws() in R/predict.R, which must outlive the result.
cubreed::EffectDraws to_draws(const List& from) {
  cubreed::EffectDraws draws{
      {}, as<Doubles>(from["mean"]), as<Doubles>(from["tilt"]), as<Doubles>(from["direction"])};
  for (SEXP draw : as<List>(from["stored"])) draws.stored.push_back({RAW(draw), Rf_xlength(draw)});
  return draws;
}

}  // namespace

// `layout` is from panel_layout() in R/bayes_model.R, and the rest from R/chains.R.
// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_run_chains(const Rcpp::List& layout, const Rcpp::List& tasks,
                          const Rcpp::List& saved, const Rcpp::List& settings,
                          const Rcpp::Function& progress) {
  const auto integer = [&](const char* name) { return as<int>(settings[name]); };
  cubreed::BayesBatch batch{{cubreed::genotype_view(layout["loci"]), as<Integers>(layout["rows"])},
                            as<int>(layout["swept"]),
                            as<Integers>(layout["traced_slots"]),
                            integer("chains"),
                            {},
                            integer("first_chain")};
  for (const List task : tasks) batch.tasks.push_back(to_task(task, integer("seed")));
  std::vector<cubreed::SavedChains> chains;
  for (const List task : saved) chains.push_back(to_saved(task));
  const cubreed::ChainPlan plan{integer("done"),
                                integer("iterations"),
                                integer("burn_in"),
                                integer("thin"),
                                integer("draw_stride"),
                                integer("trace_stride"),
                                as<double>(settings["seconds"])};
  const auto backend = cubreed::named_backend(as<std::string>(settings["backend"]));
  cubreed::BayesResult result = cubreed::with_team(integer("threads"), [&](Team& team) {
    return cubreed::run_chains(*backend, batch, std::move(chains), plan, team,
                               [&](int done) { progress(done); });
  });
  List outputs(result.tasks.size());
  for (R_xlen_t k = 0; k < outputs.size(); ++k)
    outputs[k] = from_output(std::move(result.tasks[k]));
  const cubreed::Timing timing = result.timing;
  return List::create(Named("done") = result.done, Named("tasks") = outputs,
                      Named("timing") = Rcpp::NumericVector::create(
                          Named("setup") = timing.setup, Named("burn_in") = timing.burn_in,
                          Named("sampling") = timing.sampling));
}

// [[Rcpp::export(rng = false)]]
std::vector<double> cpp_uniforms(int count, int seed, const std::string& label) {
  cubreed::RandomStream random(cubreed::random_key(seed, label), 0, 0, cubreed::Purpose::kUniform,
                               0);
  Doubles uniforms(count);
  for (double& uniform : uniforms) uniform = random.uniform();
  return uniforms;
}

// [[Rcpp::export(rng = false)]]
std::vector<double> cpp_value_variances(const Rcpp::List& draws, const Rcpp::List& genotypes,
                                        const std::string& backend, int threads) {
  const cubreed::EffectDraws effects = to_draws(draws);
  const cubreed::GenotypeView view = cubreed::genotype_view(genotypes);
  return cubreed::with_team(threads, [&](Team& team) {
    return cubreed::value_variances(*cubreed::named_backend(backend), view, effects, team);
  });
}

// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_summarise_windows(const Rcpp::List& draws, const Rcpp::List& genotypes,
                                 const Rcpp::List& request, const std::string& backend,
                                 int threads) {
  const cubreed::EffectDraws effects = to_draws(draws);
  const cubreed::PanelSource source{cubreed::genotype_view(genotypes),
                                    as<Integers>(request["rows"])};
  const cubreed::Windows windows{as<int>(request["count"]), as<Integers>(request["window"])};
  const auto genetic = as<Doubles>(request["genetic"]);
  const cubreed::WindowSummary summary = cubreed::with_team(threads, [&](Team& team) {
    return cubreed::summarise_windows(*cubreed::named_backend(backend), source, effects, windows,
                                      genetic, team);
  });
  return List::create(Named("variance") = summary.variance, Named("share") = summary.share,
                      Named("share_squared") = summary.share_squared,
                      Named("inclusion") = summary.inclusion,
                      Named("above_average") = summary.above_average);
}
