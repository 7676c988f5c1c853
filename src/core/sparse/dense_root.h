#pragma once

#include <optional>
#include <vector>

#include "core/linalg/algebra.h"

namespace cubreed::sparse {

/// Says that some unknowns are not free: x[dependent] = map x[basis]. Both count within the root.
struct Dependence {
  Range basis;
  Range dependent;
  Matrix map;  // On the host. It must outlive the root.
};

/// The last supernode of a sparse factor, a dense matrix A that may be factorised on a device.
/// With dependent unknowns, which must be the last, x = E z for the free ones z. What is factorised
/// is then E'A E = U'U, and "the inverse" is E (U'U)^-1 E'. Every argument is on the host.
class DenseRoot {
 public:
  /// A smaller root is not worth sending to a device.
  static constexpr Index kLeastForDevice = 500;
  /// The most columns that go to or from a device at once.
  static constexpr Index kBatch = 512;

  /// `cells` is where the upper triangle of A will be. It may be overwritten.
  DenseRoot(Matrix cells, std::vector<Dependence> dependences, Algebra& algebra);

  Algebra& algebra() const { return algebra_; }
  /// Returns the log determinant, or nothing if the matrix is not positive definite.
  std::optional<double> factorise();
  /// Replaces B by U^-T E'B, with zeros in the dependent rows.
  void forward(Matrix b);
  /// Replaces that by E U^-1 times it.
  void backward(Matrix b);
  /// Writes the upper triangle of the inverse.
  void invert(Matrix to);

 private:
  bool is_remote() const { return factor_.data != cells_.data; }
  Matrix triangle() const { return factor_.corner(free_, free_); }
  void remove_dependents();
  void download(Matrix from, Matrix to);
  template <class Work>
  void in_place(Matrix b, const Work& work);

  Algebra& algebra_;
  Matrix cells_;
  Index free_;
  // These are in the algebra's memory. The last two are needed only if that is not the host's.
  std::vector<Dependence> dependences_;
  Matrix factor_;
  Matrix inverse_;
  Matrix batch_;
};

}  // namespace cubreed::sparse
