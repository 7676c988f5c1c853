#include "core/iterative/residuals.h"

#include <map>

#include "core/base/large_vectors.h"

namespace cubreed::iterative {

using Eigen::MatrixXd;

Residuals::Residuals(Device& device, const reml::Design& design)
    : device_(device), design_(design), kind_(large_zeros<int>(design.cells())) {
  std::map<std::vector<int>, int> first_kind;
  std::vector<int> pattern;
  int cells = 0;
  for (Index first = 0; first < design.cells();) {
    pattern.clear();
    for (Index k = first; k < design.cells() && design.level[k] == design.level[first]; ++k)
      pattern.push_back(design.column[k]);
    const auto count = static_cast<int>(pattern.size());
    const auto [found, is_new] = first_kind.try_emplace(pattern, static_cast<int>(kinds_.size()));
    if (is_new) patterns_.push_back(pattern);
    for (int position = 0; position < count; ++position) {
      if (is_new) kinds_.push_back({cells + position * count, count, position});
      kind_[first++] = found->second + position;
    }
    if (is_new) cells += count * count;
  }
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
    MatrixXd own(count, count);
    for (Index j = 0; j < count; ++j) {
      for (Index i = 0; i < count; ++i) own(i, j) = covariance(pattern[i], pattern[j]);
    }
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
