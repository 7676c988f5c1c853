#include <set>
#include <vector>

#include "bindings.h"
#include "core/genotypes/genotype_summary.h"
#include "core/genotypes/hardy_weinberg.h"
#include "core/genotypes/packing.h"

using cubreed::Doubles;
using cubreed::genotype_view;
using cubreed::GenotypeShape;
using cubreed::GenotypeView;
using cubreed::Index;
using cubreed::Input;
using cubreed::Integers;
using cubreed::packed_storage;
using cubreed::Team;
using cubreed::with_team;
using Rcpp::Named;

namespace {

/// Calls `job(cells, missing)` for an integer or a double matrix.
template <class Job>
auto with_cells(SEXP matrix, const Job& job) {
  const bool has_integers = Input(matrix, "counts").integer_cells() != nullptr;
  return has_integers ? job(INTEGER(matrix), NA_INTEGER) : job(REAL(matrix), NA_REAL);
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
  const Input given(counts, "counts");
  const GenotypeShape shape{given.rows(), given.columns(), codes_per_allele};
  Rcpp::RawVector packed = packed_storage(shape);
  with_cells(counts, [&](auto* cells, auto missing) {
    with_team(threads, [&](Team& team) {
      cubreed::pack_counts(cells, missing, shape, team, packed.begin());
    });
  });
  return packed;
}

// [[Rcpp::export(rng = false)]]
SEXP cpp_unpack_counts(SEXP genotypes, int threads) {
  const GenotypeView view = genotype_view(genotypes);
  const Rcpp::RObject counts =
      cubreed::new_matrix(view.individuals, view.markers, view.has_dosages() ? REALSXP : INTSXP);
  with_cells(counts, [&](auto* cells, auto missing) {
    with_team(threads, [&](Team& team) { cubreed::unpack_counts(view, missing, team, cells); });
  });
  return counts;
}

// [[Rcpp::export(rng = false)]]
Rcpp::RawVector cpp_subset_genotypes(SEXP genotypes, SEXP individuals, SEXP markers, SEXP turned,
                                     int threads) {
  const Input from(genotypes, "genotypes");
  const GenotypeView view = genotype_view(from);
  const cubreed::Selection selection{
      Input(individuals, "individuals").indices(view.individuals),
      Input(markers, "markers").integers(-1, view.markers - 1),
      Input(turned, "turned").sized(Rf_xlength(markers)).integers(0, 1),
      cubreed::to_ploidy(from["ploidy"])};
  Rcpp::RawVector packed =
      packed_storage({Rf_xlength(individuals), Rf_xlength(markers), view.codes_per_allele});
  with_team(threads,
            [&](Team& team) { cubreed::subset_genotypes(view, selection, team, packed.begin()); });
  return packed;
}

// [[Rcpp::export(rng = false)]]
Rcpp::RawVector cpp_mark_heterozygotes(SEXP genotypes, int threads) {
  const GenotypeView view = genotype_view(genotypes);
  Input(genotypes, "genotypes").require(!view.has_dosages(), "has dosages");
  Rcpp::RawVector packed = packed_storage(view);
  with_team(threads, [&](Team& team) { cubreed::mark_heterozygotes(view, team, packed.begin()); });
  return packed;
}

// [[Rcpp::export(rng = false)]]
Rcpp::RawVector cpp_stack_genotypes(SEXP parts, int individuals, int codes_per_allele,
                                    int threads) {
  const Input given(parts, "genotypes");
  const std::vector<Input> each = given.filled().elements();
  const GenotypeShape shape{individuals, genotype_view(each.front()).markers, codes_per_allele};
  std::vector<GenotypeView> views;
  Index total = 0;
  for (const Input& source : each) {
    const GenotypeView& view = views.emplace_back(genotype_view(source, shape.markers));
    source.require(!view.has_dosages() || view.codes_per_allele == codes_per_allele,
                   "has dosages on another scale");
    total += view.individuals;
  }
  given.require(total == individuals, "do not have as many individuals as there are IDs");
  Rcpp::RawVector packed = packed_storage(shape);
  with_team(threads,
            [&](Team& team) { cubreed::stack_genotypes(views, shape, team, packed.begin()); });
  return packed;
}

// Returns the `codes`, and the `disagreements` with four numbers for each.
// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_merge_rows(SEXP genotypes, SEXP individuals, int count, int threads) {
  const GenotypeView view = genotype_view(genotypes);
  const Input given(individuals, "individuals");
  const Integers individual = given.sized(view.individuals).indices(count);
  given.require(std::set<int>(individual.begin(), individual.end()).size() == std::size_t(count),
                "leaves some without a row");
  const GenotypeShape shape{count, view.markers, view.codes_per_allele};
  Rcpp::RawVector packed = packed_storage(shape);
  Integers listed;
  for (const cubreed::Disagreement& found : with_team(threads, [&](Team& team) {
         return cubreed::merge_rows(view, individual, shape, team, packed.begin());
       })) {
    listed.insert(listed.end(),
                  {found.individual + 1, found.marker + 1, found.first, found.second});
  }
  return Rcpp::List::create(Named("codes") = packed, Named("disagreements") = listed);
}

