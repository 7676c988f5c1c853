#include "core/iterative/solver.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/reml/root_relation.h"

namespace cubreed::iterative {
namespace {

/// How much smaller than the tolerance the error of a product with the equations is kept.
constexpr double kMargin = 0.01;
/// As the residual falls, products may be rougher (Simoncini and Szyld 2003), up to this error.
constexpr double kRoughest = 1e-3;
constexpr double kFinest = 1e-13;
/// The accuracy of a product with a relation.
constexpr double kRelating = 1e-10;

const MatrixXd& of_term(const std::vector<MatrixXd>& matrices, int term) {
  static const MatrixXd none;
  return matrices.empty() ? none : matrices[term];
}

}  // namespace

/// Some of the vectors, on the device.
struct Solver::Batch {
  Batch(Solver& solver, Range which)
      : vectors(which),
        right(solver.device_.vectors(solver.right_, solver.unknowns(), which.size())),
        unknowns(solver.device_.like(solver.unknowns_, right)),
        residual(solver.device_.like(solver.residual_, right)),
        effects(solver.device_.vectors(solver.effects_, solver.equations_.effects(), which.size())),
        observations(
            solver.device_.vectors(solver.observations_, solver.model_.observations, which.size())),
        weighted(solver.device_.like(solver.weighted_, observations)) {}

