#pragma once

#include <memory>
#include <vector>

#include "core/iterative/imputation.h"
#include "core/iterative/root.h"

namespace cubreed::iterative {

/// The effects of a term's levels are a sum of independent parts, F v. The unknowns v of a part
/// have the prior precision Q, so the part adds F Q^-1 F' to the term's relation. Unless a part
/// says otherwise, Q is the identity.
class Part {
 public:
  explicit Part(Device& device) : device_(device) {}
  virtual ~Part() = default;

  /// The number of its unknowns, for each of the term's columns.
  virtual Index size() const = 0;
  /// by_level = F unknowns + keep * by_level, where `keep` is 0 or 1.
  virtual void spread(Vectors unknowns, Vectors by_level, double keep) = 0;
  /// Multiplies by F'.
  virtual void collect(Vectors by_level, Vectors unknowns) = 0;
  /// Adds Q times the unknowns.
  virtual void add_prior(Vectors unknowns, Vectors to) { device_.add(unknowns, to); }
  /// Multiplies by Q^-1.
  virtual void relate(Vectors /*unknowns*/) {}
  /// Turns independent numbers of variance 1 into unknowns with the covariance Q^-1.
  virtual void correlate(Vectors /*unknowns*/) {}

  /// Is given the diagonal D of what the records say about each column of each level.
  virtual void inform(const std::vector<double>& information, int columns) = 0;
  /// Multiplies by roughly the inverse of Q + F'D F.
  virtual void precondition(Vectors from, Vectors to) = 0;
  /// Guesses the unknowns from the effects that the parts before this one have left unexplained.
  virtual void guess(Vectors /*by_level*/, Vectors unknowns) { device_.clear(unknowns); }

 protected:
  Device& device() const { return device_; }

 private:
  Device& device_;
};

std::unique_ptr<Part> independent_part(Device& device, Index levels);
/// It takes the relation's eigenvectors.
std::unique_ptr<Part> dense_part(Device& device, Matrix relation);
/// Its covariance is `share` times the inverse of B'B. The root must outlive it.
std::unique_ptr<Part> root_part(Device& device, Root& root, double share);
/// The errors of an imputation, whose covariance is `share` times the inverse of A^nn.
std::unique_ptr<Part> error_part(Device& device, Root& root, Imputation& imputation,
                                 const std::vector<int>& genotyped, double share);

/// The mean of each column of an `information`.
std::vector<double> mean_information(const std::vector<double>& information, int columns);

}  // namespace cubreed::iterative
