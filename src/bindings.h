#pragma once

#include <Rcpp/Lightest>
#include <memory>
#include <string>

#include "core/backend.h"
#include "core/genotype_view.h"
#include "core/team.h"

// Conversions that the bindings share. R has checked every argument before it gets here.
namespace cubreed {

/// Of a genotype object (R/genotypes.R), which must outlive the view.
inline GenotypeView genotype_view(const Rcpp::List& genotypes) {
  const Rcpp::List map = genotypes["map"];
  const GenotypeShape shape{Rf_xlength(genotypes["ids"]), Rf_xlength(map["marker"]),
                            Rcpp::as<int>(genotypes["codes_per_allele"])};
  return {shape, RAW(genotypes["codes"])};
}

/// Zeroed storage for genotypes of this shape.
inline Rcpp::RawVector packed_storage(const GenotypeShape& shape) {
  return Rcpp::RawVector(static_cast<R_xlen_t>(shape.column_bytes() * shape.markers));
}

/// `name` is "cuda" or an instruction set of the CPU.
inline std::unique_ptr<Backend> named_backend(const std::string& name) {
  return name == "cuda" ? cuda_backend() : cpu_backend(name);
}

/// Runs `job(team)`. The job allocates nothing from R: a failure there would jump over the join.
template <class Job>
auto with_team(int threads, const Job& job) {
  Team team(threads, Rcpp::checkUserInterrupt);
  return job(team);
}

}  // namespace cubreed
