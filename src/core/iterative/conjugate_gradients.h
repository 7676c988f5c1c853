#pragma once

#include <functional>
#include <vector>

#include "core/iterative/device.h"

namespace cubreed::iterative {

/// Preconditioned conjugate gradients for C x = b, with C positive definite. All the right-hand
/// sides share each product with C, and each takes its own steps.
///
/// The size of a residual r is the square root of r'M^-1 r, for the preconditioner M. Its ratio to
/// the size of b is the *relative residual*.
class ConjugateGradients {
 public:
  /// Writes a matrix times the first argument to the second.
  using Product = std::function<void(Vectors, Vectors)>;
  /// Is told the largest relative residual before each iteration, and returns whether to go on.
  using Watcher = std::function<bool(double)>;

  ConjugateGradients(Device& device, Product multiply, Product precondition)
      : device_(device), multiply_(std::move(multiply)), precondition_(std::move(precondition)) {}

  std::vector<double> squared_sizes(Vectors right);
  /// The largest, where those of b have these `squares`.
  double relative_size(Vectors residual, const std::vector<double>& squares);
  /// Improves the `solution`, whose `residual` is given and is kept up to date, until that is
  /// within the `tolerance`. The `squares` are those of b; with none, b is the given residual.
  /// Returns the largest relative residual.
  double improve(Vectors solution, Vectors residual, std::vector<double> squares, double tolerance,
                 const Watcher& watch);

 private:
  Device& device_;
  Product multiply_;
  Product precondition_;
  Room direction_;
  Room product_;
  Room numbers_;
};

}  // namespace cubreed::iterative