// [[Rcpp::export(rng = false)]]
std::vector<int> cpp_heterozygotes_by_individual(SEXP genotypes, SEXP used, int threads) {
  const Input given(genotypes, "genotypes");
  const GenotypeView view = genotype_view(given);
  const int ploidy = given["ploidy"].integer(2, 32);
  const Integers markers = Input(used, "used").sized(view.markers).integers(0, 1);
  return with_team(threads, [&](Team& team) {
    return cubreed::heterozygotes_by_individual(view, ploidy, markers, team);
  });
}

// [[Rcpp::export(rng = false)]]
std::vector<int> cpp_heterozygotes_by_marker(SEXP genotypes, int threads) {
  const Input given(genotypes, "genotypes");
  const GenotypeView view = genotype_view(given);
  const int ploidy = given["ploidy"].integer(2, 32);
  return with_team(
      threads, [&](Team& team) { return cubreed::heterozygotes_by_marker(view, ploidy, team); });
}

// [[Rcpp::export(rng = false)]]
std::vector<double> cpp_hardy_weinberg(SEXP individuals, SEXP copies, SEXP heterozygotes,
                                       int threads) {
  const Index markers = Rf_xlength(individuals);
  const Doubles called = Input(individuals, "individuals").numbers();
  const Doubles counted = Input(copies, "copies").sized(markers).numbers();
  const Doubles mixed = Input(heterozygotes, "heterozygotes").sized(markers).numbers();
  Doubles p(markers);
  with_team(threads, [&](Team& team) {
    team.for_each(markers, [&](Index j) {
      p[j] = cubreed::hardy_weinberg_p(called[j], counted[j], mixed[j]);
    });
  });
  return p;
}

// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_summarise_markers(SEXP genotypes, SEXP individuals, int threads) {
  const GenotypeView view = genotype_view(genotypes);
  const Integers rows = Input(individuals, "individuals").indices(view.individuals);
  const cubreed::MarkerSummary summary =
      with_team(threads, [&](Team& team) { return cubreed::summarise_markers(view, rows, team); });
  return Rcpp::List::create(Named("called") = summary.called, Named("mean") = summary.mean,
                            Named("variance") = summary.variance);
}

// [[Rcpp::export(rng = false)]]
std::vector<int> cpp_count_missing_calls(SEXP genotypes, int threads) {
  const GenotypeView view = genotype_view(genotypes);
  return with_team(threads, [&](Team& team) { return cubreed::count_missing_calls(view, team); });
}

// [[Rcpp::export(rng = false)]]
std::vector<double> cpp_sum_over_missing_calls(SEXP genotypes, SEXP weight, int threads) {
  const GenotypeView view = genotype_view(genotypes);
  const Doubles weights = Input(weight, "weight").sized(view.markers).numbers();
  return with_team(
      threads, [&](Team& team) { return cubreed::sum_over_missing_calls(view, weights, team); });
}

// [[Rcpp::export(rng = false)]]
bool cpp_has_fractions(SEXP genotypes) {
  const GenotypeView view = genotype_view(genotypes);
  return with_team(1, [&](Team& team) { return cubreed::has_fractions(view, team); });
}

// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_project(SEXP genotypes, SEXP mean, SEXP effect, SEXP weight, int threads) {
  const GenotypeView view = genotype_view(genotypes);
  const Doubles means = Input(mean, "mean").sized(view.markers).numbers();
  const Doubles effects = Input(effect, "effect").sized(view.markers).numbers();
  const Doubles weights = Input(weight, "weight").sized_or_empty(view.markers).numbers();
  const cubreed::Projection projection = with_team(
      threads, [&](Team& team) { return cubreed::project(view, means, effects, team, weights); });
  return Rcpp::List::create(Named("value") = projection.value,
                            Named("sum_of_squares") = projection.sum_of_squares);
}
