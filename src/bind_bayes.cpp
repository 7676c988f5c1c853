#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "bindings.h"
#include "core/bayes/draw_summaries.h"
#include "core/bayes/driver.h"

using cubreed::BayesBatch;
using cubreed::BayesTask;
using cubreed::Doubles;
using cubreed::Index;
using cubreed::Input;
using cubreed::MarkerPrior;
using cubreed::Team;
using Rcpp::List;
using Rcpp::Named;

namespace {

cubreed::VariancePrior to_prior(const Input& from) {
  const cubreed::VariancePrior prior{from["variance"].number(), from["df"].number()};
  from.require(prior.mean >= 0 && prior.df > 0, "has a negative variance or degrees of freedom");
  return prior;
}

/// From engine_marker_prior() in R/bayes_model.R.
MarkerPrior to_marker_prior(const Input& from) {
  const Doubles ratio = from["ratios"].finite();
  const auto classes = static_cast<int>(ratio.size());
  from["ratios"].require(classes >= 2 && classes <= MarkerPrior::kMostClasses,
                         "has too few or too many classes");
  const Doubles share = from["shares"].sized_or_empty(classes).finite();
  MarkerPrior prior{to_prior(from), from["markers"].number(), classes};
  std::copy(ratio.begin(), ratio.end(), prior.ratio);
  std::copy(share.begin(), share.end(), prior.share);
  prior.estimate_shares = share.empty();
  prior.own_variances = from["own_variances"].flag();
  prior.shape = from["shape"].number();
  return prior;
}

cubreed::Categories to_categories(const Input& from, Index records) {
  const Index drawn = from["start"].size();
  return {from["of_record"].sized(records).indices(drawn + 2),
          from["offset"].sized(records).finite(), from["start"].finite(),
          from["step"].sized(drawn).finite()};
}

cubreed::DominanceTerms to_dominance(const Input& from, const cubreed::PanelSource& panel,
                                     int coefficients) {
  const auto slots = static_cast<Index>(panel.rows.size());
  from.require(panel.genotypes.markers % 2 == 0, "does not fit the loci");
  return {from["tilt"].sized(panel.genotypes.markers / 2).finite(), from["base"].number(),
          from["slope"].sized(coefficients).finite(), from["breeding_value"].sized(slots).finite(),
          from["genetic_value"].sized(slots).finite()};
}

/// From the `engine` of bayes_model() in R/bayes_model.R.
BayesTask to_task(const Input& from, const BayesBatch& batch, int seed) {
  BayesTask task;
  static_cast<cubreed::RecordModel&>(task) = cubreed::record_model(from);
  const auto records = static_cast<Index>(task.response.size());
  const Index loci = batch.panel.genotypes.markers;
  const Index effects = task.coefficients + task.flat_levels();
  const bool has_dominance = !from["dominance"].is_null();
  task.key = cubreed::random_key(seed, from["label"].text());
  task.record_slot = from["record_slot"].sized(records).indices(batch.swept);
  from["record_slot"].require(std::is_sorted(task.record_slot.begin(), task.record_slot.end()),
                              "is not in order");
  task.locus_mean = from["locus_mean"].sized(loci).finite();
  task.locus_varies = from["locus_varies"].sized(loci).integers(0, 1);
  task.to_fixed_effects = from["to_fixed_effects"].sized(effects * task.coefficients).numbers();
  task.residual_prior = to_prior(from["residual_prior"]);
  for (const Input& prior : from["random_priors"].sized(task.random_terms()).elements()) {
    task.random_priors.push_back(to_prior(prior));
  }
  for (const Input& prior : from["marker_priors"].sized(has_dominance ? 2 : 1).elements()) {
    task.marker_priors.push_back(to_marker_prior(prior));
  }
  if (!from["categories"].is_null()) task.categories = to_categories(from["categories"], records);
  if (has_dominance) {
    task.dominance = to_dominance(from["dominance"], batch.panel, task.coefficients);
  }
  return task;
}

cubreed::PanelSource to_panel(const Input& genotypes, const Input& rows) {
  genotypes["map"]["marker"].filled();
  const cubreed::GenotypeView view = cubreed::genotype_view(genotypes);
  return {view, rows.filled().indices(view.individuals)};
}

BayesBatch to_batch(const Input& layout, const Input& tasks, const Input& settings) {
  const Index slots = layout["rows"].size();
  BayesBatch batch{to_panel(layout["loci"], layout["rows"]),
                   layout["swept"].integer(1, slots),
                   layout["traced_slots"].indices(slots),
                   settings["chains"].integer(1, 4096),
                   {},
                   settings["first_chain"].integer(0)};
  for (const Input& from : tasks.filled().elements()) {
    const BayesTask& task =
        batch.tasks.emplace_back(to_task(from, batch, settings["seed"].integer(-INT_MAX)));
    const bool leaps =
        task.marker_priors.front().estimate_shares || task.marker_priors.back().estimate_shares;
    from.require(leaps == batch.leaps() && (task.marker_priors.size() > 1) == batch.has_dominance(),
                 "is not of the first task's kind");
  }
  return batch;
}

cubreed::ChainPlan to_plan(const Input& from) {
  const int done = from["done"].integer(0);
  return {done,
          from["iterations"].integer(done),
          from["burn_in"].integer(0),
          from["thin"].integer(1),
          from["draw_stride"].integer(1),
          from["trace_stride"].integer(1),
          from["seconds"].number()};
}

/// The engine checks their lengths, which it alone knows.
cubreed::SavedChains to_saved(const Input& from) {
  cubreed::SavedChains saved;
  for (const std::string& name : from.names()) saved[name] = from[name].finite();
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

/// From effect_draws() in R/fit_predict.R, which must outlive the result.
cubreed::EffectDraws to_draws(const Input& from, Index markers) {
  const Index count = from["stored"].filled().size();
  cubreed::EffectDraws draws{{},
                             from["mean"].sized(markers).finite(),
                             from["tilt"].sized_or_empty(markers).finite(),
                             from["direction"].sized(from["tilt"].size() > 0 ? count : 0).finite()};
  for (const Input& draw : from["stored"].elements()) {
    draws.stored.push_back({draw.bytes(), draw.size()});
  }
  return draws;
}

}  // namespace

// `layout` is from panel_layout() in R/bayes_model.R, and the rest from R/bayes_chains.R.
// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_run_chains(SEXP layout, SEXP tasks, SEXP saved, SEXP settings,
                          const Rcpp::Function& progress) {
  const Input given(settings, "settings");
  const BayesBatch batch = to_batch({layout, "layout"}, {tasks, "tasks"}, given);
  std::vector<cubreed::SavedChains> chains;
  for (const Input& task : Input(saved, "chains").sized(Rf_xlength(tasks)).elements()) {
    chains.push_back(to_saved(task));
  }
  const cubreed::ChainPlan plan = to_plan(given);
  const auto backend = cubreed::named_backend(given["backend"].text());
  cubreed::BayesResult result = cubreed::with_team(given["threads"].integer(1), [&](Team& team) {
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
std::vector<double> cpp_value_variances(SEXP draws, SEXP genotypes, const std::string& backend,
                                        int threads) {
  const cubreed::GenotypeView view = cubreed::genotype_view(genotypes);
  const cubreed::EffectDraws effects = to_draws({draws, "draws"}, view.markers);
  if (view.individuals == 0) return {};
  return cubreed::with_team(threads, [&](Team& team) {
    return cubreed::value_variances(*cubreed::named_backend(backend), view, effects, team);
  });
}

// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_summarise_windows(SEXP draws, SEXP genotypes, SEXP request,
                                 const std::string& backend, int threads) {
  const Input wanted(request, "windows");
  const cubreed::PanelSource source = to_panel({genotypes, "genotypes"}, wanted["rows"]);
  const Index markers = source.genotypes.markers;
  const cubreed::EffectDraws effects = to_draws({draws, "draws"}, markers);
  const int count = wanted["count"].integer(1, markers);
  const cubreed::Windows windows{count, wanted["window"].sized(markers).integers(-1, count - 1)};
  const Doubles genetic =
      wanted["genetic"].sized(static_cast<Index>(effects.stored.size())).finite();
  const cubreed::WindowSummary summary = cubreed::with_team(threads, [&](Team& team) {
    return cubreed::summarise_windows(*cubreed::named_backend(backend), source, effects, windows,
                                      genetic, team);
  });
  return List::create(Named("variance") = summary.variance, Named("share") = summary.share,
                      Named("share_squared") = summary.share_squared,
                      Named("inclusion") = summary.inclusion,
                      Named("above_average") = summary.above_average);
}
