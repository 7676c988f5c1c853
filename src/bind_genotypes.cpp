#include <vector>

#include "bindings.h"
#include "core/genotype_summary.h"
#include "core/hardy_weinberg.h"
#include "core/packing.h"
#include "core/simulation.h"

using cubreed::genotype_view;
using cubreed::GenotypeShape;
using cubreed::GenotypeView;
using cubreed::packed_storage;
using cubreed::Team;
using cubreed::with_team;
using Rcpp::Named;

namespace {

/// Calls `job(cells, missing)` for an integer or a double matrix.
template <class Job>
auto with_cells(SEXP matrix, const Job& job) {
  return TYPEOF(matrix) == INTSXP ? job(INTEGER(matrix), NA_INTEGER) : job(REAL(matrix), NA_REAL);
}

}  // namespace

// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_survey_counts(SEXP counts, int ploidy) {
  const cubreed::CountSurvey survey = with_cells(counts, [&](auto* cells, auto missing) {
    return with_team(1, [&](Team& team) {
      return cubreed::survey_counts(cells, Rf_xlength(counts), missing, ploidy, team);
    });
  });
  return Rcpp::List::create(Named("first_invalid") = static_cast<double>(survey.first_invalid + 1),
                            Named("whole") = survey.whole);
}

// [[Rcpp::export(rng = false)]]
Rcpp::RawVector cpp_pack_counts(SEXP counts, int codes_per_allele, int threads) {
  const GenotypeShape shape{Rf_nrows(counts), Rf_ncols(counts), codes_per_allele};
  Rcpp::RawVector packed = packed_storage(shape);
  with_cells(counts, [&](auto* cells, auto missing) {
    with_team(threads, [&](Team& team) {
      cubreed::pack_counts(cells, missing, shape, team, packed.begin());
    });
  });
  return packed;
}

// [[Rcpp::export(rng = false)]]
SEXP cpp_unpack_counts(const Rcpp::List& genotypes, int threads) {
  const GenotypeView view = genotype_view(genotypes);
  const Rcpp::RObject counts =
      Rf_allocMatrix(view.has_dosages() ? REALSXP : INTSXP, static_cast<int>(view.individuals),
                     static_cast<int>(view.markers));
  with_cells(counts, [&](auto* cells, auto missing) {
    with_team(threads, [&](Team& team) { cubreed::unpack_counts(view, missing, team, cells); });
  });
  return counts;
}

// [[Rcpp::export(rng = false)]]
Rcpp::RawVector cpp_subset_genotypes(const Rcpp::List& genotypes,
                                     const std::vector<int>& individuals,
                                     const std::vector<int>& markers,
                                     const std::vector<int>& turned, int threads) {
  const GenotypeView view = genotype_view(genotypes);
  const auto ploidy = Rcpp::as<int>(genotypes["ploidy"]);
  Rcpp::RawVector packed =
      packed_storage({static_cast<cubreed::Index>(individuals.size()),
                      static_cast<cubreed::Index>(markers.size()), view.codes_per_allele});
  with_team(threads, [&](Team& team) {
    cubreed::subset_genotypes(view, {individuals, markers, turned, ploidy}, team, packed.begin());
  });
  return packed;
}

// [[Rcpp::export(rng = false)]]
Rcpp::RawVector cpp_mark_heterozygotes(const Rcpp::List& genotypes, int threads) {
  const GenotypeView view = genotype_view(genotypes);
  Rcpp::RawVector packed = packed_storage(view);
  with_team(threads, [&](Team& team) { cubreed::mark_heterozygotes(view, team, packed.begin()); });
  return packed;
}

// [[Rcpp::export(rng = false)]]
Rcpp::RawVector cpp_stack_genotypes(const Rcpp::List& parts, int individuals, int codes_per_allele,
                                    int threads) {
  std::vector<GenotypeView> views;
  for (const Rcpp::List part : parts) views.push_back(genotype_view(part));
  const GenotypeShape shape{individuals, views.front().markers, codes_per_allele};
  Rcpp::RawVector packed = packed_storage(shape);
  with_team(threads,
            [&](Team& team) { cubreed::stack_genotypes(views, shape, team, packed.begin()); });
  return packed;
}

