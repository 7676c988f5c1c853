#include <algorithm>
#include <cstdint>

#include "bindings.h"
#include "core/genotypes/simulation.h"
#include "core/genotypes/simulation_pedigree.h"

using cubreed::Index;
using cubreed::Input;
using cubreed::SimulationPlan;
using cubreed::Team;
using cubreed::with_team;
using Rcpp::Named;

namespace {

SimulationPlan to_plan(SEXP settings) {
  const Input from(settings, "settings");
  const Index founders = from["breed"].filled().size() / 2;
  const Index markers = from["morgans"].filled().size();
  const double missing_rate = from["missing_rate"].number();
  from["missing_rate"].require(missing_rate >= 0 && missing_rate < 1, "is not a share");
  return {from["breed"].sized(2 * founders).indices(26),
          from["fst"].number(),
          from["chromosome"].sized(markers).integers(0),
          from["morgans"].finite(),
          from["qtl"].integer(0, markers),
          from["dominance"].number(),
          from["dominance_sd"].number(),
          missing_rate,
          from["seed"].integer(-INT_MAX)};
}

Index founders_of(const SimulationPlan& plan) { return static_cast<Index>(plan.breed.size()) / 2; }

Index markers_of(const SimulationPlan& plan) { return static_cast<Index>(plan.position.size()); }

cubreed::QtlEffects to_qtl(const Input& from, const SimulationPlan& plan) {
  const Index traits = from["effect"].rows();
  cubreed::QtlEffects qtl{from["marker"].filled().sized(plan.qtl).indices(markers_of(plan)),
                          from["effect"].filled().sized(traits * plan.qtl).finite(), traits};
  from.require(std::is_sorted(qtl.markers.begin(), qtl.markers.end()), "is out of order");
  return qtl;
}

/// `from` is NULL for the founders. An individual's haplotypes take `bytes`.
cubreed::Generation to_generation(const Input& from, const SimulationPlan& plan, Index bytes) {
  if (from.is_null()) return {0, founders_of(plan), {}, nullptr};
  const Index size = from["parents"].size() / 2;
  return {from["first"].integer(1), size,
          from["parents"].sized(2 * size).indices(from["haplotypes"].size() / bytes),
          reinterpret_cast<const std::uint64_t*>(from["haplotypes"].bytes())};
}

}  // namespace

// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_simulate_population(SEXP settings, int threads) {
  const SimulationPlan plan = to_plan(settings);
  Rcpp::RawVector packed = cubreed::packed_storage({founders_of(plan), markers_of(plan)});
  const cubreed::Simulation simulation = with_team(threads, [&](Team& team) {
    return cubreed::simulate_population(plan, team, packed.begin());
  });
  return Rcpp::List::create(
      Named("codes") = packed, Named("effect") = simulation.effect,
      Named("dominance") = simulation.dominance, Named("genetic_value") = simulation.genetic_value,
      Named("breeding_value") = simulation.breeding_value,
      Named("environment") = simulation.environment, Named("is_male") = simulation.is_male);
}

// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_breed_generation(SEXP settings, SEXP qtl, SEXP matings, int threads) {
  const SimulationPlan plan = to_plan(settings);
  const cubreed::QtlEffects effects = to_qtl({qtl, "qtl"}, plan);
  const Index bytes = cubreed::diplotype_words(plan.qtl) * Index{sizeof(std::uint64_t)};
  const cubreed::Generation generation = to_generation({matings, "matings"}, plan, bytes);
  Rcpp::RawVector haplotypes(Rcpp::no_init(generation.size * bytes));
  const Rcpp::RObject values = cubreed::new_matrix(generation.size, effects.traits);
  auto* words = reinterpret_cast<std::uint64_t*>(haplotypes.begin());
  double* cells = REAL(values);
  with_team(threads, [&](Team& team) {
    cubreed::breed_generation(plan, effects, generation, team, words, cells);
  });
  return Rcpp::List::create(Named("haplotypes") = haplotypes, Named("values") = values);
}

// [[Rcpp::export(rng = false)]]
Rcpp::RawVector cpp_drop_markers(SEXP settings, SEXP parents, SEXP genotyped, int threads) {
  const SimulationPlan plan = to_plan(settings);
  const Input links(parents, "parents");
  const Index offspring = links.size() / 2;
  const Index everyone = founders_of(plan) + offspring;
  const cubreed::SimulatedPedigree pedigree{links.sized(2 * offspring).indices(everyone),
                                            Input(genotyped, "genotyped").indices(everyone)};
  bool is_ordered = true;
  for (Index k = 0; k < 2 * offspring; ++k) {
    is_ordered = is_ordered && pedigree.parents[k] < founders_of(plan) + k / 2;
  }
  links.require(is_ordered, "is out of order");
  const Index column_bytes = cubreed::Calls::bytes(static_cast<Index>(pedigree.genotyped.size()));
  Rcpp::RawVector packed(Rcpp::no_init(column_bytes * markers_of(plan)));
  with_team(threads,
            [&](Team& team) { cubreed::drop_markers(plan, pedigree, team, packed.begin()); });
  return packed;
}
