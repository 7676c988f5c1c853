#pragma once

#include <Rcpp/Lightest>
#include <memory>
#include <string>
#include <vector>

#include "core/backend.h"
#include "core/genotype_view.h"
#include "core/record_model.h"
#include "core/team.h"

// Conversions that the bindings share. R has checked every argument before it gets here.
namespace cubreed {

using Doubles = std::vector<double>;
using Integers = std::vector<int>;

/// Of a genotype object (R/genotypes.R), which must outlive the view.
inline GenotypeView genotype_view(const Rcpp::List& genotypes) {
  const Rcpp::List map = genotypes["map"];
  const GenotypeShape shape{Rf_xlength(genotypes["ids"]), Rf_xlength(map["marker"]),
                            Rcpp::as<int>(genotypes["codes_per_allele"])};
  return {shape, RAW(genotypes["codes"])};
}

/// Of a double matrix, which must outlive the view.
inline Matrix matrix_view(SEXP matrix) {
  return {REAL(matrix), Rf_nrows(matrix), Rf_ncols(matrix), Rf_nrows(matrix)};
}

/// Its cells are not set.
inline Rcpp::RObject new_matrix(Index rows, Index columns) {
  return Rf_allocMatrix(REALSXP, static_cast<int>(rows), static_cast<int>(columns));
}

/// Done here, since R would copy a large result to set them.
inline void set_attributes(Rcpp::RObject& object, const Rcpp::List& attributes) {
  if (attributes.size() == 0) return;
  const auto names = Rcpp::as<std::vector<std::string>>(attributes.names());
  for (std::size_t k = 0; k < names.size(); ++k) object.attr(names[k]) = attributes[k];
}

/// From the `engine` of record_model() in R/record_model.R.
inline RecordModel record_model(const Rcpp::List& from) {
  RecordModel model{Rcpp::as<Doubles>(from["response"]),
                    Rcpp::as<Doubles>(from["weight"]),
                    Rf_ncols(from["basis"]),
                    Rcpp::as<Doubles>(from["basis"]),
                    Rcpp::as<bool>(from["has_flat_term"]),
                    {}};
  for (const Rcpp::List term : Rcpp::as<Rcpp::List>(from["terms"])) {
    model.terms.push_back(
        {Rcpp::as<std::vector<int>>(term["level"]), Rcpp::as<int>(term["levels"])});
  }
  return model;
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
  Team team(threads, Rcpp::checkUserInterrupt);
  return work(team);
}

/// Where and how a job runs: the list from engine_job() in R/jobs.R.
struct Job {
  std::unique_ptr<Backend> backend;
  int threads;
  Index tile;
  std::function<void(double)> progress;

  explicit Job(const Rcpp::List& settings)
      : backend(named_backend(Rcpp::as<std::string>(settings["backend"]))),
        threads(Rcpp::as<int>(settings["threads"])),
        tile(Rcpp::as<int>(settings["tile"])),
        progress([report = Rcpp::as<Rcpp::Function>(settings["progress"])](double share) {
          report(share);
        }) {}
};

}  // namespace cubreed
