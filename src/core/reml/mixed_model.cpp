#include "core/reml/mixed_model.h"

#include <algorithm>
#include <cmath>

#include "core/linalg/eigen.h"

namespace cubreed {
namespace {

/// The absorbed factor is also put in V, as a factor of this variance. P does not notice, and V
/// stays positive definite when the residual variance is zero and the relationships are centred.
constexpr double kAbsorbedVariance = 1;

Eigen::Map<const Eigen::MatrixXd> shaped(const std::vector<double>& cells, Index rows) {
  return {cells.data(), rows, static_cast<Index>(cells.size()) / rows};
}

CovarianceTerms upload_terms(const MixedModel& model, Algebra& algebra) {
  const Index count = model.records();
  const Factor& absorbed = model.fixed->absorbed;
  std::vector<int> level;
  for (const RandomTerm* term : model.random) {
    level.insert(level.end(), term->factor.level.begin(), term->factor.level.end());
  }
  level.insert(level.end(), absorbed.level.begin(), absorbed.level.end());
  const Matrix inverse_weight = algebra.allocate(count, 1);
  algebra.fill(inverse_weight, [&](Index, Range rows, double* out) {
    for (Index i = rows.first; i < rows.last; ++i) *out++ = 1 / model.weight[i];
  });
  return {model.variances() + (absorbed.levels > 0 ? 1 : 0),
          count,
          algebra.adopt(model.relationship),
          algebra.upload(model.individual),
          inverse_weight.data,
          algebra.upload(level)};
}

}  // namespace

MixedSolver::MixedSolver(const MixedModel& model, Algebra& algebra, Team& team)
    : model_(model),
      algebra_(algebra),
      team_(team),
      records_(model.records()),
      fixed_(model.fixed->effects()),
      terms_(upload_terms(model, algebra)),
      variances_(algebra.allocate(terms_.count, 1)),
      factor_(algebra.allocate(records_, records_)),
      white_(algebra.allocate(records_, fixed_ + 1)),
      small_(algebra.allocate(fixed_ + 1, fixed_ + 1)),
      by_term_(algebra.allocate(records_, model.variances())),
      by_individual_(algebra.allocate(model.relationship.rows, 2)),
      overlap_(algebra.allocate(fixed_ + 1, model.variances())),
      term_sums_(algebra.allocate(model.variances(), records_)) {}

void MixedSolver::read_design(Index column, Range rows, double* out) const {
  const FixedTerm& fixed = *model_.fixed;
  for (Index i = rows.first; i < rows.last; ++i) {
    if (column < fixed.coefficients) {
      *out++ = fixed.basis[column * records_ + i];
    } else if (column < fixed_) {
      *out++ = fixed.absorbed.level[i] == column - fixed.coefficients ? 1 : 0;
    } else {
      *out++ = model_.response[i];
    }
  }
}

double MixedSolver::log_determinant(Matrix factor) {
  double total = 0;
  for (const double cell : algebra_.download({factor.data, 1, factor.rows, factor.stride + 1})) {
    total += 2 * std::log(cell);
  }
  return total;
}

std::optional<double> MixedSolver::evaluate(const std::vector<double>& variances) {
  std::vector<double> all = variances;
  all.resize(terms_.count, kAbsorbedVariance);
  algebra_.copy(all.data(), terms_.count, variances_);
  algebra_.run(FillCovariance{terms_, variances_.data, factor_});
  const bool is_definite = algebra_.factorise(factor_);
  team_.poll();
  if (!is_definite) return std::nullopt;
  algebra_.fill(white_,
                [this](Index column, Range rows, double* out) { read_design(column, rows, out); });
  algebra_.solve_left(transposed(factor_), white_);
  algebra_.multiply_self(transposed(white_), {}, small_);
  if (!algebra_.factorise(small_)) return std::nullopt;
  algebra_.solve_right(small_, white_);
  residual_norm_ = algebra_.download(small_.block({fixed_, fixed_ + 1}, {fixed_, fixed_ + 1}))[0];
  const double determinants =
      log_determinant(factor_) + log_determinant(small_) - 2 * std::log(residual_norm_);
  return -(determinants + residual_norm_ * residual_norm_) / 2;
}

/// Also leaves Q' U'^-1 B in `overlap`, whose last row is B' P y over the residual norm.
void MixedSolver::whiten(Matrix vectors, Matrix overlap) {
  algebra_.solve_left(transposed(factor_), vectors);
  algebra_.multiply(transposed(white_), {vectors}, {}, overlap);
  if (fixed_ == 0) return;
  algebra_.multiply({white_.corner(records_, fixed_)}, {overlap.corner(fixed_, overlap.columns)},
                    {-1, 1}, vectors);
}

/// Each term's matrix times a vector, as columns.
std::vector<double> MixedSolver::times_terms(const std::vector<double>& by_record) {
  const auto sum_by = [&](const std::vector<int>& group, Index groups) {
    std::vector<double> sums(groups);
    for (Index i = 0; i < records_; ++i) sums[group[i]] += by_record[i];
    return sums;
  };
  const Matrix from = by_individual_.column_block({0, 1});
  const Matrix to = by_individual_.column_block({1, 2});
  algebra_.copy(sum_by(model_.individual, from.rows).data(), from.rows, from);
  algebra_.multiply({terms_.relationship}, {from}, {}, to);
  const std::vector<double> genetic = algebra_.download(to);

  std::vector<double> columns;
  for (Index i = 0; i < records_; ++i) columns.push_back(genetic[model_.individual[i]]);
  for (Index i = 0; i < records_; ++i) columns.push_back(by_record[i] / model_.weight[i]);
  for (const RandomTerm* random : model_.random) {
    const Factor& term = random->factor;
    const std::vector<double> sums = sum_by(term.level, term.levels);
    for (Index i = 0; i < records_; ++i) columns.push_back(sums[term.level[i]]);
  }
  return columns;
}

/// Turns U into P.
std::vector<double> MixedSolver::traces() {
  algebra_.solve_left({factor_}, white_);
  algebra_.invert(factor_);
  if (fixed_ > 0) algebra_.multiply_self({white_.corner(records_, fixed_)}, {-1, 1}, factor_);
  algebra_.run(TraceColumns{terms_, factor_, term_sums_});
  return to_vector(shaped(algebra_.download(term_sums_), term_sums_.rows).rowwise().sum());
}

Derivatives MixedSolver::derivatives() {
  const Matrix first = by_term_.column_block({0, 1});
  algebra_.copy(algebra_.download(white_.column_block({fixed_, fixed_ + 1})).data(), records_,
                first);
  algebra_.solve_left({factor_}, first);
  const std::vector<double> py =
      to_vector(shaped(algebra_.download(first), records_) * residual_norm_);
  const std::vector<double> kpy = times_terms(py);
  algebra_.copy(kpy.data(), records_, by_term_);
  whiten(by_term_, overlap_);
  const std::vector<double> whitened = algebra_.download(by_term_);

  Derivatives result;
  result.information =
      to_vector(shaped(whitened, records_).transpose() * shaped(whitened, records_) / 2);
  result.trace = traces();
  result.gradient = to_vector((shaped(kpy, records_).transpose() * shaped(py, records_) -
                               shaped(result.trace, term_sums_.rows)) /
                              2);
  team_.poll();
  return result;
}

Projections MixedSolver::project(const Table& vectors, const std::function<void(Index)>& advance) {
  constexpr Index kAtOnce = 2048;
  if (vectors_.data == nullptr) {
    vectors_ = algebra_.allocate(records_, kAtOnce);
    vector_sums_ = algebra_.allocate(fixed_ + 1, kAtOnce + kAtOnce);
  }
  Projections result;
  for (Index batch = 0; batch < ceil_div(vectors.columns, kAtOnce); ++batch) {
    const Range columns = Range{0, vectors.columns}.piece(batch, kAtOnce);
    const Matrix whitened = vectors_.corner(records_, columns.size());
    const Matrix overlap = vector_sums_.corner(fixed_ + 1, columns.size());
    const Matrix squares{&vector_sums_(0, kAtOnce), columns.size(), 1, columns.size()};
    algebra_.fill(whitened, [&](Index column, Range rows, double* out) {
      vectors.read(columns.first + column, rows, out);
    });
    whiten(whitened, overlap);
    algebra_.run(SquareColumns{whitened, squares.data});
    for (const double cell :
         algebra_.download(overlap.block({fixed_, fixed_ + 1}, {0, columns.size()}))) {
      result.with_records.push_back(cell * residual_norm_);
    }
    for (const double cell : algebra_.download(squares)) result.with_itself.push_back(cell);
    team_.poll();
    advance(columns.size());
  }
  return result;
}

FixedEstimates MixedSolver::fixed_estimates() {
  if (fixed_ == 0) return {};
  const Matrix triangle = small_.corner(fixed_, fixed_);
  const Matrix estimate = small_.block({0, fixed_}, {fixed_, fixed_ + 1});
  algebra_.solve_left({triangle}, estimate);
  algebra_.invert(triangle);
  algebra_.run(Mirror{triangle});
  FixedEstimates result{algebra_.download(estimate), algebra_.download(triangle)};
  for (Index k = model_.fixed->coefficients; k < fixed_; ++k)
    result.covariance[k * fixed_ + k] -= kAbsorbedVariance;
  return result;
}

}  // namespace cubreed
