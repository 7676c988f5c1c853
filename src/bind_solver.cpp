#include "bind_solver.h"

#include <algorithm>
#include <cmath>

#include "core/base/errors.h"
#include "core/base/large_vectors.h"
#include "core/linalg/tables.h"
#include "core/reml/design.h"

// A mixed model's solver (core/reml/solver.h), which R drives through a handle: see
// R/reml_solver.R. Terms are numbered from 1 here, and everything inside a model from 0.
using cubreed::Doubles;
using cubreed::evaluated;
using cubreed::from_cells;
using cubreed::Index;
using cubreed::Input;
using cubreed::SolverSession;
using cubreed::to_cells;
using Eigen::MatrixXd;
using Rcpp::List;
using Rcpp::Named;
namespace reml = cubreed::reml;

namespace {

reml::Design to_design(const Input& from, Index observations) {
  reml::Design design;
  design.columns = from["columns"].integer(1);
  design.levels = from["levels"].integer(0);
  if (design.effects() > INT_MAX)
    throw cubreed::MemoryError("A term has more than 2,147,483,647 effects, which is the limit.");
  design.value = from["value"].finite();
  design.observation = from["observation"].sized(design.cells()).indices(observations);
  // A design of one column need not list it.
  design.column = design.columns == 1 && from["column"].is_null()
                      ? cubreed::large_zeros<int>(design.cells())
                      : from["column"].sized(design.cells()).indices(design.columns);
  design.level = from["level"].sized(design.cells()).indices(design.levels);
  from.require(std::is_sorted(design.observation.begin(), design.observation.end()),
               "is not sorted by observation");
  return design;
}

reml::RandomEffects to_term(const Input& from, Index observations) {
  reml::RandomEffects term;
  term.design = to_design(from, observations);
  from["levels"].integer(1);
  term.block = from["block"].sized(term.design.columns).indices(term.design.columns);
  if (!from["matrix"].is_null()) {
    term.relation = reml::Relation::kDense;
    term.matrix = from["matrix"].integer(0);
  } else if (!from["root"].is_null()) {
    term.relation = reml::Relation::kRoot;
    term.root = cubreed::to_root(from["root"], term.design.levels);
    const Input shares = from["metafounders"];
    shares.require(shares.size() <= term.design.levels, "has more than the levels");
    if (!shares.is_null()) term.metafounders = shares.finite();
  }
  if (!from["has_markers"].is_null()) term.relation = reml::Relation::kMarkers;
  return term;
}

/// All the terms that use them must have the same levels, and the same root if any.
void add_markers(const Input& from, reml::Model& model) {
  const auto uses = [](const auto& term) { return term.relation == reml::Relation::kMarkers; };
  const auto first = std::find_if(model.terms.begin(), model.terms.end(), uses);
  if (first == model.terms.end()) return;
  reml::Markers& markers = model.markers.emplace();
  markers.genotypes = cubreed::genotype_view(from["genotypes"].filled());
  markers.level = from["level"].sized(markers.genotypes.individuals).indices(first->design.levels);
  markers.mean = from["mean"].sized(markers.genotypes.markers).finite();
  markers.share = from["share"].sized(markers.genotypes.markers).finite();
  markers.polygenic = from["polygenic"].number();
  const auto fits = [&](const auto& term) {
    return !uses(term) || term.design.levels == first->design.levels;
  };
  from.require(std::all_of(first, model.terms.end(), fits) && !markers.mean.empty() &&
                   !markers.level.empty() && markers.polygenic >= 0 && markers.polygenic <= 1,
               "does not fit the terms");
}

reml::Model to_model(const Input& from) {
  reml::Model model;
  model.observations = from["observations"].integer(1);
  model.fixed = to_design(from["fixed"], model.observations);
  from["fixed"]["columns"].integer(1, 1);
  for (const Input& term : from["terms"].filled().elements())
    model.terms.push_back(to_term(term, model.observations));
  const reml::Design& residual = model.terms.back().design;
  const std::vector<int>& rows = residual.observation;
  from["terms"].require(model.terms.back().relation == reml::Relation::kIdentity &&
                            residual.cells() == model.observations &&
                            std::adjacent_find(rows.begin(), rows.end()) == rows.end() &&
                            std::is_sorted(residual.level.begin(), residual.level.end()),
                        "does not end in a residual");
  add_markers(from["markers"], model);
  return model;
}

SolverSession& session_of(SEXP handle) { return cubreed::solver_session({handle, "solver"}); }

int term_number(const SolverSession& session, SEXP term) {
  return Input(term, "term").integer(1, session.model->residual() + 1) - 1;
}

Doubles to_direction(const reml::RandomEffects& term, SEXP direction) {
  const Input from(direction, "direction");
  from.require(term.relation == reml::Relation::kRoot, "is for a term without a root");
  return from.sized(term.root.size()).finite();
}

reml::Advance to_advance(const Rcpp::Function& advance) {
  return [&advance](Index count) { advance(static_cast<double>(count)); };
}

/// Each level's centred count of each marker, and zero for a missing call.
cubreed::Table centred_counts(const Input& from, Index levels) {
  const cubreed::GenotypeView view = cubreed::genotype_view(from["genotypes"]);
  const cubreed::Table counts = cubreed::genotype_table(
      view, {view.individuals, from["rows"].sized(levels).indices(view.individuals)});
  const Doubles mean = from["mean"].sized(view.markers).numbers();
  return {levels, view.markers, [counts, mean](Index marker, cubreed::Range rows, double* out) {
            counts.read(marker, rows, out);
            for (Index i = 0; i < rows.size(); ++i) {
              const double centred = out[i] - mean[marker];
              out[i] = std::isnan(centred) ? 0 : centred;
            }
          }};
}

/// From a matrix, or from a list of `genotypes`, their `rows` and the markers' `mean` counts.
cubreed::Table to_vectors(const Input& from, Index levels) {
  if (from.is_list()) return centred_counts(from, levels);
  return cubreed::matrix_table(from.matrix(levels));
}

}  // namespace

