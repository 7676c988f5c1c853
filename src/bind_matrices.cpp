#include <vector>

#include "bindings.h"
#include "core/base/pages.h"
#include "core/linalg/covariance.h"
#include "core/linalg/principal_components.h"
#include "core/linalg/tables.h"
#include "core/relationship/grm_file.h"
#include "core/relationship/relationship_analysis.h"

using cubreed::Index;
using cubreed::Input;
using cubreed::Job;
using cubreed::matrix_view;
using cubreed::Table;
using cubreed::Team;
using cubreed::with_team;
using Rcpp::List;
using Rcpp::Named;

namespace {

cubreed::NumericColumn numeric_column(const Input& cells, Index first) {
  if (cells.double_cells() != nullptr) return {cells.double_cells() + first, nullptr};
  return {nullptr, cells.integer_cells() + first};
}

/// Reads the list that as_table() in R/rel_covariance.R makes. Its `cells` are genotypes, a list of
/// columns or a matrix.
Table to_table(SEXP given, const Input& rows = {R_NilValue, "rows"}) {
  const Input table(given, "table");
  const Input cells = table["cells"];
  const int height = table["rows"].integer(0);
  const Index width = table["columns"].integer(0);
  const cubreed::RowChoice choice{height, rows.indices(height)};
  if (cells.inherits("cubreed_genotypes")) {
    cells["ids"].sized(height);
    return cubreed::genotype_table(cubreed::genotype_view(cells, width), choice);
  }
  std::vector<cubreed::NumericColumn> columns;
  if (cells.is_list()) {
    for (const Input& column : cells.sized(width).elements())
      columns.push_back(numeric_column(column.sized(height), 0));
  } else {
    cells.sized(height * width);
    for (Index k = 0; k < width; ++k) columns.push_back(numeric_column(cells, k * height));
  }
  return cubreed::numeric_table(columns, NA_INTEGER, choice);
}

cubreed::Matrix square_view(SEXP matrix) { return Input(matrix, "relationship").square(); }

List from_components(const cubreed::Components& components) {
  return List::create(Named("eigenvalue") = components.eigenvalue,
                      Named("vectors") = components.vectors, Named("total") = components.total);
}

}  // namespace

// [[Rcpp::export(rng = false)]]
std::vector<int> cpp_complete_rows(SEXP table, int threads) {
  const Table source = to_table(table);
  return with_team(threads, [&](Team& team) { return cubreed::complete_rows(source, team); });
}

// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_column_means(SEXP table, SEXP settings) {
  const Job job(settings);
  const Table source = to_table(table);
  const cubreed::ColumnSummary summary = with_team(job.threads, [&](Team& team) {
    return cubreed::summarise_columns(source, *job.backend->product_engine(job.tile, team), team);
  });
  std::vector<double> mean;
  mean.reserve(summary.centre.size());
  for (const cubreed::ColumnCentre& centre : summary.centre)
    mean.push_back(centre.pivot + centre.shift);
  return List::create(Named("mean") = mean, Named("count") = summary.count);
}

// [[Rcpp::export(rng = false)]]
SEXP cpp_covariance(SEXP x, SEXP y, SEXP request, SEXP settings) {
  const Job job(settings);
  const Input wanted(request, "request");
  const Table left = to_table(x, wanted["rows"]);
  const Table other = Rf_isNull(y) ? Table{} : to_table(y, wanted["rows"]);
  const Table& right = Rf_isNull(y) ? left : other;
  Input(y, "y").require(right.rows == left.rows, "does not have as many rows as x");
  const cubreed::CovariancePlan plan{wanted["correlation"].flag(), wanted["pairwise"].flag(),
                                     NA_REAL};
  Rcpp::RObject result = cubreed::new_matrix(left.columns, right.columns);
  const cubreed::Matrix cells = matrix_view(result);
  const bool found_constant = with_team(job.threads, [&](Team& team) {
    cubreed::MatrixSink sink(cells, team);
    const auto engine = job.backend->product_engine(job.tile, team);
    cubreed::Multiplier multiplier(*engine, sink, job.progress);
    return cubreed::compute_covariance(left, right, plan, multiplier, team);
  });
  if (found_constant) wanted["on_constant"].function()();
  cubreed::set_attributes(result, List(request)["attributes"]);
  return result;
}

