#include "core/linalg/principal_components.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/base/errors.h"
#include "core/base/random.h"

namespace cubreed {
namespace {

constexpr double kTolerance = 1e-8;

struct SymmetricMatrix {
  Matrix host;
  Matrix adopted;  // In the back end's memory.
};

/// Holds an orthonormal basis V of a Krylov space of C A C, the images C A V, and the projected
/// matrix V'A V, here called the overlap. The overlap's eigenpairs give the Ritz pairs, which
/// approach the leading eigenpairs of C A C as the space grows.
class KrylovSpace {
 public:
  KrylovSpace(const SymmetricMatrix& symmetric, Index count, Index block, Algebra& algebra)
      : algebra_(algebra),
        matrix_(symmetric.adopted),
        size_(matrix_.rows),
        count_(count),
        block_(block),
        capacity_(std::min(std::max<Index>(6 * count, 160), size_ / 2)),
        all_(algebra.allocate(size_, 1 + capacity_ + block_)),
        images_(algebra.allocate(size_, capacity_)),
        scratch_(algebra.allocate(size_, capacity_)),
        overlap_(algebra.allocate(capacity_, capacity_)),
        small_(algebra.allocate(1 + capacity_, capacity_)) {
    const double unit = 1 / std::sqrt(static_cast<double>(size_));
    algebra_.fill(ones(),
                  [=](Index, Range rows, double* out) { std::fill_n(out, rows.size(), unit); });
    algebra_.multiply_symmetric(matrix_, ones(), scratch(1));
    algebra_.multiply(transposed(ones()), {scratch(1)}, {}, small_.corner(1, 1));
    for (Index i = 0; i < size_; ++i) {
      total_ += symmetric.host(i, i);
      scale_ = std::max(scale_, std::abs(symmetric.host(i, i)));
    }
    total_ -= algebra_.download(small_.corner(1, 1))[0];
    fill_with_noise(next(), 1);
  }

  bool is_full() const { return used_ + block_ > capacity_; }

  /// Adds the next block of vectors to the basis. Their images, made orthogonal to the basis,
  /// become the block after that.
  void grow() {
    const Range added{used_, used_ + block_};
    const Matrix images = images_.column_block(added);
    orthonormalise_next();
    algebra_.multiply_symmetric(matrix_, next(), images);
    project_out(ones(), images);
    used_ += block_;
    const Matrix overlap = overlap_.block({0, used_}, added);
    algebra_.multiply(transposed(basis(used_)), {images}, {}, overlap);
    // Noise of the size of rounding error supplies new directions even if A has a low rank.
    fill_with_noise(next(), 1e-15 * scale_);
    add(images, next());
    algebra_.multiply({basis(used_)}, {overlap}, {-1, 1}, next());
  }

  /// Replaces the basis by its leading Ritz vectors, in increasing order of eigenvalue.
  void restart() {
    const Index kept = std::min(used_, std::max(capacity_ / 4, 2 * count_));
    values_ = algebra_.largest_eigenvalues(overlap_.corner(used_, used_), kept);
    const Matrix rotation = overlap_.corner(used_, kept);
    for (const Matrix& vectors : {basis(used_), images_.corner(size_, used_)}) {
      algebra_.multiply({vectors}, {rotation}, {}, scratch(kept));
      copy(scratch(kept), vectors.corner(size_, kept));
    }
    const Matrix coming = next();
    used_ = kept;
    copy(coming, next());
    algebra_.fill(overlap_.corner(kept, kept), [&](Index k, Range rows, double* out) {
      for (Index i = rows.first; i < rows.last; ++i) *out++ = i == k ? values_[k] : 0;
    });
  }

  // The next two methods are valid only just after restart().
  bool has_converged() {
    const Matrix residuals = scratch(count_);
    copy(images_.column_block(leading()), residuals);
    algebra_.multiply({basis(used_).column_block(leading())},
                      {overlap_.block(leading(), leading())}, {-1, 1}, residuals);
    algebra_.run(SquareColumns{residuals, small_.data});
    const std::vector<double> squares = algebra_.download(small_.corner(count_, 1));
    const double worst = std::sqrt(*std::max_element(squares.begin(), squares.end()));
    const double rounding = 1e-14 * scale_ * static_cast<double>(size_);
    return worst <= std::max(kTolerance * values_.back(), rounding);
  }

  Components components() {
    return {{values_.end() - count_, values_.end()},
            algebra_.download(basis(used_).column_block(leading())),
            total_};
  }

 private:
  // The first column of all_ is constant, so any vector that is orthogonal to it is centred.
  Matrix ones() const { return all_.column_block({0, 1}); }
  Matrix basis(Index columns) const { return all_.column_block({1, 1 + columns}); }
  Matrix next() const { return all_.column_block({1 + used_, 1 + used_ + block_}); }
  Matrix scratch(Index columns) const { return scratch_.corner(size_, columns); }
  Range leading() const { return {used_ - count_, used_}; }

  void copy(Matrix from, Matrix to) { algebra_.run(AddCells{from, to, false}); }
  void add(Matrix from, Matrix to) { algebra_.run(AddCells{from, to, true}); }

