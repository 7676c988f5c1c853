#include "core/iterative/conjugate_gradients.h"

#include <algorithm>
#include <cmath>

#include "core/base/errors.h"

namespace cubreed::iterative {
namespace {

double largest_ratio(const std::vector<double>& squares, const std::vector<double>& of) {
  double largest = 0;
  for (std::size_t k = 0; k < squares.size(); ++k) {
    if (!std::isfinite(squares[k]))
      throw NumericalError("The iterative solver met a number that is not finite.");
    if (of[k] > 0) largest = std::max(largest, squares[k] / of[k]);
  }
  return std::sqrt(largest);
}

}  // namespace

std::vector<double> ConjugateGradients::squared_sizes(Vectors right) {
  const Vectors product = device_.like(product_, right);
  precondition_(right, product);
  return device_.dots(right, product);
}

double ConjugateGradients::relative_size(Vectors residual, const std::vector<double>& squares) {
  return largest_ratio(squared_sizes(residual), squares);
}

double ConjugateGradients::improve(Vectors solution, Vectors residual, std::vector<double> squares,
                                   double tolerance, const Watcher& watch) {
  const Vectors direction = device_.like(direction_, residual);
  const Vectors product = device_.like(product_, residual);
  StepRunner& runner = device_.runner();
  std::vector<double> now = squared_sizes(residual);
  if (squares.empty()) squares = now;
  device_.copy(product, direction);
  std::vector<double> numbers(now.size());
  for (;;) {
    const double relative = largest_ratio(now, squares);
    if (relative <= tolerance || !watch(relative)) return relative;
    multiply_(direction, product);
    const std::vector<double> curvature = device_.dots(direction, product);
    // A vector that is far ahead of the others stops, before rounding can lead it astray.
    const auto goes_on = [&](std::size_t k) {
      return now[k] > 1e-4 * square(tolerance) * squares[k] && curvature[k] > 0;
    };
    for (std::size_t k = 0; k < now.size(); ++k)
      numbers[k] = goes_on(k) ? now[k] / curvature[k] : 0;
    const double* lengths = numbers_.assign(runner, numbers);
    device_.run(solution, Move{lengths, direction, product, solution, residual});
    const std::vector<double> next = squared_sizes(residual);
    for (std::size_t k = 0; k < now.size(); ++k) numbers[k] = goes_on(k) ? next[k] / now[k] : 0;
    device_.run(direction, Turn{numbers_.assign(runner, numbers), product, direction});
    now = next;
    runner.wait();
  }
}

}  // namespace cubreed::iterative
