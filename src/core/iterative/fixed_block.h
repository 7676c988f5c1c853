#pragma once

#include <memory>
#include <vector>

#include "core/iterative/residuals.h"
#include "core/iterative/sparse_rows.h"

namespace cubreed::iterative {

/// The preconditioner of the fixed effects: an incomplete Cholesky factor of X'R^-1 X, on the host.
/// It is exact for one large factor of any number of traits. A column that is in over 1,000
/// records, and over half of them all, keeps only its diagonal cell. Such columns are costly, and
/// are few or are orthogonal to the rest.
class FixedBlock {
 public:
  /// The arguments must outlive it.
  FixedBlock(Device& device, const reml::Model& model, const Residuals& residuals);
  ~FixedBlock();

  /// Follows a change in the residuals.
  void factorise();
  void solve(Vectors from, Vectors to);

 private:
  struct Factor;
  Rows linked_products() const;

  Device& device_;
  const reml::Design& design_;
  const Residuals& residuals_;
  Rows by_observation_;  // The linked columns alone.
  Rows by_effect_;
  std::unique_ptr<Factor> factor_;
};

}  // namespace cubreed::iterative
