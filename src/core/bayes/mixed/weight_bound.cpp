#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/base/random.h"
#include "core/base/steps.h"
#include "core/bayes/mixed/ancestry.h"

// Finds a diagonal W that exceeds Q = E'DE, and not by much. Its shape comes from the sizes of Q's
// rows. Its size comes from the largest eigenvalue of Q over that shape, by Lanczos's method.
namespace cubreed {
namespace {

using Vector = std::vector<double>;

class Information {
 public:
  Information(const ImputationPlan& plan, const std::vector<int>& genotyped, const Vector& weight,
              Team& team)
      : plan_(plan), genotyped_(genotyped), weight_(weight), team_(team), work_(plan.sums.rows) {}

  std::size_t size() const { return genotyped_.size(); }

  /// Q x.
  Vector times(Vector x) {
    team_.poll();
    for (std::size_t j = 0; j < size(); ++j) work_[genotyped_[j]] = x[j];
    plan_.run(plan_.spread, work_);
    for (std::size_t i = 0; i < weight_.size(); ++i) work_[i] *= weight_[i];
    for (const int level : genotyped_) work_[level] = 0;
    plan_.run(plan_.collect, work_);
    for (std::size_t j = 0; j < size(); ++j) x[j] = work_[genotyped_[j]];
    return x;
  }

  /// S Q S x, where S is one over the root of `shape`, or zero.
  Vector scaled_times(Vector x, const Vector& shape) {
    const auto scale = [&](Vector v) {
      for (std::size_t j = 0; j < size(); ++j) v[j] = shape[j] > 0 ? v[j] / std::sqrt(shape[j]) : 0;
      return v;
    };
    return scale(times(scale(std::move(x))));
  }

  Vector noise(int number) const {
    NormalStream random({{}, 0, 0, Purpose::kStart, number});
    Vector x(size());
    for (double& cell : x) cell = random.next();
    return x;
  }

 private:
  const ImputationPlan& plan_;
  const std::vector<int>& genotyped_;
  const Vector& weight_;
  Team& team_;
  Vector work_;
};

double dot(const Vector& a, const Vector& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

/// The sum of a row would do if no cell were negative. Its norm guards against cancelling.
Vector row_sizes(Information& q) {
  constexpr int kProbes = 16;
  Vector sizes(q.size());
  for (int probe = 1; probe <= kProbes; ++probe) {
    const Vector found = q.times(q.noise(probe));
    for (std::size_t j = 0; j < q.size(); ++j) sizes[j] += square(found[j]) / kProbes;
  }
  const Vector sums = q.times(Vector(q.size(), 1));
  for (std::size_t j = 0; j < q.size(); ++j) {
    sizes[j] = std::max(1.5 * std::sqrt(sizes[j]), std::abs(sums[j]));
  }
  return sizes;
}

/// Of the tridiagonal matrix, by bisection on the signs of its pivots.
double largest_eigenvalue(const Vector& diagonal, const Vector& beside) {
  double low = 0;
  double high = *std::max_element(diagonal.begin(), diagonal.end()) +
                2 * *std::max_element(beside.begin(), beside.end());
  for (int round = 0; round < 40; ++round) {
    const double middle = (low + high) / 2;
    double pivot = 1;
    for (std::size_t k = 0; k < diagonal.size() && pivot > 0; ++k) {
      pivot = middle - diagonal[k] - square(beside[k]) / pivot;
    }
    (pivot > 0 ? high : low) = middle;
  }
  return high;
}

/// After this many steps, the chance of being a tenth too low is below 1e-10 for up to 1e9 slots
/// (Kuczynski and Wozniakowski 1992).
double largest_eigenvalue(Information& q, const Vector& shape) {
  constexpr int kSteps = 56;
  Vector next = q.noise(0);
  Vector now(q.size());
  Vector diagonal;
  Vector beside{0};
  double norm = std::sqrt(dot(next, next));
  for (int step = 0; step < kSteps && norm > 1e-10; ++step) {
    const Vector before = std::exchange(now, next);
    for (double& cell : now) cell /= norm;
    next = q.scaled_times(now, shape);
    diagonal.push_back(dot(next, now));
    for (std::size_t j = 0; j < q.size(); ++j) {
      next[j] -= diagonal.back() * now[j] + beside.back() * before[j];
    }
    beside.push_back(norm = std::sqrt(dot(next, next)));
  }
  return largest_eigenvalue(diagonal, beside);
}

}  // namespace

Vector bound_weights(const ImputationPlan& plan, const std::vector<int>& genotyped,
                     const Vector& weight, Team& team) {
  Information q(plan, genotyped, weight, team);
  Vector bound = row_sizes(q);
  const double factor = largest_eigenvalue(q, bound) / 0.9;
  for (double& cell : bound) cell *= factor;
  return bound;
}

}  // namespace cubreed
