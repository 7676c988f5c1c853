#include <vector>

#include "bindings.h"
#include "core/genotypes/parentage.h"

using cubreed::CallRows;
using cubreed::CallWord;
using cubreed::Index;
using cubreed::Input;
using cubreed::Integers;
using cubreed::Team;
using cubreed::with_team;
using Rcpp::Named;

namespace {

constexpr Index kWordBytes = sizeof(CallWord);

/// Reads the list that cpp_call_rows() makes.
CallRows to_rows(SEXP given) {
  const Input from(given, "calls");
  const Index individuals = from["individuals"].integer(0);
  const Index words = CallRows::words_for(from["markers"].integer(0));
  const std::uint8_t* bytes = from["bits"].sized(individuals * words * kWordBytes).bytes();
  return {reinterpret_cast<const CallWord*>(bytes), individuals, words};
}

}  // namespace

// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_call_rows(SEXP genotypes, SEXP markers, int threads) {
  const cubreed::GenotypeView view = cubreed::genotype_view(genotypes);
  Input(genotypes, "genotypes").require(!view.has_dosages(), "has dosages");
  const Integers columns = Input(markers, "markers").indices(view.markers);
  const Index count = Rf_xlength(markers);
  Rcpp::RawVector bits = Rcpp::no_init(view.individuals * CallRows::words_for(count) * kWordBytes);
  with_team(threads, [&](Team& team) {
    cubreed::make_call_rows(view, columns, team, reinterpret_cast<CallWord*>(bits.begin()));
  });
  return Rcpp::List::create(Named("bits") = bits,
                            Named("individuals") = static_cast<int>(view.individuals),
                            Named("markers") = static_cast<int>(count));
}

// With `mates`, it counts the calls that both parents together cannot explain.
// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_count_conflicts(SEXP calls, SEXP offspring, SEXP parents, SEXP mates, int threads) {
  const CallRows rows = to_rows(calls);
  const Index count = Rf_xlength(offspring);
  const Integers own = Input(offspring, "offspring").indices(rows.individuals);
  const Integers one = Input(parents, "parents").sized(count).indices(rows.individuals);
  const Integers other = Input(mates, "mates").sized_or_empty(count).indices(rows.individuals);
  Integers conflicts(count);
  Integers markers(count);
  with_team(threads, [&](Team& team) {
    team.for_each(count, [&](Index k) {
      const cubreed::Conflicts found =
          other.empty() ? cubreed::count_opposing(rows, own[k], one[k])
                        : cubreed::count_unexplained(rows, own[k], one[k], other[k]);
      conflicts[k] = found.count;
      markers[k] = found.markers;
    });
  });
  return Rcpp::List::create(Named("conflicts") = conflicts, Named("markers") = markers);
}

// The individuals that it returns are numbered from one.
// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_search_parents(SEXP calls, SEXP offspring, double rate, int least_markers,
                              int threads) {
  const CallRows rows = to_rows(calls);
  const cubreed::ParentSearch search{Input(offspring, "offspring").indices(rows.individuals), rate,
                                     least_markers};
  Integers own;
  Integers parents;
  Integers conflicts;
  Integers markers;
  for (const cubreed::PossibleParent& found : with_team(
           threads, [&](Team& team) { return cubreed::search_parents(rows, search, team); })) {
    own.push_back(found.offspring + 1);
    parents.push_back(found.parent + 1);
    conflicts.push_back(found.conflicts.count);
    markers.push_back(found.conflicts.markers);
  }
  return Rcpp::List::create(Named("offspring") = own, Named("parent") = parents,
                            Named("conflicts") = conflicts, Named("markers") = markers);
}
