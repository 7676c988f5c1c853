#include "core/genotypes/simulation.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/base/random.h"
#include "core/genotypes/genotype_view.h"

// Simulates genotypes and a trait. Each haplotype is a mosaic of its breed's ancestral haplotypes.
// For an ancestral allele frequency p, a breed's frequency is drawn from
//   Beta(p (1 - F) / F, (1 - p) (1 - F) / F),    where F is Fst (Balding and Nichols 1995).
// With x_j the allele count at QTL j, a_j and d_j its additive and dominance effects, and p_j its
// expected frequency in the population,
//   genetic value  = sum_j (x_j a_j + [x_j = 1] d_j),
//   breeding value = sum_j x_j (a_j + (1 - 2 p_j) d_j)    (Falconer and Mackay 1996).
namespace cubreed {
namespace {

constexpr double kAncestralBreaks = 200;  // Per Morgan, in the ancestors' own ancestry.
constexpr double kChromosomeGap = 100;    // Morgans: far enough to be unlinked.
constexpr Index kGroup = 64;              // Individuals that one thread simulates together.

class Simulator {
 public:
  explicit Simulator(const SimulationPlan& plan)
      : plan_(plan),
        key_(random_key(plan.seed, "population")),
        markers_(static_cast<Index>(plan.position.size())),
        place_(markers_) {
    for (Index j = 0; j < markers_; ++j) {
      place_[j] = plan.chromosome[j] * kChromosomeGap + plan.position[j];
    }
  }

  RandomStream stream(Purpose purpose, Index index, int breed = 0) const {
    return {key_, 0, breed, purpose, index};
  }

  /// Draws the ancestral haplotypes; bit f of a marker's word is ancestor f's allele. An ancestor
  /// carries the counted allele where its latent uniform variable is below the marker's frequency.
  /// That variable tends to stay the same over short distances, which creates linkage
  /// disequilibrium.
  void draw_ancestors(Team& team) {
    ancestors_.resize(*std::max_element(plan_.breed.begin(), plan_.breed.end()) + 1);
    for (int breed = 0; breed < static_cast<int>(ancestors_.size()); ++breed) {
      std::array<double, kAncestors> latent{};
      ancestors_[breed].resize(markers_);
      for (Index j = 0; j < markers_; ++j) {
        const double frequency = draw_frequency(j, breed);
        const double keep = j == 0 ? 0 : exp(-kAncestralBreaks * (place_[j] - place_[j - 1]));
        RandomStream random = stream(Purpose::kFounder, j, breed);
        for (int f = 0; f < kAncestors; ++f) {
          if (random.uniform() > keep) latent[f] = random.uniform();
          ancestors_[breed][j] |= static_cast<std::uint32_t>(latent[f] < frequency) << f;
        }
        team.poll();
      }
    }
  }

  const AncestralAlleles& ancestors() const { return ancestors_; }

  /// Picks the QTL by a partial Fisher-Yates shuffle of the markers, and draws their effects.
  void draw_effects(Simulation& result) {
    std::vector<Index> order(markers_);
    std::iota(order.begin(), order.end(), 0);
    std::vector<double> haplotypes(ancestors_.size());
    for (const int breed : plan_.breed) ++haplotypes[breed];
    for (Index q = 0; q < plan_.qtl; ++q) {
      RandomStream random = stream(Purpose::kQtl, q);
      std::swap(order[q], order[q + random.below(markers_ - q)]);
      const Index j = order[q];
      const double a = random.normal();
      const double d = std::abs(a) * (plan_.dominance_mean + plan_.dominance_sd * random.normal());
      double carriers = 0;
      for (std::size_t breed = 0; breed < ancestors_.size(); ++breed) {
        carriers += haplotypes[breed] * __builtin_popcount(ancestors_[breed][j]) / kAncestors;
      }
      const double frequency = carriers / static_cast<double>(plan_.breed.size());
      qtl_.push_back({j, a + (1 - 2 * frequency) * d});
      result.effect[j] = a;
      result.dominance[j] = d;
    }
    std::sort(qtl_.begin(), qtl_.end());
  }

