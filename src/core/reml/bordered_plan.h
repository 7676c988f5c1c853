#pragma once

#include <algorithm>
#include <vector>

#include "core/reml/bordered_solver.h"

// The time and memory that the dense solvers share.
namespace cubreed::reml {

/// The most rows of a matrix that is factorised, whose cells LAPACK counts in 32 bits.
constexpr Index kMostDenseRows = 46000;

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
  /// A Buffer that the levels' errors have used may have to be replaced for a batch of markers.
  static constexpr double kBatchBuffers = 2;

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
