#include "core/iterative/residuals.h"

#include <numeric>

#include "core/base/large_vectors.h"
#include "core/reml/patterns.h"

namespace cubreed::iterative {

using Eigen::MatrixXd;

Residuals::Residuals(Device& device, const reml::Design& design)
    : device_(device), design_(design), kind_(large_zeros<int>(design.cells())) {
  std::vector<int> first_kind;  // By pattern.
  reml::find_patterns(
      design,
      [&](const std::vector<int>& columns, int first_cell) {
        const auto count = static_cast<int>(columns.size());
        patterns_.push_back(columns);
        first_kind.push_back(static_cast<int>(kinds_.size()));
        for (int k = 0; k < count; ++k) kinds_.push_back({first_cell + k * count, count, k});
      },
      [&](Range observations, int pattern) {
        std::iota(kind_.begin() + observations.first, kind_.begin() + observations.last,
                  first_kind[pattern]);
      });
  StepRunner& runner = device.runner();
  device_kind_.assign(runner, kind_);
  device_kinds_.assign(runner, kinds_);
  std::vector<double> values = large_copy(design.value);
  deviations_.assign(runner, values);
  for (double& value : values) value = 1 / value;
  reciprocals_.assign(runner, values);
}

bool Residuals::evaluate(const MatrixXd& covariance) {
  inverses_.clear();
  std::vector<double> factors;
  for (const std::vector<int>& pattern : patterns_) {
    const auto count = static_cast<Index>(pattern.size());
    MatrixXd own = reml::part_of(covariance, pattern);
    const Eigen::LLT<MatrixXd> cholesky(own);
    if (cholesky.info() != Eigen::Success) return false;
    own = cholesky.solve(MatrixXd::Identity(count, count));
    inverses_.insert(inverses_.end(), own.data(), own.data() + own.size());
    own = cholesky.matrixU();  // Its columns are the rows of the lower factor.
    factors.insert(factors.end(), own.data(), own.data() + own.size());
  }
  device_inverses_.assign(device_.runner(), inverses_);
  factors_.assign(device_.runner(), factors);
  return true;
}

void Residuals::weigh(Vectors from, Vectors to) {
  const Factors roots{reciprocals_.data()};
  device_.run(to, MixRecords{device_kind_.data(), device_kinds_.data(), device_inverses_.data(),
                             roots, roots, from, to});
}

void Residuals::correlate(Vectors from, Vectors to) {
  const Factors deviations{deviations_.data()};
  device_.run(to, MixRecords{device_kind_.data(), device_kinds_.data(), factors_.data(), Factors{},
                             deviations, from, to});
}

}  // namespace cubreed::iterative