// [[Rcpp::export(rng = false)]]
std::vector<double> cpp_hardy_weinberg(const std::vector<double>& individuals,
                                       const std::vector<double>& copies,
                                       const std::vector<double>& heterozygotes, int threads) {
  std::vector<double> p(copies.size());
  with_team(threads, [&](Team& team) {
    team.for_each(static_cast<cubreed::Index>(p.size()), [&](cubreed::Index j) {
      p[j] = cubreed::hardy_weinberg_p(individuals[j], copies[j], heterozygotes[j]);
    });
  });
  return p;
}

// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_summarise_markers(const Rcpp::List& genotypes, const std::vector<int>& individuals,
                                 int threads) {
  const GenotypeView view = genotype_view(genotypes);
  const cubreed::MarkerSummary summary = with_team(
      threads, [&](Team& team) { return cubreed::summarise_markers(view, individuals, team); });
  return Rcpp::List::create(Named("called") = summary.called, Named("mean") = summary.mean,
                            Named("variance") = summary.variance);
}

// [[Rcpp::export(rng = false)]]
std::vector<int> cpp_count_missing_calls(const Rcpp::List& genotypes, int threads) {
  const GenotypeView view = genotype_view(genotypes);
  return with_team(threads, [&](Team& team) { return cubreed::count_missing_calls(view, team); });
}

// [[Rcpp::export(rng = false)]]
std::vector<double> cpp_sum_over_missing_calls(const Rcpp::List& genotypes,
                                               const std::vector<double>& weight, int threads) {
  const GenotypeView view = genotype_view(genotypes);
  return with_team(threads,
                   [&](Team& team) { return cubreed::sum_over_missing_calls(view, weight, team); });
}

// [[Rcpp::export(rng = false)]]
bool cpp_has_fractions(const Rcpp::List& genotypes) {
  const GenotypeView view = genotype_view(genotypes);
  return with_team(1, [&](Team& team) { return cubreed::has_fractions(view, team); });
}

// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_project(const Rcpp::List& genotypes, const std::vector<double>& mean,
                       const std::vector<double>& effect, const std::vector<double>& weight,
                       int threads) {
  const GenotypeView view = genotype_view(genotypes);
  const cubreed::Projection projection = with_team(
      threads, [&](Team& team) { return cubreed::project(view, mean, effect, team, weight); });
  return Rcpp::List::create(Named("value") = projection.value,
                            Named("sum_of_squares") = projection.sum_of_squares);
}

// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_simulate_population(const Rcpp::List& settings, int threads) {
  const auto number = [&](const char* name) { return Rcpp::as<double>(settings[name]); };
  const cubreed::SimulationPlan plan{Rcpp::as<cubreed::Integers>(settings["breed"]),
                                     number("fst"),
                                     Rcpp::as<cubreed::Integers>(settings["chromosome"]),
                                     Rcpp::as<cubreed::Doubles>(settings["morgans"]),
                                     Rcpp::as<int>(settings["qtl"]),
                                     number("dominance"),
                                     number("dominance_sd"),
                                     number("missing_rate"),
                                     Rcpp::as<int>(settings["seed"])};
  Rcpp::RawVector packed = packed_storage({static_cast<cubreed::Index>(plan.breed.size() / 2),
                                           static_cast<cubreed::Index>(plan.position.size())});
  const cubreed::Simulation simulation = with_team(threads, [&](Team& team) {
    return cubreed::simulate_population(plan, team, packed.begin());
  });
  return Rcpp::List::create(
      Named("codes") = packed, Named("effect") = simulation.effect,
      Named("dominance") = simulation.dominance, Named("genetic_value") = simulation.genetic_value,
      Named("breeding_value") = simulation.breeding_value,
      Named("environment") = simulation.environment, Named("is_male") = simulation.is_male);
}
