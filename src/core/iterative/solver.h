#pragma once

#include <functional>
#include <vector>

#include "core/iterative/equations.h"

// Solves a mixed model (core/reml/model.h) by conjugate gradients, in memory that is linear in its
// size. docs/single-step.md has the method.
namespace cubreed::iterative {

/// Right-hand sides, solutions or simulated data, on the host. Each vector is one column of
/// `observations` and `fixed`. In `effects` and `markers`, which have a matrix for each term but
/// the residual, it is a run of as many columns as the term has. An empty matrix stands for zeros.
struct Values {
  MatrixXd observations;
  MatrixXd fixed;
  std::vector<MatrixXd> effects;
  std::vector<MatrixXd> markers;
};

struct Controls {
  double tolerance = 0;  // Of the relative residual.
  Index most_iterations = 5000;
  bool with_effects = false;
  /// Is told each iteration's relative residual, and returns whether to call `save`.
  std::function<bool(double)> watch;
  // These are for a single right-hand side.
  /// Is given the unknowns, and whether they are the last. It is always called with those.
  std::function<void(const std::vector<double>&, bool)> save;
  std::vector<double> saved;  // Unknowns to go on from.
  Values start;               // Or else the effects and markers to begin with.
};

struct Solution : Values {
  Index iterations = 0;  // The most that any batch of right-hand sides took.
  double residual = 0;   // The largest relative one, as worked out afresh from the solution.
  Seconds seconds;
};

class Solver final : public reml::Solver {
 public:
  /// It works on at most `batch` vectors at once. The `tolerance` is for the methods that take
  /// none.
  Solver(const reml::Model& model, const reml::Resources& resources, Index batch, double tolerance);

  Index batch() const { return batch_; }
  Index unknowns() const { return equations_.unknowns(); }
  Index markers(int term) { return equations_.term(term).markers(); }

  /// As solve(), for so many `vectors`. Any `effects` or `markers` on the right are multiplied by
  /// the covariances of their prediction errors, and added to the solution.
  Solution iterate(const Values& right, Index vectors, const Controls& controls);
  /// Draws records with no fixed effects. A sample's random numbers depend only on its number.
  Values simulate(Range samples, bool with_effects);
  /// The polygenic parts of a single-step term's levels (genomic_relation.h), for each column of
  /// its `effects` and its `markers`.
  MatrixXd polygenic_parts(MatrixXd effects, const MatrixXd& markers);

  /// There is no determinant, so it returns zero for that.
  std::optional<double> evaluate(const std::vector<reml::TermValues>& values) override;
  MatrixXd relate(int term, const MatrixXd& by_level) override;
  MatrixXd relate_slope(int term, const std::vector<double>& direction,
                        const MatrixXd& by_level) override;

  // These are in exact_errors.cpp. All but the first take a solve for each result. They throw
  // NumericalError if a solve does not converge.
  reml::Sides solve(const reml::Sides& right) override;
  std::vector<double> fixed_variances() override;
  MatrixXd level_errors(int term, const reml::Advance& advance) override;
  MatrixXd forms(int term, const Table& vectors, const reml::Advance& advance) override;
  /// They can only be estimated, from simulate(), so this throws.
  std::vector<MatrixXd> traces() override;

 private:
  struct Batch;

  Values shaped(Index vectors, bool with_effects);
  void send(const MatrixXd& from, Range vectors, Vectors to, int columns = 1);
  void receive(Vectors from, Range vectors, MatrixXd& to, int columns = 1);
  void set_right(const Values& right, Batch& batch);
  void find_residual(Batch& batch);
  void guess(const Controls& controls, Batch& batch);
  double begin(const Controls& controls, const std::vector<double>& squares, Batch& batch);
  void converge(const Controls& controls, Batch& batch, Solution& solution);
  void read_solution(const Values& right, Batch& batch, Solution& solution);
  Solution converged(const Values& right, Index vectors, bool with_effects);

  const reml::Model& model_;
  Index batch_;
  double tolerance_;
  Device device_;
  Equations equations_;
  ConjugateGradients gradients_;
  std::vector<reml::TermValues> values_;
  Room right_;
  Room unknowns_;
  Room residual_;
  Room effects_;
  Room observations_;
  Room weighted_;
  Room markers_;
};

}  // namespace cubreed::iterative
