#include <algorithm>

#include "bindings.h"
#include "core/fixed/column_factor.h"
#include "core/fixed/echelon.h"

// The sparse columns of the fixed effects, for R/model_fixed_sparse.R. All numbering is from zero.
using cubreed::Index;
using cubreed::Input;
using cubreed::fixed::Compressed;
using Rcpp::List;
using Rcpp::Named;

namespace {

List from_compressed(const Compressed& matrix) {
  return List::create(Named("rows") = static_cast<int>(matrix.rows), Named("start") = matrix.start,
                      Named("row") = matrix.row, Named("value") = matrix.value);
}

}  // namespace

/// It takes one thread, so that no digit of a chain depends on their number.
// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_factor_columns(SEXP columns, SEXP weight, int absorbed,
                              const Rcpp::Function& check_cells) {
  const Compressed x = Compressed::read(Input(columns, "columns"));
  const cubreed::Doubles weights = Input(weight, "weight").sized(x.rows).positive();
  const auto host = cubreed::cpu_backend(cubreed::cpu_instruction_sets().back());
  const auto found = cubreed::with_team(1, [&](cubreed::Team& team) {
    const auto algebra = host->algebra(team);
    const auto check = [&](double cells) { check_cells(cells); };
    return cubreed::fixed::factor_columns(x, weights, absorbed, {*algebra, team, check});
  });
  return List::create(Named("norm") = found.norm, Named("kept") = found.kept,
                      Named("order") = found.order, Named("root") = from_compressed(found.root),
                      Named("doubtful") = found.doubtful,
                      Named("null") = from_compressed(found.null));
}

// [[Rcpp::export(rng = false)]]
std::vector<int> cpp_last_dependent(SEXP vectors) {
  return cubreed::fixed::last_dependent(Compressed::read(Input(vectors, "vectors")));
}

/// The `coefficients` and `residuals` of each of the `responses`, by weighted least squares.
// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_regress_on_columns(SEXP columns, SEXP weight, SEXP responses) {
  const cubreed::Matrix given = Input(responses, "responses").matrix();
  const cubreed::Doubles weights = Input(weight, "weight").sized(given.rows).positive();
  const auto sparse = cubreed::fixed::SparseColumns::read(Input(columns, "columns"), given.rows);
  const Rcpp::RObject coefficients = cubreed::new_matrix(sparse.columns(), given.columns);
  const Rcpp::RObject residuals = cubreed::new_matrix(given.rows, given.columns);
  for (Index k = 0; k < given.columns; ++k) {
    Rcpp::checkUserInterrupt();
    double* y = REAL(residuals) + k * given.rows;
    std::copy_n(&given(0, k), given.rows, y);
    sparse.regress(weights, y, REAL(coefficients) + k * sparse.columns());
  }
  return List::create(Named("coefficients") = coefficients, Named("residuals") = residuals);
}

/// The sums of the rows of `columns` in each `level`, which counts from 1, as a factor's codes do.
// [[Rcpp::export(rng = false)]]
SEXP cpp_sum_within(SEXP columns, SEXP level) {
  const cubreed::Matrix given = Input(columns, "columns").matrix();
  const cubreed::Integers codes =
      Input(level, "level").filled().sized(given.rows).integers(1, given.rows);
  const Index levels = *std::max_element(codes.begin(), codes.end());
  Rcpp::RObject result = cubreed::new_matrix(levels, given.columns);
  for (Index k = 0; k < given.columns; ++k) {
    std::vector<double> sums(levels);
    for (Index i = 0; i < given.rows; ++i) sums[codes[i] - 1] += given(i, k);
    std::copy(sums.begin(), sums.end(), REAL(result) + k * levels);
  }
  return result;
}
