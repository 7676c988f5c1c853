#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/iterative/genomic_relation.h"
#include "core/iterative/residuals.h"
#include "core/reml/solver.h"

namespace cubreed::iterative {

using Eigen::MatrixXd;

/// One random term. Its effects are (L (x) F) v, where L L' = S and F is that of its parts, so a
/// singular S needs no special case. L is chosen to make the records' information on the columns of
/// v uncorrelated on the whole, which lets each column be preconditioned alone.
///
/// Effects and unknowns have a row for each column of each level, and a level's rows are adjacent.
class Term {
 public:
  /// `genomic` is for a term with markers, and `matrices` for a dense one. The arguments must
  /// outlive it.
  Term(Device& device, const reml::RandomEffects& term, GenomicRelation* genomic,
       const std::vector<Matrix>& matrices);

  int columns() const { return static_cast<int>(term_.design.columns); }
  Index unknowns() const;
  /// The rows of its marker effects.
  Index markers() const { return genomic_ == nullptr ? 0 : parts_[0]->size() * columns(); }

  /// Returns false if S is not positive semi-definite.
  bool evaluate(const reml::TermValues& values, const Residuals& residuals);

  void spread(Vectors unknowns, Vectors effects) { spread(unknowns, factor_, effects); }
  /// Multiplies by the transpose of spread().
  void collect(Vectors effects, Vectors unknowns);
  void add_prior(Vectors unknowns, Vectors to);
  void precondition(Vectors from, Vectors to);
  /// The markers' effects.
  void spread_markers(Vectors unknowns, Vectors markers) { to_markers(unknowns, factor_, markers); }
  /// Adds the product with the transpose of spread_markers().
  void collect_markers(Vectors markers, Vectors unknowns);

  /// Turns independent numbers of variance 1, in place of the unknowns, into random effects and
  /// any markers. The same numbers give effects that change smoothly with S.
  void simulate(Vectors unknowns, Vectors effects, Vectors markers);
  /// Multiplies by K. These vectors have one row for each level.
  void relate(Vectors by_level, Vectors to);
  /// Finds one vector of unknowns that gives nearly these `effects` of the levels and the
  /// `markers`, which have a column for each of the term's. A level with a NaN gets its parents'
  /// mean.
  void guess(const MatrixXd& effects, const MatrixXd& markers, Vectors unknowns);

 private:
  /// Calls `visit(part, rows)`, where `rows(vectors)` gives that part's rows of the unknowns, with
  /// each level's columns joined.
  template <class Visit>
  void for_each_part(const Visit& visit);
  void set_root(const std::vector<double>& values);
  void mix(const Room& matrix, Vectors from, Vectors to);
  void spread(Vectors unknowns, const Room& factor, Vectors effects);
  void to_markers(Vectors unknowns, const Room& factor, Vectors markers);
  void fill_from_parents(const MatrixXd& effects, Vectors by_level);

  Device& device_;
  const reml::RandomEffects& term_;
  GenomicRelation* genomic_;
  std::optional<Root> root_;
  std::vector<double> root_values_;
  std::vector<std::unique_ptr<Part>> parts_;
  MatrixXd inverse_;  // Of L, where that exists.
  // On the device, row by row.
  Room factor_;
  Room transposed_factor_;
  Room symmetric_factor_;
  Room scratch_;
};

}  // namespace cubreed::iterative
