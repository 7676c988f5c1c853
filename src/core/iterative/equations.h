#pragma once

#include <deque>
#include <future>
#include <optional>
#include <vector>

#include "core/iterative/base_shift.h"
#include "core/iterative/fixed_block.h"
#include "core/iterative/term.h"

namespace cubreed::iterative {

/// Henderson's equations, which are multiplied by and never formed:
///   C = T'W'R^-1 W T + Q.
/// T turns the *unknowns* into the *effects* (term.h), W is X beside each term's Z, and Q is the
/// prior precision. Both kinds of vector have the fixed effects first, and then each term's rows.
class Equations {
 public:
  /// The arguments must outlive it.
  Equations(Device& device, const reml::Model& model, const std::vector<Matrix>& matrices);

  /// Returns false if the values give no proper covariance matrix.
  bool evaluate(const std::vector<reml::TermValues>& values);

  int terms() const { return static_cast<int>(terms_.size()); }
  Term& term(int t) { return terms_[t]; }
  GenomicRelation* genomic() { return genomic_ ? &*genomic_ : nullptr; }
  Residuals& residuals() { return residuals_; }
  Index unknowns() const { return unknown_starts_.back(); }
  Index effects() const { return effect_starts_.back(); }
  Range fixed() const { return {0, effect_starts_[0]}; }
  Range unknowns_of(int t) const { return {unknown_starts_[t], unknown_starts_[t + 1]}; }
  Range effects_of(int t) const { return {effect_starts_[t], effect_starts_[t + 1]}; }

  // Products with T, T', W and W'. That with T' may change the `effects`.
  void to_effects(Vectors unknowns, Vectors effects);
  void to_unknowns(Vectors effects, Vectors unknowns);
  void fit(Vectors effects, Vectors by_observation, Store store = {});
  void sum(Vectors by_observation, Vectors effects, Store store = {});

  /// Multiplies by C, and leaves T times the unknowns in `effects`.
  void multiply(Vectors unknowns, Vectors effects, Vectors to);
  void precondition(Vectors from, Vectors to);
  /// Improves the fixed `effects` alone, and their `residual`, for at most so many `iterations`.
  void fit_fixed(Vectors effects, Vectors residual, double tolerance, int iterations);

 private:
  void multiply_fixed(Vectors from, Vectors to);
  struct Designs;
  Equations(Device& device, const reml::Model& model, const std::vector<Matrix>& matrices,
            std::future<Designs> designs);

  /// Multiplies by W'R^-1 W.
  Vectors weighted_sums(Vectors effects);
  void add_base_shift(int t);

  Device& device_;
  const reml::Model& model_;
  Residuals residuals_;
  FixedBlock fixed_block_;
  std::optional<GenomicRelation> genomic_;
  std::deque<Term> terms_;
  std::deque<BaseShift> shifts_;
  std::vector<Index> unknown_starts_;
  std::vector<Index> effect_starts_;
  std::unique_ptr<SparseRows> design_;
  std::unique_ptr<SparseRows> transposed_design_;
  Room fitted_;
  Room weighted_;
  Room sums_;
};

}  // namespace cubreed::iterative
