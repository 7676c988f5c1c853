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

/// The most rows of a matrix that is factorised, whose cells LAPACK counts in 32 bits.
constexpr Index kMostDenseRows = 46000;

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

/// `inner` works on `on`, and holds all the terms but those in `border`.
std::unique_ptr<Solver> bordered_solver(std::unique_ptr<DeviceModel> on,
                                        std::unique_ptr<InnerInverse> inner,
                                        const std::vector<int>& border);

/// Prices the border, and leaves V0 to the plans that derive from it.
class BorderedPlan : public SolverPlan {
 public:
  BorderedPlan(const Model& model, Effort effort, std::vector<int> border);

  /// With a singular K, P is a difference of numbers as large as one over the residual's variance.
  double least_residual() const override { return 1e-9; }
  double form_products(int term) const override;
  Work work() const override;
  MemoryNeeds memory(const Device& device) const override;
  /// The columns of T.
  double border_width() const { return width_; }

 protected:
  /// A step on one cell takes about as long as this many multiplications in a matrix product.
  static constexpr double kStepProducts = 50;
  /// Reading a matrix from memory takes about as long as multiplying it by this many vectors.
  static constexpr double kReadVectors = 12;

  /// The work of V0 in a whole fit, given the vectors that it solves for in each round.
  virtual Work inner_work(double vectors) const = 0;
  virtual MemoryNeeds inner_memory(const DeviceProfile& profile) const = 0;
  virtual double inner_form_products(int term) const = 0;
  /// The cells of a buffer for some vectors of this height, of which it holds one batch.
  static double batch_cells(double height, double vectors);
  double evaluations() const { return std::max(effort_.rounds, 1.0); }

  const Model& model_;
  Effort effort_;
  std::vector<int> border_;

 private:
  /// The cells of all the dense relations.
  double relation_cells() const;

  double width_;
};

}  // namespace cubreed::reml
