#include "core/reliability/dense_relation.h"

#include <algorithm>

#include "core/base/errors.h"
#include "core/linalg/eigen_values.h"

namespace cubreed::reliability {
namespace {

constexpr Index kVectorsAtOnce = 1024;

/// The factor of I + R K R, where R has the roots of the records' weights.
class WeightedRelation {
 public:
  WeightedRelation(Matrix relation, Algebra& device, Team& team)
      : relation_(relation),
        device_(device),
        team_(team),
        factor_(device.allocate(relation.rows, relation.rows)),
        vectors_(device.allocate(relation.rows, kVectorsAtOnce)),
        squares_(device.allocate(kVectorsAtOnce, 1)) {}

  void factorise(const VectorXd& weights) {
    roots_ = weights.cwiseMax(0).cwiseSqrt();
    device_.fill(factor_, [&](Index j, Range rows, double* out) {
      for (Index i = rows.first; i < rows.last; ++i)
        *out++ = roots_[i] * roots_[j] * relation_(i, j) + (i == j ? 1 : 0);
    });
    if (!device_.factorise(factor_))
      throw NumericalError("A dense relation is not positive semi-definite.");
  }

  VectorXd explained(Matrix relations) {
    VectorXd all(relations.columns);
    for (Index k = 0; k < ceil_div(relations.columns, kVectorsAtOnce); ++k) {
      const Range own = Range{0, relations.columns}.piece(k, kVectorsAtOnce);
      const Matrix vectors = vectors_.column_block({0, own.size()});
      device_.fill(vectors, [&](Index j, Range rows, double* out) {
        for (Index i = rows.first; i < rows.last; ++i)
          *out++ = roots_[i] * relations(i, own.first + j);
      });
      device_.solve_left(transposed(factor_), vectors);
      device_.run(SquareColumns{vectors, squares_.data});
      std::copy_n(device_.download(squares_.corner(own.size(), 1)).begin(), own.size(),
                  &all[own.first]);
      team_.poll();
    }
    return all;
  }

 private:
  Matrix relation_;
  Algebra& device_;
  Team& team_;
  Matrix factor_;
  Matrix vectors_;
  Matrix squares_;
  VectorXd roots_;
};

}  // namespace

Squares relate_errors(Matrix relation, Matrix across, Squares& errors, Algebra& device,
                      Team& team) {
  const Index side = errors.side();
  const auto own = [&](Index level) { return std::max(relation(level, level), kLeastPivot); };
  Squares information(side, errors.items());
  for_each_item(team, errors.items(), [&](Index level) {
    information[level] = (inverse_of(errors[level]) - MatrixXd::Identity(side, side)) / own(level);
  });
  const MatrixXd combinations = symmetric_eigen(information.sum()).vectors;
  for_each_item(team, errors.items(), [&](Index level) {
    information[level] = between(combinations.transpose(), information[level]);
  });
  WeightedRelation weighted(relation, device, team);
  MatrixXd others(side, across.columns);
  for (Index k = 0; k < side; ++k) {
    auto weights = information.cells().row(k * (side + 1));
    weighted.factorise(weights);
    others.row(k) = weighted.explained(across);
    const VectorXd explained = weighted.explained(relation);
    // The diagonal cell becomes a precision, with the prior and the relatives in it.
    for (Index level = 0; level < errors.items(); ++level)
      weights[level] = 1 / std::max(own(level) - explained[level], 1e-9 * own(level));
  }
  for_each_item(team, errors.items(), [&](Index level) {
    errors[level] = between(combinations, inverse_of(information[level])) / own(level);
  });
  Squares predicted(side, across.columns);
  for (Index k = 0; k < across.columns; ++k)
    predicted[k] = between(combinations, others.col(k).asDiagonal());
  return predicted;
}

}  // namespace cubreed::reliability
