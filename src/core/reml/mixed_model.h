#pragma once

#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "core/base/team.h"
#include "core/linalg/algebra.h"
#include "core/model/positions.h"
#include "core/model/terms.h"

// The linear mixed model y = X b + the random terms' effects + e, through the records' covariance
//   V = the sum over terms of variance * K,
// where a term's K is its relation among the records. REML (Patterson and Thompson 1971) maximises
//   -(log det V + log det X'V^-1 X + y'P y) / 2.
namespace cubreed {

/// Effects of the individuals, whose covariance is a variance times a relationship matrix.
struct RelatedTerm : Term {
  static constexpr const char* kKind = "related";

  Matrix relationship;  // On the host, and owned by R.

  template <class Input>
  void read(const Input& from, const Model& model) {
    relationship = from["relationship"].square();
    from.require(relationship.rows == model.population, "does not fit the population");
  }
};

/// A Model with one residual, one fixed and one related term, and any number of random ones.
struct MixedModel : Model {
  const FixedTerm* fixed;
  std::vector<const RandomTerm*> random;
  Matrix relationship;

  explicit MixedModel(Model model)
      : Model(std::move(model)),
        fixed(&only<FixedTerm>()),
        random(all<RandomTerm>()),
        relationship(only<RelatedTerm>().relationship) {}

  int variances() const { return CovarianceTerms::kFirstFactor + static_cast<int>(random.size()); }

  /// Of the variances, which are in the order of CovarianceTerms, and of the random levels.
  Positions positions() const {
    Positions found(CovarianceTerms::kFirstFactor);
    found.place_parameter(only<RelatedTerm>().name, "variance", CovarianceTerms::kGenetic);
    found.place_parameter(only<ResidualTerm>().name, "variance", CovarianceTerms::kResidual);
    for (const RandomTerm* term : random) {
      found.add_parameters(term->name, "variance");
      found.add_to_array(term->name, "level", term->factor.levels);
    }
    return found;
  }
};

/// With V the covariance of the records, X the fixed effects and K a term's matrix,
///   P = V^-1 - V^-1 X (X' V^-1 X)^-1 X' V^-1.
struct Derivatives {
  std::vector<double> trace;        // tr(P K), by term.
  std::vector<double> gradient;     // Of the log-likelihood.
  std::vector<double> information;  // The average of the observed and the expected, terms by terms.
};

/// For each of some vectors c over the records.
struct Projections {
  std::vector<double> with_records;  // c' P y
  std::vector<double> with_itself;   // c' P c
};

struct FixedEstimates {
  std::vector<double> estimate;  // The basis's coefficients, then the absorbed levels.
  std::vector<double> covariance;
};

/// The linear algebra of REML, on the records' covariance matrix. It never inverts the
/// relationships, so they may be singular.
class MixedSolver {
 public:
  MixedSolver(const MixedModel& model, Algebra& algebra, Team& team);

  const MixedModel& model() const { return model_; }
  Index degrees_of_freedom() const { return records_ - fixed_; }

  /// The restricted log-likelihood, less a constant; nothing if V is not positive definite.
  std::optional<double> evaluate(const std::vector<double>& variances);

  // These are at the variances of the last evaluate(), which derivatives() uses up.
  Derivatives derivatives();
  /// `advance` gets the size of each batch that is done.
  Projections project(const Table& vectors, const std::function<void(Index)>& advance);
  /// Once for each evaluate().
  FixedEstimates fixed_estimates();

 private:
  void read_design(Index column, Range rows, double* out) const;
  /// Replaces B by the W whose cross-product is B' P B.
  void whiten(Matrix vectors, Matrix overlap);
  std::vector<double> times_terms(const std::vector<double>& by_record);
  std::vector<double> traces();
  double log_determinant(Matrix factor);

  const MixedModel& model_;
  Algebra& algebra_;
  Team& team_;
  Index records_;
  Index fixed_;
  CovarianceTerms terms_;
  Matrix variances_;
  Matrix factor_;  // U, where U'U = V.
  Matrix white_;   // Orthonormal Q, where Q R = U'^-1 [X y].
  Matrix small_;   // That R.
  Matrix by_term_;
  Matrix by_individual_;
  Matrix overlap_;
  Matrix term_sums_;
  Matrix vectors_;  // For project(), from its first call.
  Matrix vector_sums_;
  double residual_norm_ = 0;  // The root of y' P y.
};

}  // namespace cubreed
