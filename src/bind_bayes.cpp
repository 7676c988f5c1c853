#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "bind_model.h"
#include "bindings.h"
#include "core/bayes/batch_state.h"
#include "core/bayes/draw_summaries.h"
#include "core/bayes/driver.h"
#include "core/bayes/needs.h"

using cubreed::BayesBatch;
using cubreed::BayesTask;
using cubreed::Doubles;
using cubreed::Index;
using cubreed::Input;
using cubreed::Team;
using Rcpp::List;
using Rcpp::Named;

namespace {

/// From bayes_model() in R/bayes_model.R, or mixed_sampler_model() in R/bayes_mixed_model.R.
cubreed::Model to_model(const Input& from) {
  using cubreed::read_model;
  if (!from["is_mixed"].is_null())
    return read_model<cubreed::MixedSpecs, cubreed::ResidualsTerm>(from);
  return read_model<cubreed::TraitSpecs, cubreed::ResidualTerm, cubreed::FixedTerm,
                    cubreed::MarkerTerm>(from);
}

/// Whether a mixed model's term with markers has a level for each slot, and records of the swept.
bool fits_panel(const cubreed::RandomColumnsTerm& term, const BayesBatch& batch) {
  const cubreed::MarkerPartSpec& markers = *term.markers;
  const auto slots = static_cast<Index>(batch.panel.rows.size());
  if (markers.loci.loci() != batch.panel.genotypes.markers) return false;
  if (markers.is_imputed()) {
    return static_cast<Index>(markers.imputation.genotyped.size()) == slots &&
           batch.swept == slots && term.levels >= slots;
  }
  const std::vector<int>& levels = term.cells.level;
  return term.levels == slots && *std::max_element(levels.begin(), levels.end()) < batch.swept;
}

BayesTask to_task(const Input& from, const BayesBatch& batch, int seed) {
  BayesTask task{to_model(from), cubreed::random_key(seed, from["label"].text()), {}};
  const cubreed::Model& model = task.model;
  for (const int traced : batch.traced) from.require(traced < model.population, "is too small");
  if (is_mixed(model)) {
    for (const auto* term : model.all<cubreed::RandomColumnsTerm>()) {
      from.require(!term->markers || fits_panel(*term, batch), "does not fit the panel");
    }
    return task;
  }
  task.base = from["base_individuals"].filled().indices(batch.swept);
  from.require(model.population == static_cast<Index>(batch.panel.rows.size()) &&
                   model.only<cubreed::MarkerTerm>().loci() == batch.panel.genotypes.markers,
               "does not fit the panel");
  from["individual"].require(std::is_sorted(model.individual.begin(), model.individual.end()) &&
                                 model.individual.back() < batch.swept,
                             "is not in order among those with records");
  return task;
}

bool make_same_passes(const cubreed::Model& a, const cubreed::Model& b) {
  return !is_mixed(a) && !is_mixed(b) &&
         a.only<cubreed::MarkerTerm>().schedule == b.only<cubreed::MarkerTerm>().schedule;
}

cubreed::PanelSource to_panel(const Input& genotypes, const Input& rows) {
  genotypes["map"]["marker"].filled();
  const cubreed::GenotypeView view = cubreed::genotype_view(genotypes);
  return {view, rows.filled().indices(view.individuals)};
}

BayesBatch to_batch(const Input& panel, const Input& tasks, const Input& settings) {
  const Index slots = panel["rows"].size();
  const bool has_loci = !panel["loci"].is_null();
  BayesBatch batch{has_loci ? to_panel(panel["loci"], panel["rows"]) : cubreed::PanelSource{},
                   has_loci ? panel["swept"].integer(1, slots) : 0,
                   panel["traced"].integers(0),
                   settings["chains"].integer(1, 4096),
                   {},
                   settings["first_chain"].integer(0),
                   settings["burn_in"].integer(0)};
  for (const Input& from : tasks.filled().elements()) {
    batch.tasks.push_back(to_task(from, batch, settings["seed"].integer(-INT_MAX)));
    from.require(batch.tasks.size() == 1 ||
                     make_same_passes(batch.tasks.back().model, batch.tasks.front().model),
                 "does not make the same passes as the first task");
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

// `panel` is from sampler_panel() in R/bayes_model.R, and the rest from R/bayes_chains.R.
// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_run_chains(SEXP panel, SEXP tasks, SEXP saved, SEXP settings,
                          const Rcpp::Function& progress) {
  const Input given(settings, "settings");
  const BayesBatch batch = to_batch({panel, "panel"}, {tasks, "tasks"}, given);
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
Rcpp::List cpp_chain_positions(SEXP model) {
  return cubreed::from_positions(cubreed::chain_positions(to_model({model, "model"})));
}

// `tasks` has one model. `settings` has the `chains`, and the fields of KeptDraws.
// [[Rcpp::export(rng = false)]]
Rcpp::NumericVector cpp_task_bytes(SEXP panel, SEXP tasks, SEXP settings) {
  const Input given(settings, "settings");
  const cubreed::TaskBytes bytes = cubreed::task_bytes(
      to_batch({panel, "panel"}, Input(tasks, "tasks").sized(1), given),
      {given["traces"].number(), given["traced"].number(), given["stored"].number()});
  return Rcpp::NumericVector::create(Named("state") = bytes.state,
                                     Named("results") = bytes.results);
}

// For a term's `pedigree` and `imputation`: E times a matrix of the genotyped's `values`, or if
// `transposed`, E' times one of the levels'.
// [[Rcpp::export(rng = false)]]
SEXP cpp_regress_levels(SEXP pedigree, SEXP imputation, SEXP values, bool transposed) {
  const Input given(pedigree, "pedigree");
  const Index count = given["sire"].filled().size();
  const auto levels = cubreed::LevelPedigree::read(given, count);
  const auto spec = cubreed::ImputationSpec::read(Input(imputation, "imputation").filled(), count);
  const auto genotyped = static_cast<Index>(spec.genotyped.size());
  const cubreed::Matrix from = Input(values, "values").matrix(transposed ? count : genotyped);
  Rcpp::RObject result = cubreed::new_matrix(transposed ? genotyped : count, from.columns);
  const cubreed::Matrix to = cubreed::matrix_view(result);
  const cubreed::ImputationPlan plan(levels, spec);
  for (Index k = 0; k < from.columns; ++k) {
    Doubles work(plan.sums.rows);
    for (Index i = 0; i < from.rows; ++i) work[transposed ? i : spec.genotyped[i]] = from(i, k);
    plan.run(transposed ? plan.collect : plan.spread, work);
    for (Index i = 0; i < to.rows; ++i) to(i, k) = work[transposed ? spec.genotyped[i] : i];
  }
  return result;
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