reml::SparseCells cubreed::to_root(const Input& from, Index levels) {
  reml::SparseCells root;
  root.value = from["value"].finite();
  root.row = from["row"].sized(root.size()).indices(levels);
  root.column = from["column"].sized(root.size()).indices(levels);
  std::vector<int> pivots(levels);
  bool is_lower = true;
  for (Index k = 0; k < root.size(); ++k) {
    is_lower = is_lower && root.row[k] >= root.column[k];
    if (root.row[k] == root.column[k] && root.value[k] > 0) ++pivots[root.row[k]];
  }
  from.require(is_lower && std::count(pivots.begin(), pivots.end(), 1) == levels,
               "is not a lower triangle with a positive diagonal");
  return root;
}

/// A handle for each exact way to solve the model, by name. With a `tolerance`, the only way is the
/// iterative one.
// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_plan_solvers(SEXP model, double rounds, double parameters, double tolerance = 0,
                            double solves = 0) {
  const auto shared = std::make_shared<const reml::Model>(to_model({model, "model"}));
  const reml::Effort effort{rounds, parameters, solves};
  List handles;
  const auto add = [&](std::unique_ptr<reml::SolverPlan> plan) {
    if (!plan) return;
    auto session = std::make_unique<SolverSession>();
    const std::string name = plan->name();
    session->model = shared;
    session->plan = std::move(plan);
    if (shared->markers) session->genotypes = List(model)["markers"];
    handles.push_back(
        Rcpp::XPtr<SolverSession>(session.release(), true, Rf_install("cubreed_solver")), name);
  };
  if (tolerance > 0) {
    add(reml::plan_iterative(*shared, effort, tolerance));
  } else if (!shared->markers) {
    for (const auto plan : {reml::plan_equations, reml::plan_covariance, reml::plan_spectral})
      add(plan(*shared, effort));
  }
  return handles;
}

/// Returns the plan's least residual variance, and its products in forms() for each term.
// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_start_solver(SEXP solver, SEXP matrices, SEXP settings) {
  SolverSession& session = session_of(solver);
  const Input given(matrices, "matrices");
  given.require(!session.team, "has been given already");
  cubreed::Job job(settings);
  session.kept = matrices;
  for (const Input& matrix : given.elements()) session.matrices.push_back(matrix.square());
  Doubles products;
  for (const reml::RandomEffects& term : session.model->terms) {
    given.require(term.matrix < given.size() &&
                      (term.matrix < 0 || session.matrices[term.matrix].rows == term.design.levels),
                  "does not fit the terms");
    products.push_back(session.plan->form_products(static_cast<int>(products.size())));
  }
  session.device_backend = std::move(job.backend);
  session.host_backend = cubreed::cpu_backend(cubreed::cpu_instruction_sets().back());
  session.team = std::make_unique<cubreed::Team>(job.threads, Rcpp::checkUserInterrupt);
  session.host = session.host_backend->algebra(*session.team);
  session.device = session.device_backend->algebra(*session.team);
  session.solver =
      session.plan->start({session.matrices, *session.device, *session.host, *session.team});
  return List::create(Named("least_residual") = session.plan->least_residual(),
                      Named("form_products") = products);
}

// [[Rcpp::export(rng = false)]]
void cpp_close_solver(SEXP solver) { Rcpp::XPtr<SolverSession>(solver).release(); }

// [[Rcpp::export(rng = false)]]
double cpp_solver_evaluate(SEXP solver, SEXP values) {
  SolverSession& session = session_of(solver);
  Input(solver, "solver").require(session.solver != nullptr, "has not been started");
  const auto all = cubreed::to_term_values({values, "values"}, *session.model);
  session.is_evaluated = false;
  const std::optional<double> determinants = session.solver->evaluate(all);
  session.is_evaluated = determinants.has_value();
  return determinants.value_or(NA_REAL);
}

// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_solver_solve(SEXP solver, SEXP observations, SEXP fixed) {
  SolverSession& session = evaluated(solver);
  const reml::Sides right{to_cells({observations, "observations"}, session.model->observations),
                          to_cells({fixed, "fixed"}, session.model->fixed.levels)};
  Input(fixed, "fixed").require(right.fixed.cols() == right.observations.cols(), "does not fit");
  const reml::Sides solution = session.solver->solve(right);
  return List::create(Named("observations") = from_cells(solution.observations),
                      Named("fixed") = from_cells(solution.fixed));
}

/// With a `direction` for the term's root, it multiplies by the change in the relation.
// [[Rcpp::export(rng = false)]]
SEXP cpp_solver_relate(SEXP solver, SEXP term, SEXP by_level, SEXP direction) {
  SolverSession& session = session_of(solver);
  Input(solver, "solver").require(session.solver != nullptr, "has not been started");
  const int number = term_number(session, term);
  const reml::RandomEffects& own = session.model->terms[number];
  const MatrixXd cells = to_cells({by_level, "by_level"}, own.design.levels);
  if (Rf_isNull(direction) == TRUE) return from_cells(session.solver->relate(number, cells));
  return from_cells(session.solver->relate_slope(number, to_direction(own, direction), cells));
}

// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_solver_traces(SEXP solver) {
  List traces;
  for (const MatrixXd& own : evaluated(solver).solver->traces()) traces.push_back(from_cells(own));
  return traces;
}

// [[Rcpp::export(rng = false)]]
double cpp_solver_root_trace(SEXP solver, SEXP term, SEXP direction) {
  SolverSession& session = evaluated(solver);
  const int number = term_number(session, term);
  return session.solver->root_trace(number, to_direction(session.model->terms[number], direction));
}

// [[Rcpp::export(rng = false)]]
std::vector<double> cpp_solver_fixed_variances(SEXP solver) {
  return evaluated(solver).solver->fixed_variances();
}

// [[Rcpp::export(rng = false)]]
SEXP cpp_solver_level_errors(SEXP solver, SEXP term, const Rcpp::Function& advance) {
  SolverSession& session = evaluated(solver);
  const int number = term_number(session, term);
  Input(term, "term").require(number != session.model->residual(), "is the residual");
  return from_cells(session.solver->level_errors(number, to_advance(advance)));
}

// [[Rcpp::export(rng = false)]]
SEXP cpp_solver_forms(SEXP solver, SEXP term, SEXP vectors, const Rcpp::Function& advance) {
  SolverSession& session = evaluated(solver);
  const int number = term_number(session, term);
  const reml::RandomEffects& own = session.model->terms[number];
  Input(term, "term")
      .require(own.relation == reml::Relation::kDense || own.relation == reml::Relation::kMarkers,
               "is not dense");
  const cubreed::Table table = to_vectors({vectors, "vectors"}, own.design.levels);
  return from_cells(session.solver->forms(number, table, to_advance(advance)));
}

/// Z' times each column, or with `transposed` false, Z times each.
// [[Rcpp::export(rng = false)]]
SEXP cpp_solver_design_product(SEXP solver, SEXP term, SEXP vectors, bool transposed) {
  const SolverSession& session = session_of(solver);
  const reml::Design& design = session.model->terms[term_number(session, term)].design;
  const Index observations = session.model->observations;
  const Input given(vectors, "vectors");
  const cubreed::Matrix from = given.matrix();
  given.require(from.rows == (transposed ? observations : design.effects()), "does not fit");
  Rcpp::RObject to =
      cubreed::new_matrix(transposed ? design.effects() : observations, from.columns);
  (transposed ? reml::sum_by_effect : reml::sum_by_observation)(design, from,
                                                                cubreed::matrix_view(to));
  return to;
}

/// The product of the transposed `vectors`, as cpp_solver_forms() takes them, with `by_level`.
// [[Rcpp::export(rng = false)]]
SEXP cpp_vector_products(SEXP vectors, SEXP by_level, int threads) {
  const Input given(by_level, "by_level");
  const MatrixXd right = to_cells(given, given.rows());
  const cubreed::Table table = to_vectors({vectors, "vectors"}, right.rows());
  MatrixXd products(table.columns, right.cols());
  cubreed::with_team(threads, [&](cubreed::Team& team) {
    MatrixXd scratch(table.rows, team.size());
    team.for_each(table.columns, team.size(), [&](Index k, int thread) {
      table.read(k, {0, table.rows}, &scratch(0, thread));
      for (Index j = 0; j < right.cols(); ++j)
        products(k, j) = scratch.col(thread).dot(right.col(j));
    });
  });
  return from_cells(products);
}
