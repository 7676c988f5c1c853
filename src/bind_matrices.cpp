#include <vector>

#include "bindings.h"
#include "core/covariance.h"
#include "core/grm_file.h"
#include "core/pages.h"
#include "core/relationship_analysis.h"
#include "core/tables.h"

using cubreed::Index;
using cubreed::Job;
using cubreed::matrix_view;
using cubreed::Table;
using cubreed::Team;
using cubreed::with_team;
using Rcpp::List;
using Rcpp::Named;

namespace {

cubreed::NumericColumn numeric_column(SEXP vector, Index first) {
  if (TYPEOF(vector) == REALSXP) return {REAL(vector) + first, nullptr};
  return {nullptr, INTEGER(vector) + first};
}

/// From as_table() in R/covariance.R. Its `cells` are genotypes, a list of columns or a matrix.
Table to_table(const List& table, const std::vector<int>& rows = {}) {
  SEXP cells = table["cells"];
  const cubreed::RowChoice choice{Rcpp::as<int>(table["rows"]), rows};
  if (Rf_inherits(cells, "cubreed_genotypes"))
    return cubreed::genotype_table(cubreed::genotype_view(cells), choice);
  std::vector<cubreed::NumericColumn> columns(Rcpp::as<int>(table["columns"]));
  for (Index k = 0; k < static_cast<Index>(columns.size()); ++k) {
    columns[k] = TYPEOF(cells) == VECSXP ? numeric_column(VECTOR_ELT(cells, k), 0)
                                         : numeric_column(cells, k * choice.available);
  }
  return cubreed::numeric_table(columns, NA_INTEGER, choice);
}

List from_components(const cubreed::Components& components) {
  return List::create(Named("eigenvalue") = components.eigenvalue,
                      Named("vectors") = components.vectors, Named("total") = components.total);
}

}  // namespace

// [[Rcpp::export(rng = false)]]
std::vector<int> cpp_complete_rows(const Rcpp::List& table, int threads) {
  const Table source = to_table(table);
  return with_team(threads, [&](Team& team) { return cubreed::complete_rows(source, team); });
}

// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_column_means(const Rcpp::List& table, const Rcpp::List& settings) {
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
SEXP cpp_covariance(const Rcpp::List& x, SEXP y, const Rcpp::List& request,
                    const Rcpp::List& settings) {
  const Job job(settings);
  const auto rows = Rcpp::as<std::vector<int>>(request["rows"]);
  const Table left = to_table(x, rows);
  const Table other = Rf_isNull(y) ? Table{} : to_table(y, rows);
  const Table& right = Rf_isNull(y) ? left : other;
  const cubreed::CovariancePlan plan{request["correlation"], request["pairwise"], NA_REAL};
  Rcpp::RObject result = cubreed::new_matrix(left.columns, right.columns);
  const cubreed::Matrix cells = matrix_view(result);
  const bool found_constant = with_team(job.threads, [&](Team& team) {
    cubreed::MatrixSink sink(cells, team);
    const auto engine = job.backend->product_engine(job.tile, team);
    cubreed::Multiplier multiplier(*engine, sink, job.progress);
    return cubreed::compute_covariance(left, right, plan, multiplier, team);
  });
  if (found_constant) Rcpp::as<Rcpp::Function>(request["on_constant"])();
  cubreed::set_attributes(result, request["attributes"]);
  return result;
}

// [[Rcpp::export(rng = false)]]
void cpp_write_triangle(const Rcpp::NumericMatrix& matrix, const std::string& path) {
  const cubreed::Matrix cells = matrix_view(matrix);
  const Table table{cells.rows, cells.rows, [cells](Index k, cubreed::Range rows, double* out) {
                      std::copy_n(&cells(rows.first, k), rows.size(), out);
                    }};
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
Rcpp::List cpp_survey_matrix(const Rcpp::NumericMatrix& matrix, int threads) {
  const cubreed::Matrix cells = matrix_view(matrix);
  const cubreed::MatrixSurvey survey =
      with_team(threads, [&](Team& team) { return cubreed::survey_matrix(cells, team); });
  return List::create(Named("not_finite") = static_cast<double>(survey.not_finite + 1),
                      Named("most_asymmetric") = static_cast<double>(survey.most_asymmetric + 1));
}

// [[Rcpp::export(rng = false)]]
bool cpp_eigenvalues_exceed(const Rcpp::NumericMatrix& matrix, double bound,
                            const Rcpp::List& settings) {
  const Job job(settings);
  const cubreed::Matrix cells = matrix_view(matrix);
  return with_team(job.threads, [&](Team& team) {
    return cubreed::eigenvalues_exceed(cells, bound, *job.backend->algebra(team), team);
  });
}

// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_principal_components(const Rcpp::NumericMatrix& matrix, int count,
                                    const Rcpp::List& settings) {
  const Job job(settings);
  const cubreed::Matrix cells = matrix_view(matrix);
  return from_components(with_team(job.threads, [&](Team& team) {
    return cubreed::principal_components(cells, count, *job.backend->algebra(team), team);
  }));
}

// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_negative_components(const Rcpp::NumericMatrix& matrix, const Rcpp::List& settings) {
  const Job job(settings);
  const cubreed::Matrix cells = matrix_view(matrix);
  return from_components(with_team(job.threads, [&](Team& team) {
    return cubreed::negative_components(cells, *job.backend->algebra(team));
  }));
}

// [[Rcpp::export(rng = false)]]
std::vector<double> cpp_similar_pairs(const Rcpp::NumericMatrix& matrix, double threshold,
                                      int most) {
  const cubreed::Matrix cells = matrix_view(matrix);
  return with_team(
      1, [&](Team& team) { return cubreed::similar_pairs(cells, threshold, most, team); });
}

// [[Rcpp::export(rng = false)]]
SEXP cpp_scaled_submatrix(const Rcpp::NumericMatrix& matrix, const std::vector<int>& rows,
                          const std::vector<double>& scale, int threads) {
  const auto size = static_cast<Index>(rows.size());
  Rcpp::RObject result = cubreed::new_matrix(size, size);
  const cubreed::Matrix from = matrix_view(matrix);
  const cubreed::Matrix to = matrix_view(result);
  cubreed::prefer_huge_pages(to.data, size * size * Index{sizeof(double)});
  with_team(threads, [&](Team& team) {
    team.for_each(size, [&](Index k) {
      for (Index i = 0; i < size; ++i) to(i, k) = from(rows[i], rows[k]) * (scale[i] * scale[k]);
    });
  });
  return result;
}
