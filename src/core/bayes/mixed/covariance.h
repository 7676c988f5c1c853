#pragma once

#include <cmath>
#include <vector>

#include "core/base/random.h"
#include "core/base/steps.h"
#include "core/base/triangle.h"
#include "core/bayes/planted_faults.h"

// The prior of a covariance matrix V of K columns, and its draw.
//
// V is inverse Wishart with df + K - 1 degrees of freedom, so that each variance is scaled inverse
// chi-square with df. The diagonal of its scale may itself have a gamma prior. At a shape of 1/2
// each standard deviation is then half t, and at a df of 2 each correlation is uniform (Huang and
// Wand 2013).
//
// V is drawn a row at a time, by slice sampling (Neal 2003). That needs only the density, so it
// also serves where a variance is fixed at 1, or the likelihood is not a Wishart's.
namespace cubreed {

/// Calls `job(size)`. One thread of a GPU is slow unless it knows the size of its matrices.
template <class Job>
CUBREED_SHARED void with_matrix_size(int size, const Job& job) {
#ifdef __CUDA_ARCH__
  with_known_size<1, 4>(size, job);
#else
  job(size);
#endif
}

/// The inverse of a covariance matrix. `log_det` is NaN unless it is positive definite.
struct Inverted {
  double precision[kMostCells];
  double log_det;

  template <class Size>
  CUBREED_SHARED void take(const double* covariance, Size size) {
    copy_triangle(covariance, size, precision);
    log_det = invert(precision, size);
  }

  /// The log density of `count` normal vectors whose products sum to `squares`.
  template <class Size>
  CUBREED_SHARED double log_density(const double* squares, double count, Size size) const {
    return -(count * log_det + trace_of_product(precision, squares, size)) / 2;
  }
};

struct CovariancePrior {
  int size = 0;
  double df = HUGE_VAL;
  double shape = HUGE_VAL;  // With an infinite df, it is that of the variances' own gamma prior.
  unsigned units = 0;       // A bit for each variance that is fixed at 1.
  const double* mean = nullptr;
  const double* scale = nullptr;

  CUBREED_SHARED bool is_fixed() const { return df == HUGE_VAL && shape == HUGE_VAL; }
  CUBREED_SHARED bool is_unit(int k) const { return (units >> k & 1U) != 0; }

  /// Up to a constant, with any gamma prior integrated out. `columns` is the `size`.
  template <class Size>
  CUBREED_SHARED double log_density(const double* covariance, const Inverted& inverted,
                                    Size columns) const {
    double total = df == HUGE_VAL ? 0 : -(df + 2 * columns) * inverted.log_det / 2;
    if (shape == HUGE_VAL) return total - trace_of_product(scale, inverted.precision, columns) / 2;
    double product = 1;
    CUBREED_UNROLL
    for (int k = 0; k < columns; ++k) {
      const int cell = cell_of(k, k);
      product *=
          df == HUGE_VAL ? covariance[cell] : shape + scale[cell] * inverted.precision[cell] / 2;
      if (df == HUGE_VAL) total -= shape * covariance[cell] / mean[cell];
    }
    return total + (df == HUGE_VAL ? shape - 1 : -(shape + (df + columns - 1) / 2)) * log(product);
  }

  /// Each variance starts within a factor of two of its mean, so that R-hat can tell chains apart.
  CUBREED_SHARED void start(double* covariance, RandomStream random) const {
    double factor[kMostColumns];
    for (int i = 0, cell = 0; i < size; ++i) {
      const double drawn = pow(2.0, random.uniform() - 0.5);
      factor[i] = is_fixed() || is_unit(i) ? 1 : drawn;
      for (int j = 0; j <= i; ++j, ++cell) covariance[cell] = mean[cell] * factor[i] * factor[j];
    }
  }
};

/// The same on the host, from engine_covariance_prior() in R/bayes_mixed_priors.R.
struct CovarianceSpec {
  CovariancePrior settings;
  std::vector<double> mean;
  std::vector<double> scale;

  template <class Input>
  static CovarianceSpec read(const Input& from) {
    const int size = from["size"].integer(1, kMostColumns);
    CovarianceSpec spec{{size, from["df"].number(), from["shape"].number()},
                        from["mean"].sized(triangle_cells(size)).finite(),
                        from["scale"].sized(triangle_cells(size)).finite()};
    for (const int k : from["units"].indices(size)) spec.settings.units |= 1U << k;
    std::vector<double> root = spec.mean;
    from.require(factorise(root.data(), size) && spec.settings.df > 0 && spec.settings.shape > 0,
                 "is not the prior of a covariance matrix");
    return spec;
  }