  Range vectors;
  Vectors right;
  Vectors unknowns;
  Vectors residual;
  Vectors effects;
  Vectors observations;
  Vectors weighted;
};

Solver::Solver(const reml::Model& model, const reml::Resources& resources, Index batch,
               double tolerance)
    : model_(model),
      batch_(batch),
      tolerance_(tolerance),
      device_(resources.device, resources.team),
      equations_(device_, model, resources.matrices),
      gradients_(
          device_,
          [this](Vectors from, Vectors to) {
            equations_.multiply(from, device_.vectors(effects_, equations_.effects(), to.width),
                                to);
          },
          [this](Vectors from, Vectors to) { equations_.precondition(from, to); }) {}

std::optional<double> Solver::evaluate(const std::vector<reml::TermValues>& values) {
  values_ = values;
  return equations_.evaluate(values) ? std::optional(0.0) : std::nullopt;
}

Values Solver::shaped(Index vectors, bool with_effects) {
  Values values{
      MatrixXd(model_.observations, vectors), MatrixXd(model_.fixed.levels, vectors), {}, {}};
  for (int t = 0; with_effects && t < equations_.terms(); ++t) {
    const reml::Design& design = model_.terms[t].design;
    values.effects.emplace_back(design.levels, design.columns * vectors);
    values.markers.emplace_back(markers(t) / design.columns, design.columns * vectors);
  }
  return values;
}

void Solver::receive(Vectors from, Range vectors, MatrixXd& to, int columns) {
  device_.receive(from, to.data() + vectors.first * from.rows, columns);
}

void Solver::send(const MatrixXd& from, Range vectors, Vectors to, int columns) {
  if (from.size() == 0) {
    device_.clear(to);
  } else {
    device_.send(from.data() + vectors.first * to.rows, to, columns);
  }
}

void Solver::set_right(const Values& right, Batch& batch) {
  const Vectors fixed = batch.effects.part(equations_.fixed());
  send(right.fixed, batch.vectors, fixed);
  device_.copy(fixed, fixed, -1);
  for (int t = 0; t < equations_.terms(); ++t) {
    send(of_term(right.effects, t), batch.vectors, batch.effects.part(equations_.effects_of(t)),
         equations_.term(t).columns());
  }
  send(right.observations, batch.vectors, batch.observations);
  equations_.residuals().weigh(batch.observations, batch.weighted);
  equations_.sum(batch.weighted, batch.effects, {batch.effects});
  equations_.to_unknowns(batch.effects, batch.right);
  for (int t = 0; t < equations_.terms(); ++t) {
    if (of_term(right.markers, t).size() == 0) continue;
    const Vectors own = device_.vectors(markers_, markers(t), batch.vectors.size());
    send(right.markers[t], batch.vectors, own, equations_.term(t).columns());
    equations_.term(t).collect_markers(own, batch.right.part(equations_.unknowns_of(t)));
  }
}

/// Works out the effects and the residual afresh from the unknowns.
void Solver::find_residual(Batch& batch) {
  equations_.multiply(batch.unknowns, batch.effects, batch.residual);
  device_.run(batch.residual, AddScaled{batch.right, 1, {}, batch.residual, -1});
}

/// The fixed effects get a rough fit to what the others leave.
void Solver::guess(const Controls& controls, Batch& batch) {
  for (int t = 0; t < equations_.terms(); ++t) {
    if (controls.start.effects[t].size() == 0) continue;
    equations_.term(t).guess(controls.start.effects[t], of_term(controls.start.markers, t),
                             batch.unknowns.part(equations_.unknowns_of(t)));
  }
  find_residual(batch);
  const Range fixed = equations_.fixed();
  equations_.fit_fixed(batch.unknowns.part(fixed), batch.residual.part(fixed), controls.tolerance,
                       30);
}

/// Sets the unknowns, with their effects and residual, and returns the relative residual. A guess
/// that is no better than zero is given up. `squares` are the sizes of the right-hand sides.
double Solver::begin(const Controls& controls, const std::vector<double>& squares, Batch& batch) {
  const bool is_saved = !controls.saved.empty();
  if (is_saved || (!controls.start.effects.empty() && squares[0] > 0)) {
    device_.clear(batch.unknowns);
    if (is_saved) device_.send(controls.saved.data(), batch.unknowns);
    if (!is_saved) guess(controls, batch);
    find_residual(batch);
    const double relative = gradients_.relative_size(batch.residual, squares);
    if (is_saved || relative < 1) return relative;
  }
  device_.clear(batch.unknowns);
  device_.clear(batch.effects);
  device_.copy(batch.right, batch.residual);
  return gradients_.relative_size(batch.residual, squares);
}

// Rounding and rough products let the residual that the iterations keep drift from the true one.
// So they start again from the true one, until that is small enough or falls no further.
void Solver::converge(const Controls& controls, Batch& batch, Solution& solution) {
  const double finest = device_.accuracy;
  const std::vector<double> squares = gradients_.squared_sizes(batch.right);
  Index iterations = 0;
  const auto save = [&](bool is_last) {
    std::vector<double> cells(unknowns());
    device_.receive(batch.unknowns, cells.data());
    controls.save(cells, is_last);
  };
  const auto watch = [&](double relative) {
    device_.accuracy = std::max(finest, std::min(kRoughest, finest / relative));
    if (iterations == controls.most_iterations) return false;
    ++iterations;
    if (controls.watch && controls.watch(relative)) save(false);
    return true;
  };
  double relative = begin(controls, squares, batch);
  double before = HUGE_VAL;
  while (relative > controls.tolerance && relative < 0.9 * before &&
         iterations < controls.most_iterations) {
    gradients_.improve(batch.unknowns, batch.residual, squares, 0.8 * controls.tolerance, watch);
    device_.accuracy = finest;
    find_residual(batch);
    before = std::exchange(relative, gradients_.relative_size(batch.residual, squares));
  }
  if (controls.save) save(true);
  solution.iterations = std::max(solution.iterations, iterations);
  solution.residual = std::max(solution.residual, relative);
}

void Solver::read_solution(const Values& right, Batch& batch, Solution& solution) {
  send(right.observations, batch.vectors, batch.observations);
  equations_.fit(batch.effects, batch.observations, {batch.observations, -1});
  equations_.residuals().weigh(batch.observations, batch.weighted);
  receive(batch.weighted, batch.vectors, solution.observations);
  receive(batch.effects.part(equations_.fixed()), batch.vectors, solution.fixed);
  for (int t = 0; t < static_cast<int>(solution.effects.size()); ++t) {
    Term& term = equations_.term(t);
    receive(batch.effects.part(equations_.effects_of(t)), batch.vectors, solution.effects[t],
            term.columns());
    if (term.markers() == 0) continue;
    const Vectors own = device_.vectors(markers_, term.markers(), batch.vectors.size());
    term.spread_markers(batch.unknowns.part(equations_.unknowns_of(t)), own);
    receive(own, batch.vectors, solution.markers[t], term.columns());
  }
}

Solution Solver::iterate(const Values& right, Index vectors, const Controls& controls) {
  Solution solution{shaped(vectors, controls.with_effects), 0, 0, {}};
  device_.seconds = {};
  in_batches(vectors, batch_, [&](Range own) {
    Batch batch(*this, own);
    device_.accuracy = std::max(kFinest, kMargin * controls.tolerance);
    set_right(right, batch);
    converge(controls, batch, solution);
    read_solution(right, batch, solution);
  });
  solution.seconds = device_.seconds;
  return solution;
}

Values Solver::simulate(Range samples, bool with_effects) {
  Values values = shaped(samples.size(), with_effects);
  values.fixed.setZero();
  device_.accuracy = 1e-6;
  in_batches(samples.size(), batch_, [&](Range own) {
    const Batch batch(*this, own);
    const auto first = static_cast<int>(samples.first + batch.vectors.first);
    device_.run(batch.unknowns, DrawSigns{1, first, batch.unknowns});
    device_.clear(batch.effects.part(equations_.fixed()));
    for (int t = 0; t < equations_.terms(); ++t) {
      Term& term = equations_.term(t);
      const Vectors effects = batch.effects.part(equations_.effects_of(t));
      const Vectors markers = device_.vectors(markers_, term.markers(), batch.vectors.size());
      term.simulate(batch.unknowns.part(equations_.unknowns_of(t)), effects, markers);
      if (with_effects) receive(effects, batch.vectors, values.effects[t], term.columns());
      if (with_effects) receive(markers, batch.vectors, values.markers[t], term.columns());
    }
    device_.run(batch.weighted, DrawSigns{2, first, batch.weighted});
    equations_.residuals().correlate(batch.weighted, batch.observations);
    equations_.fit(batch.effects, batch.observations, {batch.observations});
    receive(batch.observations, batch.vectors, values.observations);
  });
  return values;
}

MatrixXd Solver::polygenic_parts(MatrixXd effects, const MatrixXd& markers) {
  device_.accuracy = kRelating;
  const Vectors by_level = device_.vectors(effects_, effects.rows(), effects.cols());
  const Vectors by_marker = device_.vectors(markers_, markers.rows(), markers.cols());
  device_.send(effects.data(), by_level);
  device_.send(markers.data(), by_marker);
  equations_.genomic()->to_polygenic(by_marker, by_level);
  device_.receive(by_level, effects.data());
  return effects;
}

MatrixXd Solver::relate(int term, const MatrixXd& by_level) {
  if (term == model_.residual()) return by_level;
  Term& own = equations_.term(term);
  MatrixXd related(by_level.rows(), by_level.cols());
  device_.accuracy = kRelating;
  in_batches(by_level.cols(), batch_ * own.columns(), [&](Range vectors) {
    const Vectors from = device_.vectors(effects_, by_level.rows(), vectors.size());
    const Vectors to = device_.like(unknowns_, from);
    send(by_level, vectors, from);
    own.relate(from, to);
    receive(to, vectors, related);
  });
  return related;
}

MatrixXd Solver::relate_slope(int term, const std::vector<double>& direction,
                              const MatrixXd& by_level) {
  const reml::RandomEffects& own = model_.terms[term];
  reml::RootRelation root(own.root, own.design.levels);
  root.set(values_.empty() ? std::vector<double>{} : values_[term].root);
  return root.relate_slope(direction, by_level);
}

}  // namespace cubreed::iterative
