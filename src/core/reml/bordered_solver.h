#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/reml/device_model.h"

// What the dense solvers share. Each inverts V0, the covariance of most of the terms. The fixed
// effects, and any terms of independent levels that V0 leaves out, are a border around it:
//   T = [Z X],   L L' = S (x) I,   B = [Z L, X],   R'R = B'V0^-1 B + diag(I, 0),
//   H = V0^-1 B R^-1,   P = V0^-1 - H H'.
// These are Henderson's equations, with V0 in the place of the residual's covariance.
namespace cubreed::reml {

/// V0^-1. Its methods take only the terms that V0 holds, and matrices on the device.
class InnerInverse {
 public:
  virtual ~InnerInverse() = default;

  /// Returns log det V0, or nothing if V0 is not positive definite.
  virtual std::optional<double> factorise(const std::vector<TermValues>& values) = 0;
  /// Multiplies by V0^-1 in place.
  virtual void solve(Matrix by_observation) = 0;
  /// tr(V0^-1 Z_a K Z_b').
  virtual MatrixXd trace(int term) = 0;
  /// A column for each vector k over a dense term's levels: the matrix of k'Z_a' V0^-1 Z_b k.
  virtual MatrixXd forms(int term, Matrix vectors) = 0;
  /// The cells of scratch space that forms() takes for each vector.
  virtual Index form_height(int term) const = 0;
  /// The same forms for the columns of K, whether it is dense or not.
  virtual MatrixXd level_forms(int term, const Advance& advance) = 0;

 protected:
  /// level_forms() by way of forms(), for some levels of a dense term.
  MatrixXd relation_forms(DeviceModel& on, int term, const std::vector<int>& levels,
                          const Advance& advance);
  /// The same for all its levels.
  MatrixXd relation_forms(DeviceModel& on, int term, const Advance& advance);
};

Index count_effects(const Model& model, const std::vector<int>& terms);

/// `inner` works on `on`, and holds all the terms but those in `border`.
std::unique_ptr<Solver> bordered_solver(std::unique_ptr<DeviceModel> on,
                                        std::unique_ptr<InnerInverse> inner,
                                        const std::vector<int>& border);

}  // namespace cubreed::reml
