#pragma once

#include <vector>

#include "core/iterative/device.h"
#include "core/linalg/eigen.h"
#include "core/reml/model.h"

namespace cubreed::iterative {

/// The residuals' covariance matrix R, which has a block for each record. Records with the same
/// columns have the same *pattern*, and share a block but for their weights.
class Residuals {
 public:
  /// The `design` of the residual must outlive it.
  Residuals(Device& device, const reml::Design& design);

  /// Returns false if R is not positive definite.
  bool evaluate(const Eigen::MatrixXd& covariance);
  /// Multiplies by R^-1.
  void weigh(Vectors from, Vectors to);
  /// Multiplies by the Cholesky factor of R.
  void correlate(Vectors from, Vectors to);

  /// The observations of the same record.
  Range record_of(Index observation) const {
    const RecordRow& own = kinds_[kind_[observation]];
    return {observation - own.position, observation - own.position + own.count};
  }

  /// The cell of R^-1 for two observations of one record.
  double weight(Index observation, Index other) const {
    const RecordRow& own = kinds_[kind_[observation]];
    return inverses_[own.first + other - observation + own.position] /
           (design_.value[observation] * design_.value[other]);
  }

 private:
  Device& device_;
  const reml::Design& design_;
  std::vector<std::vector<int>> patterns_;
  std::vector<int> kind_;
  std::vector<RecordRow> kinds_;
  std::vector<double> inverses_;
  // On the device.
  Array<int> device_kind_;
  Array<RecordRow> device_kinds_;
  Room device_inverses_;
  Room factors_;
  Room deviations_;
  Room reciprocals_;
};

}  // namespace cubreed::iterative