  void fill_with_noise(Matrix to, double size) {
    algebra_.fill(to, [&, draw = draws_++](Index column, Range rows, double* out) {
      for (Index i = rows.first; i < rows.last; ++i) {
        RandomStream random({}, static_cast<int>(column), draw, Purpose::kUniform, i);
        *out++ = size * (random.uniform() - 0.5);
      }
    });
  }

  void project_out(Matrix known, Matrix vectors) {
    const Matrix overlap = small_.corner(known.columns, vectors.columns);
    algebra_.multiply(transposed(known), {vectors}, {}, overlap);
    algebra_.multiply({known}, {overlap}, {-1, 1}, vectors);
  }

  /// Makes the next block's columns orthonormal, through the eigenvectors of their cross-product.
  /// Returns the smallest eigenvalue of that cross-product.
  double normalise_next() {
    const Matrix rotation = small_.corner(block_, block_);
    algebra_.multiply_self(transposed(next()), {}, rotation);
    const std::vector<double> squares = algebra_.largest_eigenvalues(rotation, block_);
    const std::vector<double> vectors = algebra_.download(rotation);
    algebra_.fill(rotation, [&](Index k, Range rows, double* out) {
      const double length = std::sqrt(std::max(squares[k], 1e-15 * squares.back()));
      for (Index i = rows.first; i < rows.last; ++i) *out++ = vectors[k * block_ + i] / length;
    });
    algebra_.multiply({next()}, {rotation}, {}, scratch(block_));
    copy(scratch(block_), next());
    return squares.front();
  }

  /// Makes the next block orthonormal, and orthogonal to the basis. A projection that removes most
  /// of a vector leaves a large relative rounding error, and is therefore repeated.
  void orthonormalise_next() {
    normalise_next();
    for (int round = 0; round < 8; ++round) {
      project_out(all_.corner(size_, 1 + used_), next());
      if (normalise_next() > 0.25) return;
    }
    throw NumericalError("The search for principal components found no new direction.");
  }

  Algebra& algebra_;
  Matrix matrix_;
  Index size_;
  Index count_;
  Index block_;
  Index capacity_;  // The most vectors that the basis can hold.
  Matrix all_;
  Matrix images_;
  Matrix scratch_;
  Matrix overlap_;  // Only the upper triangle is kept.
  Matrix small_;
  Index used_ = 0;
  int draws_ = 0;
  double total_ = 0;
  double scale_ = 0;            // The largest cell of the diagonal.
  std::vector<double> values_;  // The Ritz values, in increasing order.
};

Components converge(const SymmetricMatrix& symmetric, Index count, Index block, Algebra& algebra,
                    Team& team) {
  constexpr int kMostRestarts = 1000;
  KrylovSpace space(symmetric, count, block, algebra);
  for (int restarts = 0; restarts < kMostRestarts; ++restarts) {
    while (!space.is_full()) {
      space.grow();
      team.poll();
    }
    space.restart();
    if (space.has_converged()) return space.components();
  }
  throw NumericalError("The principal components did not converge.");
}

/// The method finds no more copies of a repeated eigenvalue than a block has vectors. If it has
/// found that many copies of any eigenvalue but the smallest wanted, it may have missed others.
/// Families of equal size in a pedigree give repeated eigenvalues.
bool may_lack_copies(const std::vector<double>& rising, Index block) {
  const double alike = 100 * kTolerance * rising.back();
  for (std::size_t k = 1; k + block <= rising.size(); ++k) {
    if (rising[k + block - 1] - rising[k] <= alike) return true;
  }
  return false;
}

}  // namespace

Components principal_components(Matrix symmetric, Index count, Algebra& algebra, Team& team) {
  const Index size = symmetric.rows;
  std::vector<double> mean(size);
  team.for_each(size, [&](Index k) {
    mean[k] =
        std::accumulate(&symmetric(0, k), &symmetric(0, k) + size, 0.0) / static_cast<double>(size);
  });
  const double grand = std::accumulate(mean.begin(), mean.end(), 0.0) / static_cast<double>(size);
  const Matrix centred = algebra.allocate(size, size);
  algebra.fill(centred, [&](Index k, Range rows, double* out) {
    for (Index i = rows.first; i < rows.last; ++i)
      *out++ = symmetric(i, k) - (mean[i] + mean[k] - grand);
  });
  Components components;
  components.eigenvalue = algebra.largest_eigenvalues(centred, count);
  components.vectors = algebra.download(centred.corner(size, count));
  for (Index i = 0; i < size; ++i) components.total += symmetric(i, i) - grand;
  return components;
}

Components leading_components(Matrix symmetric, Index count, Algebra& algebra, Team& team) {
  const SymmetricMatrix matrix{symmetric, algebra.adopt(symmetric)};
  // A narrow block needs the fewest products with the matrix.
  const Index block = round_up(ceil_div(count, 8), 4);
  Components found = converge(matrix, count, block, algebra, team);
  if (!may_lack_copies(found.eigenvalue, block)) return found;
  return converge(matrix, count, count, algebra, team);
}

}  // namespace cubreed