// [[Rcpp::export(rng = false)]]
void cpp_write_triangle(SEXP matrix, const std::string& path) {
  const Table table = cubreed::matrix_table(square_view(matrix));
  with_team(1, [&](Team& team) { cubreed::write_triangle(table, path, team); });
}

// [[Rcpp::export(rng = false)]]
void cpp_write_constant_triangle(int size, double value, const std::string& path) {
  const Table table{size, size, [value](Index, cubreed::Range rows, double* out) {
                      std::fill_n(out, rows.size(), value);
                    }};
  with_team(1, [&](Team& team) { cubreed::write_triangle(table, path, team); });
}

// [[Rcpp::export(rng = false)]]
SEXP cpp_read_triangle(const std::string& path, int size, const Rcpp::List& attributes,
                       int threads) {
  Rcpp::RObject result = cubreed::new_matrix(size, size);
  const cubreed::Matrix cells = matrix_view(result);
  with_team(threads, [&](Team& team) { cubreed::read_triangle(path, cells, team); });
  cubreed::set_attributes(result, attributes);
  return result;
}

// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_survey_matrix(SEXP matrix, int threads) {
  const cubreed::Matrix cells = square_view(matrix);
  const cubreed::MatrixSurvey survey =
      with_team(threads, [&](Team& team) { return cubreed::survey_matrix(cells, team); });
  return List::create(Named("not_finite") = static_cast<double>(survey.not_finite + 1),
                      Named("most_asymmetric") = static_cast<double>(survey.most_asymmetric + 1));
}

// [[Rcpp::export(rng = false)]]
bool cpp_eigenvalues_exceed(SEXP matrix, double bound, SEXP settings) {
  const Job job(settings);
  const cubreed::Matrix cells = square_view(matrix);
  return with_team(job.threads, [&](Team& team) {
    return cubreed::eigenvalues_exceed(cells, bound, *job.backend->algebra(team), team);
  });
}

// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_principal_components(SEXP matrix, SEXP count, bool partial, SEXP settings) {
  const Job job(settings);
  const cubreed::Matrix cells = square_view(matrix);
  const int wanted = Input(count, "n").integer(1, partial ? cells.rows / 20 : cells.rows);
  const auto find = partial ? cubreed::leading_components : cubreed::principal_components;
  return from_components(with_team(job.threads, [&](Team& team) {
    return find(cells, wanted, *job.backend->algebra(team), team);
  }));
}

// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_negative_components(SEXP matrix, SEXP settings) {
  const Job job(settings);
  const cubreed::Matrix cells = square_view(matrix);
  return from_components(with_team(job.threads, [&](Team& team) {
    return cubreed::negative_components(cells, *job.backend->algebra(team));
  }));
}

// [[Rcpp::export(rng = false)]]
std::vector<double> cpp_similar_pairs(SEXP matrix, double threshold, int most) {
  const cubreed::Matrix cells = square_view(matrix);
  return with_team(
      1, [&](Team& team) { return cubreed::similar_pairs(cells, threshold, most, team); });
}

// [[Rcpp::export(rng = false)]]
SEXP cpp_scaled_submatrix(SEXP matrix, SEXP individuals, SEXP scales, int threads) {
  const cubreed::Matrix from = square_view(matrix);
  const Index size = Rf_xlength(individuals);
  const cubreed::Integers rows = Input(individuals, "individuals").indices(from.rows);
  const cubreed::Doubles scale = Input(scales, "scales").sized(size).finite();
  Rcpp::RObject result = cubreed::new_matrix(size, size);
  const cubreed::Matrix to = matrix_view(result);
  cubreed::prefer_huge_pages(to.data, size * size * Index{sizeof(double)});
  with_team(threads, [&](Team& team) {
    team.for_each(size, [&](Index k) {
      for (Index i = 0; i < size; ++i) to(i, k) = from(rows[i], rows[k]) * (scale[i] * scale[k]);
    });
  });
  return result;
}
