#include <algorithm>
#include <numeric>

#include "bindings.h"
#include "core/base/large_vectors.h"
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

/// One trait's X: its `dense` columns, and then its sparse ones. R counts these from 1.
struct TraitCells {
  TraitCells(const Input& from, Index observations)
      : levels(from["levels"].integer(0)),
        dense(from["dense"].matrix()),
        observation(from["observation"].sized(dense.rows).integers(1, observations)),
        value(from["sparse"]["value"].numbers()),
        row(from["sparse"]["row"].sized(cells()).integers(1, dense.rows)),
        column(from["sparse"]["column"].sized(cells()).integers(1, levels - dense.columns)) {}

  Index cells() const { return static_cast<Index>(value.size()); }

  /// Calls `visit(observation, effect, value)` for each cell that is not zero, counting from zero.
  template <class Visit>
  void for_each(const Visit& visit) const {
    const auto width = static_cast<int>(dense.columns);
    for (Index i = 0; i < dense.rows; ++i) {
      for (int k = 0; k < width; ++k) {
        if (dense(i, k) != 0) visit(observation[i] - 1, k, dense(i, k));
      }
    }
    for (Index k = 0; k < cells(); ++k)
      visit(observation[row[k] - 1] - 1, width + column[k] - 1, value[k]);
  }

  int levels;
  cubreed::Matrix dense;
  cubreed::Integers observation;
  cubreed::Doubles value;
  cubreed::Integers row;
  cubreed::Integers column;
};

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

/// The first position among `numbers` of each one up to the highest, or NA. Both count from 1.
// [[Rcpp::export(rng = false)]]
Rcpp::IntegerVector cpp_first_positions(SEXP numbers) {
  const cubreed::Integers codes = Input(numbers, "numbers").integers(1);
  Rcpp::IntegerVector first(codes.empty() ? 0 : *std::max_element(codes.begin(), codes.end()),
                            NA_INTEGER);
  for (auto at = static_cast<int>(codes.size()); at > 0; --at) first[codes[at - 1] - 1] = at;
  return first;
}

/// Joins the fixed effects of several `traits`, each from fixed_equations() with the `observation`
/// of each of its records, into the cells of one X, sorted by its `count` observations.
// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_stack_fixed(SEXP traits, SEXP count) {
  const Index observations = Input(count, "count").integer(1);
  const Input given(traits, "traits");
  std::vector<TraitCells> all;
  Index records = 0;
  for (const Input& trait : given.elements())
    records += all.emplace_back(trait, observations).dense.rows;
  given.require(records == observations, "does not have a record for each observation");
  const auto for_each_cell = [&](const auto& visit) {
    int before = 0;
    for (const TraitCells& trait : all) {
      trait.for_each([&](int row, int effect, double x) { visit(row, before + effect, x); });
      before += trait.levels;
    }
  };
  std::vector<Index> next = cubreed::large_zeros<Index>(observations + 1);
  for_each_cell([&](int row, int, double) { ++next[row + 1]; });
  std::partial_sum(next.begin(), next.end(), next.begin());
  Rcpp::IntegerVector observation(Rcpp::no_init(next.back()));
  Rcpp::IntegerVector level(Rcpp::no_init(next.back()));
  Rcpp::NumericVector value(Rcpp::no_init(next.back()));
  for_each_cell([&](int row, int effect, double x) {
    const Index at = next[row]++;
    observation[at] = row;
    level[at] = effect;
    value[at] = x;
  });
  return List::create(Named("observation") = observation, Named("level") = level,
                      Named("value") = value);
}
