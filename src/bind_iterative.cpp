#include "bind_solver.h"
#include "core/base/stopwatch.h"
#include "core/iterative/solver.h"

// What the iterative solver (core/iterative/solver.h) has beyond the others: see
// R/reml_iterative.R.
using cubreed::Index;
using cubreed::Input;
using Eigen::MatrixXd;
using Rcpp::List;
using Rcpp::Named;
namespace iterative = cubreed::iterative;

namespace {

iterative::Solver& iterative_solver(SEXP handle) {
  const cubreed::SolverSession& session = cubreed::evaluated(handle);
  Input(handle, "solver").require(session.plan->name() == "iterative", "is not iterative");
  return dynamic_cast<iterative::Solver&>(*session.solver);
}

/// NULL gives an empty matrix.
MatrixXd to_part(const Input& from, Index rows, Index columns) {
  if (from.is_null()) return {};
  from.require(from.columns() == columns, "has the wrong number of columns");
  return cubreed::to_cells(from, rows);
}

iterative::Values to_values(const Input& from, SEXP solver, Index vectors) {
  iterative::Values values;
  if (from.is_null()) return values;
  const cubreed::reml::Model& model = *cubreed::evaluated(solver).model;
  values.observations = to_part(from["observations"], model.observations, vectors);
  values.fixed = to_part(from["fixed"], model.fixed.levels, vectors);
  const auto by_term = [&](const char* name, const auto& rows) {
    std::vector<MatrixXd> matrices;
    if (from[name].is_null()) return matrices;
    for (const Input& own : from[name].sized(model.residual()).elements()) {
      const auto t = static_cast<int>(matrices.size());
      const Index columns = model.terms[t].design.columns;
      matrices.push_back(to_part(own, rows(t) / columns, vectors * columns));
    }
    return matrices;
  };
  values.effects = by_term("effects", [&](int t) { return model.terms[t].design.effects(); });
  values.markers = by_term("markers", [&](int t) { return iterative_solver(solver).markers(t); });
  return values;
}

List from_values(const iterative::Values& values) {
  const auto by_term = [](const std::vector<MatrixXd>& matrices) {
    List all(matrices.size());
    for (std::size_t t = 0; t < matrices.size(); ++t) {
      if (matrices[t].rows() > 0) all[static_cast<R_xlen_t>(t)] = cubreed::from_cells(matrices[t]);
    }
    return all;
  };
  return List::create(Named("observations") = cubreed::from_cells(values.observations),
                      Named("fixed") = cubreed::from_cells(values.fixed),
                      Named("effects") = by_term(values.effects),
                      Named("markers") = by_term(values.markers));
}

iterative::Controls to_controls(const Input& from, SEXP solver, Index vectors) {
  iterative::Controls controls;
  controls.tolerance = from["tolerance"].sized(1).positive()[0];
  controls.most_iterations = from["iterations"].integer(1);
  controls.with_effects = from["with_effects"].flag();
  const bool can_save = vectors == 1 && !from["save"].is_null();
  controls.watch = [can_save, watch = from["watch"].function()](double residual) {
    return Rf_asLogical(watch(residual)) == TRUE && can_save;
  };
  if (vectors > 1) return controls;
  if (can_save) {
    controls.save = [save = from["save"].function()](const cubreed::Doubles& all, bool is_last) {
      save(all, is_last);
    };
  }
  if (!from["saved"].is_null())
    controls.saved = from["saved"].sized(iterative_solver(solver).unknowns()).finite();
  controls.start = to_values(from["start"], solver, 1);
  return controls;
}

}  // namespace

// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_solver_iterate(SEXP solver, SEXP right, SEXP vectors, SEXP controls) {
  const Index count = Input(vectors, "vectors").integer(0);
  const cubreed::Stopwatch stopwatch;
  const iterative::Solution solution =
      iterative_solver(solver).iterate(to_values({right, "right"}, solver, count), count,
                                       to_controls({controls, "controls"}, solver, count));
  List result = from_values(solution);
  result["iterations"] = static_cast<int>(solution.iterations);
  result["residual"] = solution.residual;
  result["seconds"] = Rcpp::NumericVector::create(
      Named("all") = stopwatch.seconds(), Named("genotypes") = solution.seconds.genotypes,
      Named("imputation") = solution.seconds.imputation);
  return result;
}

/// The samples are numbered from the `first`.
// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_solver_simulate(SEXP solver, SEXP first, SEXP count, bool with_effects) {
  const Index from = Input(first, "first").integer(0, INT_MAX / 2);
  const cubreed::Range samples{from, from + Input(count, "count").integer(0, INT_MAX / 2)};
  return from_values(iterative_solver(solver).simulate(samples, with_effects));
}

/// The `effects` are by level of a single-step `term`, as the result is.
// [[Rcpp::export(rng = false)]]
SEXP cpp_solver_polygenic_parts(SEXP solver, SEXP term, SEXP effects, SEXP markers) {
  iterative::Solver& own = iterative_solver(solver);
  const cubreed::reml::Model& model = *cubreed::evaluated(solver).model;
  const Input given(term, "term");
  const int t = given.integer(1, model.residual()) - 1;
  const cubreed::reml::Design& design = model.terms[t].design;
  given.require(own.markers(t) > 0 && model.terms[t].root.size() > 0, "is not of single-step");
  const auto part = [&](const Input& from, Index rows) {
    return to_part(from.filled(), rows, design.columns);
  };
  return cubreed::from_cells(
      own.polygenic_parts(part({effects, "effects"}, design.levels),
                          part({markers, "markers"}, own.markers(t) / design.columns)));
}

/// How many vectors share a pass.
// [[Rcpp::export(rng = false)]]
int cpp_solver_batch(SEXP solver) { return static_cast<int>(iterative_solver(solver).batch()); }
