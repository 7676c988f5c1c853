#include "core/reml/reml.h"

#include <cmath>

#include "core/base/errors.h"
#include "core/linalg/eigen.h"

namespace cubreed {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;
using Flags = Eigen::Array<bool, Eigen::Dynamic, 1>;

constexpr int kMostIterations = 200;
constexpr double kLeastGain = 1e-9;  // Of log-likelihood: a change of under 1e-4 standard errors.
constexpr double kRidge = 1e-10;     // Keeps changes finite where variances cannot be told apart.

/// The size of each term's matrix: the mean of its diagonal.
VectorXd term_sizes(const MixedModel& model) {
  VectorXd size = VectorXd::Ones(model.variances());
  double total = 0;
  for (const int row : model.individual) total += model.relationship(row, row);
  size[CovarianceTerms::kGenetic] = total / static_cast<double>(model.individual.size());
  return size;
}

/// The quadratic that stands in for the log-likelihood near one point.
struct Quadratic {
  VectorXd gradient;
  MatrixXd information;
  Flags confounded;  // With the fixed effects, so that its variance changes nothing.

  Quadratic(const Derivatives& derivatives, const VectorXd& size, double degrees_of_freedom)
      : gradient(VectorXd::Map(derivatives.gradient.data(), size.size())),
        information(MatrixXd::Map(derivatives.information.data(), size.size(), size.size())) {
    const Eigen::ArrayXd trace = VectorXd::Map(derivatives.trace.data(), size.size());
    confounded = trace / size.array() < 1e-9 * trace[CovarianceTerms::kResidual];
    // The expected information is at least half of this.
    information.diagonal().array() += kRidge * trace.square() / degrees_of_freedom;
  }

  /// The inverse of the information among the variances that are not `held`, and zero elsewhere.
  MatrixXd inverse(const Flags& held) const {
    const VectorXd scale = held.select(0, information.diagonal().array().rsqrt());
    MatrixXd scaled = scale.asDiagonal() * information * scale.asDiagonal();
    scaled.diagonal().setOnes();
    return scale.asDiagonal() * scaled.ldlt().solve(MatrixXd(scale.asDiagonal()));
  }

  /// The change to its highest point with no variance below zero, by an active-set method.
  VectorXd best_change(const VectorXd& from) const {
    VectorXd change = confounded.select(-from, 0);
    Flags held = confounded || from.array() == 0;
    for (Index round = 0; round < 4 * from.size(); ++round) {
      const VectorXd move = inverse(held) * (gradient - information * change);
      const VectorXd room =
          (move.array() < 0).select((from + change).array() / -move.array(), HUGE_VAL);
      Index term = 0;
      const double fraction = room.minCoeff(&term);
      change += std::min(fraction, 1.0) * move;
      if (fraction < 1) {
        change[term] = -from[term];
        held[term] = true;
        continue;
      }
      const VectorXd pull = (held && !confounded).select(gradient - information * change, 0);
      if (pull.maxCoeff(&term) <= 0) break;
      held[term] = false;
    }
    return change;
  }
};

/// Where the change, or a fraction of it, gains enough, moves there and returns true.
bool advance(MixedSolver& solver, const VectorXd& change, double slope, VectorXd& at,
             double& height) {
  const double noise = 1e-12 * static_cast<double>(solver.degrees_of_freedom());
  for (int halvings = 0; halvings < 30; ++halvings) {
    const double fraction = std::ldexp(1.0, -halvings);
    const VectorXd next = (at + fraction * change).cwiseMax(0);
    const std::optional<double> found = solver.evaluate(to_vector(next));
    if (!found || !(*found >= height + 0.2 * fraction * slope - noise)) continue;
    at = next;
    height = *found;
    return true;
  }
  return false;
}

void describe_optimum(const Quadratic& near, const VectorXd& at, RemlEstimates& result) {
  const Eigen::ArrayXd inflation =
      near.inverse(near.confounded).diagonal().array() * near.information.diagonal().array();
  const Flags identified = !near.confounded && inflation < 1e-3 / kRidge;
  result.variances = to_vector(at);
  result.covariance = to_vector(near.inverse(near.confounded || at.array() == 0));
  result.identified.assign(identified.data(), identified.data() + at.size());
}

}  // namespace

RemlEstimates estimate_variances(MixedSolver& solver, const std::function<void(int)>& progress) {
  const VectorXd size = term_sizes(solver.model());
  VectorXd at = (size * static_cast<double>(size.size())).cwiseInverse();
  std::optional<double> height = solver.evaluate(to_vector(at));
  if (!height) {
    at[CovarianceTerms::kGenetic] = 0;
    height = solver.evaluate(to_vector(at));
  }
  if (!height) throw NumericalError("The covariance matrix of the records is singular.");
  RemlEstimates result;
  for (;;) {
    const Quadratic near(solver.derivatives(), size,
                         static_cast<double>(solver.degrees_of_freedom()));
    progress(++result.iterations);
    VectorXd change = near.best_change(at);
    const double slope = near.gradient.dot(change);
    const bool reaches_zero = (at.array() > 0 && (at + change).array() == 0).any();
    const bool is_flat = slope < 2 * kLeastGain && !reaches_zero;
    if (is_flat || result.iterations == kMostIterations ||
        !advance(solver, change, slope, at, *height)) {
      // With records that are copies of each other, the likelihood rises for ever as this falls.
      const double residual = at[CovarianceTerms::kResidual];
      result.converged = slope < 1e-4 && (residual == 0 || residual > 1e-8);
      describe_optimum(near, at, result);
      return result;
    }
  }
}

}  // namespace cubreed
