#pragma once

#include <map>
#include <memory>
#include <vector>

#include "core/reml/covariance_factor.h"
#include "core/reml/equations_basis.h"
#include "core/reml/equations_products.h"
#include "core/reml/root_relation.h"
#include "core/reml/solver.h"
#include "core/sparse/cholesky.h"

// Henderson's (1975) mixed-model equations, as a sparse matrix. As in Bates et al. (2015), the
// unknowns are v, where u = (L (x) I) v and L L' = S, so that a singular S is nothing special.
// With T for all of those products, and the identity for the fixed effects, their matrix is
//   C = T'M T + diag(0, I (x) K^-1),   where M = W'R^-1 W,
// and P = R^-1 - R^-1 W T C^-1 T'W'R^-1. The traces of REML need only those cells of C^-1 where C
// itself has cells (Misztal and Perez-Enciso 1993). The effects of dense terms are the last
// unknowns of the factor's dense root.
namespace cubreed::reml::equations {

/// What is known of the equations before any large matrix exists.
struct Outline {
  explicit Outline(const Model& described);

  const Model& model;
  Layout layout;
  Pairs pairs;
  std::map<int, RootRelation> roots;  // By term.
  sparse::Graph graph;
  sparse::Analysis analysis;
};

/// The first block whose levels have the same dense relation as those of block `b`.
int first_sharing(const Outline& outline, int b);

class EquationsSolver final : public Solver {
 public:
  /// The vectors that are solved for at once, which sets the size of the working space.
  static constexpr Index kBatch = 256;
  static Index batch(Index effects);

  EquationsSolver(std::shared_ptr<const Outline> outline, const Resources& resources);

  std::optional<double> evaluate(const std::vector<TermValues>& values) override;
  Sides solve(const Sides& right) override;
  MatrixXd relate(int term, const MatrixXd& by_level) override;
  MatrixXd relate_slope(int term, const std::vector<double>& direction,
                        const MatrixXd& by_level) override;

  std::vector<MatrixXd> traces() override;
  double root_trace(int term, const std::vector<double>& direction) override;
  std::vector<double> fixed_variances() override;
  MatrixXd level_errors(int term, const Advance& advance) override;
  MatrixXd forms(int term, const Table& vectors, const Advance& advance) override;

 private:
  /// What one of the layout's blocks needs here.
  struct BlockState {
    CovarianceFactor covariance;
    std::vector<Index> places;  // With a root: for each cell of K^-1, that in C for each column.
    // With a dense relation, the first column's equations for the basis start at `first_basis`
    // among the root's. Each further column's follow.
    std::shared_ptr<Basis> basis;
    Index first_basis = 0;
    Matrix basis_factor;  // In the memory of the root's algebra, once it has been needed.

    Range basis_rows(int column) const {
      return {first_basis + column * basis->rank, first_basis + (column + 1) * basis->rank};
    }
  };

  // In equations_set_up.cpp.
  std::vector<int> order_dense_effects(std::vector<sparse::Dependence>& dependences);
  void find_places();

  // In equations_solver.cpp.
  std::optional<double> invert_residual(const MatrixXd& covariance);
  void write_products();
  double add_precision(const Block& block, const BlockState& state);
  const MatrixXd& factor_of(int node) const {
    return states_[layout_.block_of[node]].covariance.factor;
  }
  /// T' times a vector by effect, and T times one by position.
  void to_positions(const double* by_effect, double* by_position) const;
  void to_effects(const double* by_position, double* by_effect) const;
  void weigh(const double* by_observation, double* weighed) const;

  // In equations_inverse.cpp.
  std::vector<MatrixXd> collect_traces(const std::vector<MatrixXd>& sums,
                                       const std::vector<double>& errors) const;
  void add_recorded_errors(int b, MatrixXd& errors);
  void add_unrecorded_errors(int b, MatrixXd& errors, const Advance& advance);
  MatrixXd regress_on_basis(int b, const std::vector<int>& levels, Eigen::VectorXd& unexplained);

  std::shared_ptr<const Outline> outline_;
  const Model& model_;
  const Layout& layout_;
  Resources resources_;
  std::map<int, RootRelation> roots_;
  std::vector<BlockState> states_;
  std::vector<Addend> addends_;
  std::unique_ptr<sparse::Structure> structure_;
  std::unique_ptr<sparse::Cholesky> cholesky_;
  std::vector<Index> places_;         // In C, of each cell of M.
  std::vector<double> coefficients_;  // Of R^-1.
  std::vector<double> products_;      // The cells of M.
  Matrix regressions_;                // Working space in the memory of the root's algebra.
};

}  // namespace cubreed::reml::equations