  void draw_genotypes(Index individual, std::uint8_t* packed, Index column_bytes,
                      Simulation& result) const {
    std::vector<std::uint8_t> code(markers_);
    add_haplotype(2 * individual, code);
    add_haplotype(2 * individual + 1, code);
    for (const auto& [j, substitution] : qtl_) {
      result.genetic_value[individual] +=
          code[j] * result.effect[j] + code[j] % 2 * result.dominance[j];
      result.breeding_value[individual] += code[j] * substitution;
    }
    hide_calls(individual, code);
    for (Index j = 0; j < markers_; ++j) {
      Calls::set(packed + j * column_bytes, individual % kGroup, code[j]);
    }
  }

 private:
  /// Draws a breed's allele frequency from its Beta distribution, as a ratio of gamma variables.
  /// They are kept as logarithms, since a small shape would make them underflow.
  double draw_frequency(Index marker, int breed) const {
    const double ancestral = 0.1 + 0.8 * stream(Purpose::kFrequency, marker).uniform();
    if (plan_.fst == 0) return ancestral;
    RandomStream random = stream(Purpose::kDrift, marker, breed);
    const auto log_gamma = [&](double frequency) {
      const double shape = frequency * (1 - plan_.fst) / plan_.fst;
      const double larger = random.chi_square(2 * shape + 2);
      return log(larger) + log(random.uniform()) / shape;
    };
    const double counted = log_gamma(ancestral);
    return 1 / (1 + exp(log_gamma(1 - ancestral) - counted));
  }

  void add_haplotype(Index haplotype, std::vector<std::uint8_t>& code) const {
    const std::vector<std::uint32_t>& ancestors = ancestors_[plan_.breed[haplotype]];
    RandomStream random = stream(Purpose::kCrossover, haplotype);
    for (Index j = 0; j < markers_;) {
      const Index ancestor = random.below(kAncestors);
      const double end = place_[j] - log(random.uniform()) / kMosaicBreaks;
      for (; j < markers_ && place_[j] <= end; ++j) code[j] += ancestors[j] >> ancestor & 1U;
    }
  }

  void hide_calls(Index individual, std::vector<std::uint8_t>& code) const {
    for_each_hidden(plan_, stream(Purpose::kMissingCall, individual), markers_,
                    [&](Index j) { code[j] = Calls::kMissing; });
  }

  const SimulationPlan& plan_;
  RandomKey key_;
  Index markers_;
  std::vector<double> place_;  // Morgans from the start of the genome.
  AncestralAlleles ancestors_;
  std::vector<std::pair<Index, double>> qtl_;  // Markers, and their substitution effects.
};

}  // namespace

AncestralAlleles draw_ancestral_alleles(const SimulationPlan& plan, Team& team) {
  Simulator simulator(plan);
  simulator.draw_ancestors(team);
  return simulator.ancestors();
}

Simulation simulate_population(const SimulationPlan& plan, Team& team, std::uint8_t* packed) {
  const auto individuals = static_cast<Index>(plan.breed.size()) / 2;
  const auto markers = static_cast<Index>(plan.position.size());
  Simulator simulator(plan);
  simulator.draw_ancestors(team);
  Simulation result;
  result.effect = result.dominance = std::vector<double>(markers);
  result.genetic_value = result.breeding_value = result.environment =
      std::vector<double>(individuals);
  result.is_male.resize(individuals);
  simulator.draw_effects(result);
  team.for_each(ceil_div(individuals, kGroup), [&](Index group) {
    const Index first = group * kGroup;
    const Index count = std::min(kGroup, individuals - first);
    // Each group fills short columns of its own, which stay in cache, and then copies them out.
    const Index bytes = Calls::bytes(count);
    std::vector<std::uint8_t> columns(markers * bytes);
    for (Index i = first; i < first + count; ++i) {
      simulator.draw_genotypes(i, columns.data(), bytes, result);
      result.environment[i] = simulator.stream(Purpose::kEnvironment, i).normal();
      result.is_male[i] = simulator.stream(Purpose::kSex, i).uniform() < 0.5;
    }
    for (Index j = 0; j < markers; ++j) {
      std::copy_n(&columns[j * bytes], bytes, packed + j * Calls::bytes(individuals) + first / 4);
    }
  });
  return result;
}

}  // namespace cubreed
