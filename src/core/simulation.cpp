#include "core/simulation.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/genotype_view.h"
#include "core/random.h"

namespace cubreed {
namespace {

constexpr int kFounders = 32;
constexpr double kCrossoversPerMorgan = 10;      // Since the founders.
constexpr double kFounderBreaksPerMorgan = 200;  // Before them.
constexpr double kChromosomeGap = 100;           // Morgans: far enough to be unlinked.
constexpr Index kGroup = 64;                     // Individuals that one thread simulates together.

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

  RandomStream stream(Purpose purpose, Index index) const { return {key_, 0, 0, purpose, index}; }

  /// Bit f of a marker is founder f's allele. A founder carries the counted allele where its latent
  /// uniform is below the marker's frequency, and keeps that uniform over short distances.
  void draw_founders(Team& team) {
    std::array<double, kFounders> latent{};
    founders_.resize(markers_);
    for (Index j = 0; j < markers_; ++j) {
      const double frequency = 0.1 + 0.8 * stream(Purpose::kFrequency, j).uniform();
      const double keep = j == 0 ? 0 : exp(-kFounderBreaksPerMorgan * (place_[j] - place_[j - 1]));
      RandomStream random = stream(Purpose::kFounder, j);
      for (int f = 0; f < kFounders; ++f) {
        if (random.uniform() > keep) latent[f] = random.uniform();
        founders_[j] |= static_cast<std::uint32_t>(latent[f] < frequency) << f;
      }
      team.poll();
    }
  }

  /// A partial shuffle picks the QTL.
  std::vector<double> draw_effects() const {
    std::vector<Index> order(markers_);
    std::iota(order.begin(), order.end(), 0);
    std::vector<double> effect(markers_);
    for (Index q = 0; q < plan_.qtl; ++q) {
      RandomStream random = stream(Purpose::kQtl, q);
      std::swap(order[q], order[q + random.below(markers_ - q)]);
      effect[order[q]] = random.normal();
    }
    return effect;
  }

  void draw_genotypes(Index individual, std::uint8_t* packed, Index column_bytes,
                      Simulation& result) const {
    std::vector<std::uint8_t> code(markers_);
    add_haplotype(2 * individual, code);
    add_haplotype(2 * individual + 1, code);
    result.value[individual] =
        std::inner_product(code.begin(), code.end(), result.effect.begin(), 0.0);
    hide_calls(individual, code);
    for (Index j = 0; j < markers_; ++j) {
      Calls::set(packed + j * column_bytes, individual % kGroup, code[j]);
    }
  }

 private:
  void add_haplotype(Index haplotype, std::vector<std::uint8_t>& code) const {
    RandomStream random = stream(Purpose::kCrossover, haplotype);
    for (Index j = 0; j < markers_;) {
      const Index founder = random.below(kFounders);
      const double end = place_[j] - log(random.uniform()) / kCrossoversPerMorgan;
      for (; j < markers_ && place_[j] <= end; ++j) code[j] += founders_[j] >> founder & 1U;
    }
  }

  /// The gaps between missing calls are geometric.
  void hide_calls(Index individual, std::vector<std::uint8_t>& code) const {
    if (plan_.missing_rate == 0) return;
    RandomStream random = stream(Purpose::kMissingCall, individual);
    const double log_called = log1p(-plan_.missing_rate);
    for (Index j = 0;; ++j) {
      const double gap = log(random.uniform()) / log_called;
      if (gap >= static_cast<double>(markers_ - j)) return;
      j += static_cast<Index>(gap);
      code[j] = Calls::kMissing;
    }
  }

  const SimulationPlan& plan_;
  RandomKey key_;
  Index markers_;
  std::vector<double> place_;  // Morgans from the start of the genome.
  std::vector<std::uint32_t> founders_;
};

}  // namespace

Simulation simulate_population(const SimulationPlan& plan, Team& team, std::uint8_t* packed) {
  const Index individuals = plan.individuals;
  const auto markers = static_cast<Index>(plan.position.size());
  Simulator simulator(plan);
  simulator.draw_founders(team);
  Simulation result{simulator.draw_effects(), std::vector<double>(individuals),
                    std::vector<double>(individuals), std::vector<int>(individuals)};
  team.for_each(ceil_div(individuals, kGroup), [&](Index group) {
    const Index first = group * kGroup;
    const Index count = std::min(kGroup, individuals - first);
    // A group's own columns are short enough to stay in cache while it is filled.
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
