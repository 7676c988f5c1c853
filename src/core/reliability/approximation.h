#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "core/backend.h"
#include "core/reliability/marker_equations.h"
#include "core/reliability/model_graph.h"

// Approximate covariances of the errors of a mixed model's effects. docs/reliabilities.md gives the
// method and its accuracy, and R/reml_approximate_errors.R adds the errors that all levels share.
//
// 1. The graph of the model (model_graph.h) gives the errors P without genotypes.
// 2. With the genotyped levels' effects taken as known, it gives the errors P0 that no genotype can
//    remove, and the information D that the records have on each genotyped level alone.
// 3. Records of weight D predict each genotyped level twice without its own record: by the markers
//    (marker_equations.h), and by the pedigree. The ratio of those two error variances multiplies
//    the error that the level has in step 1 without D. Several traits are turned into combinations
//    in which the mean D is diagonal, and each of those is predicted alone.
// 4. Any other level has P0, and P - P0 times the ratio by which its relatives' errors changed.
// 5. Related parents (pedigree.h) and dense relations (dense_relation.h) are allowed for.
namespace cubreed::reliability {

struct Request {
  /// For each term with a dense relation, the relations of its levels with any other individuals.
  std::vector<Matrix> across;
  /// The rest is for a model with markers. These are its own, in their order along the genome.
  std::optional<reml::Markers> markers;
  VectorXd squares;  // As in Individuals, for the genotyped.
  Index most_components = 1;
  std::optional<Individuals> others;
};

struct Tools {
  reml::Solver& solver;
  const std::vector<Matrix>& matrices;  // The dense relations.
  const Backend& backend;
  Algebra& host;
  Team& team;
  std::function<void(double)> progress;  // Is told the share that is done, and may throw.
};

/// Each matrix has a column for each item, with the cells of its covariance matrix.
struct TermErrors {
  MatrixXd levels;
  /// The covariance of the predicted effects of each marker, or of each individual `across`.
  MatrixXd explained;
  MatrixXd others;  // The errors of the markers' part of their values.
};

struct Approximation {
  std::vector<TermErrors> terms;
  VectorXd fixed;     // The variances of the fixed effects, or zero for those that are known.
  VectorXd diagonal;  // Of the relation that has the markers.
};

Approximation approximate_errors(const Problem& problem, const Request& request,
                                 const Tools& tools);

}  // namespace cubreed::reliability
