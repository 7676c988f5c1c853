#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "bind_input.h"
#include "core/backend.h"
#include "core/base/team.h"
#include "core/genotypes/genotype_view.h"

// Conversions that the bindings share.
namespace cubreed {

/// Of a genotype object (R/geno_object.R), which must outlive the view.
inline GenotypeView genotype_view(const Input& genotypes) {
  const GenotypeShape shape{genotypes["ids"].size(), genotypes["map"]["marker"].size(),
                            genotypes["codes_per_allele"].integer(1, Dosages::kMissing - 1)};
  return {shape, genotypes["codes"].sized(shape.column_bytes() * shape.markers).bytes()};
}

inline GenotypeView genotype_view(SEXP genotypes) {
  return genotype_view({genotypes, "genotypes"});
}

/// Of genotypes that must have so many markers.
inline GenotypeView genotype_view(const Input& genotypes, Index markers) {
  genotypes["map"]["marker"].sized(markers);
  return genotype_view(genotypes);
}

constexpr int kMostThreads = 1024;

inline int to_ploidy(const Input& ploidy) { return ploidy.integer(1, 32); }

/// Of a double matrix, which must outlive the view.
inline Matrix matrix_view(SEXP matrix) { return Input(matrix, "matrix").matrix(); }

inline Table matrix_table(Matrix cells) {
  return {cells.rows, cells.columns, [cells](Index k, Range rows, double* out) {
            std::copy_n(&cells(rows.first, k), rows.size(), out);
          }};
}

/// Its cells are not set. If R has no room for it, the caller's destructors still run.
inline Rcpp::RObject new_matrix(Index rows, Index columns, SEXPTYPE type = REALSXP) {
  return Rcpp::unwindProtect(
      [&] { return Rf_allocMatrix(type, static_cast<int>(rows), static_cast<int>(columns)); });
}

/// Done here, since R would copy a large result to set them.
inline void set_attributes(Rcpp::RObject& object, const Rcpp::List& attributes) {
  if (attributes.size() == 0) return;
  const auto names = Rcpp::as<std::vector<std::string>>(attributes.names());
  for (std::size_t k = 0; k < names.size(); ++k) object.attr(names[k]) = attributes[k];
}

/// Zeroed storage for genotypes of this shape.
inline Rcpp::RawVector packed_storage(const GenotypeShape& shape) {
  return Rcpp::RawVector(static_cast<R_xlen_t>(shape.column_bytes() * shape.markers));
}

/// `name` is "cuda" or an instruction set of the CPU.
inline std::unique_ptr<Backend> named_backend(const std::string& name) {
  return name == "cuda" ? cuda_backend() : cpu_backend(name);
}

/// Runs `work(team)`. It allocates nothing from R: a failure there would jump over the join.
template <class Work>
auto with_team(int threads, const Work& work) {
  Team team(std::clamp(threads, 1, kMostThreads), Rcpp::checkUserInterrupt);
  return work(team);
}

/// Where and how a job runs: the list from engine_job() in R/run_context.R.
struct Job {
  std::unique_ptr<Backend> backend;
  int threads;
  Index tile;
  std::function<void(double)> progress;

  explicit Job(SEXP settings) : Job(Input(settings, "settings")) {}

  explicit Job(const Input& settings)
      : backend(named_backend(settings["backend"].text())),
        threads(settings["threads"].integer(1, kMostThreads)),
        tile(settings["tile"].integer(0)),
        progress([report = settings["progress"].function()](double share) { report(share); }) {}
};

}  // namespace cubreed