  template <class Memory>
  CovariancePrior upload(Memory& memory) const {
    CovariancePrior prior = settings;
    prior.mean = memory.constant(mean);
    prior.scale = memory.constant(scale);
    return prior;
  }
};

/// One update of x, whose log density is now `height`. The interval starts at this `width`, which
/// must not depend on x, and only shrinks. A density that is NaN counts as zero.
template <class Density>
CUBREED_SHARED void slice_sample(double& x, double& height, double width, RandomStream& random,
                                 const Density& density) {
  const double from = x;
  const double level = height + log(random.uniform());
  double low = from - width * random.uniform();
  double high = low + width;
  for (int attempt = 0; attempt < 60; ++attempt) {
    x = low + (high - low) * random.uniform();
    const double found = density();
    if (found > level) {
      height = found;
      return;
    }
    (x < from ? low : high) = x;
  }
  x = from;
}

/// Row k of V, given the rest. With LL' the others' covariances, its covariances with them are L b
/// and its variance is b'b + s^2. The coordinates b and s are nearly independent.
template <class Size>
class CovarianceRow {
 public:
  CUBREED_SHARED CovarianceRow(const CovariancePrior& prior, Size size, double* covariance, int k)
      : prior_(prior), size_(size), covariance_(covariance), k_(k) {
    for (int i = 0, cell = 0; i < size; ++i) {
      for (int j = 0; j <= i; ++j) root_[cell++] = covariance[cell_of(column(i), column(j))];
    }
    factorise(root_, size);
  }

  /// `evidence(covariance, inverted)` is the log likelihood of V. `count` sets the slice's width.
  /// It is the number of effects behind V, or of records if the effects are `held` at their
  /// standard scores.
  template <class Evidence>
  CUBREED_SHARED void draw(double count, bool held, RandomStream random, const Evidence& evidence) {
    constexpr double kStandardErrors = 10;
    const double width = kStandardErrors / sqrt(count + 4);
    const bool is_unit = prior_.is_unit(k_);
    const int last = size_ - 1;
    double tried[kMostCells];
    copy_triangle(covariance_, size_, tried);
    // These are b and then s. The width can follow s only on the scale of its logarithm.
    double place[kMostColumns];
    for (int j = 0; j < size_; ++j) place[j] = root_[cell_of(last, j)];
    const double unit = held || is_unit ? 1 : place[last];
    if (!held) place[last] = log(place[last]);
    const auto density = [&] {
      const double spread = held ? place[last] : exp(place[last]);
      if (!(spread > 0)) return -HUGE_VAL;
      write(place, spread, tried);
      Inverted inverted;
      inverted.take(tried, size_);
      const bool has_jacobian = !is_unit && !is_planted(Fault::kRowJacobian);
      return prior_.log_density(tried, inverted, size_) + evidence(tried, inverted) +
             (has_jacobian ? (held ? log(spread) : 2 * place[last]) : 0);
    };
    double height = density();
    for (int j = 0; j < last + (is_unit ? 0 : 1); ++j) {
      slice_sample(place[j], height, j < last ? width * unit : width, random, density);
    }
    if (held && !is_unit && last > 0) scale_row(place, height, width, random, density);
    write(place, held ? place[last] : exp(place[last]), covariance_);
  }

 private:
  /// Scales b and s together, which keeps the correlations. Where those are near a limit, no one
  /// coordinate can change the variance by much.
  template <class Density>
  CUBREED_SHARED void scale_row(double* place, double height, double width, RandomStream& random,
                                const Density& density) const {
    double before[kMostColumns];
    for (int j = 0; j < size_; ++j) before[j] = place[j];
    double log_scale = 0;
    const auto rescale = [&] {
      const double scale = exp(log_scale);
      for (int j = 0; j < size_; ++j) place[j] = scale * before[j];
    };
    slice_sample(log_scale, height, width, random, [&] {
      rescale();
      return density() + (is_planted(Fault::kScaleJacobian) ? 0 : size_ * log_scale);
    });
    rescale();
  }

  /// Of V, at each place in an order that has k last.
  CUBREED_SHARED int column(int place) const {
    return place == size_ - 1 ? k_ : place < k_ ? place : place + 1;
  }

  CUBREED_SHARED void write(const double* slope, double spread, double* covariance) const {
    double variance = square(spread);
    CUBREED_UNROLL
    for (int i = 0; i < size_ - 1; ++i) {
      covariance[cell_of(k_, column(i))] = lower_product(root_, i, slope);
      variance += square(slope[i]);
    }
    covariance[cell_of(k_, k_)] = prior_.is_unit(k_) ? 1 : variance;
  }

  CovariancePrior prior_;
  Size size_;
  double* covariance_;
  int k_;
  double root_[kMostCells];
};

}  // namespace cubreed
