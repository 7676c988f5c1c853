#include "core/bayes/draw_summaries.h"

#include <algorithm>
#include <numeric>

#include "core/base/errors.h"

namespace cubreed {
namespace {

constexpr int kMostDrawsAtOnce = 16;

/// A draw's effects, by locus.
std::vector<float> expand(const EffectDraws& draws, int draw) {
  std::vector<float> effect(draws.marker_mean.size() + draws.tilt.size());
  if (!draws.stored[draw].expand(static_cast<Index>(effect.size()), effect.data())) {
    throw DamagedError("The fit's stored draws do not match its markers.");
  }
  return effect;
}

float substitution(const EffectDraws& draws, int draw, const std::vector<float>& effect,
                   Index marker) {
  if (draws.tilt.empty()) return effect[marker];
  const double dominance = effect[draws.tilt.size() + marker] + draws.direction[draw];
  return static_cast<float>(effect[marker] + draws.tilt[marker] * dominance);
}

/// Lists the moves of each window that has any, for a few draws.
class WindowMoves {
 public:
  WindowMoves(const EffectDraws& draws, const Windows& windows, int codes_per_allele)
      : draws_(draws), members_(windows.count), unit_(static_cast<float>(codes_per_allele)) {
    for (int marker = 0; marker < static_cast<int>(windows.of_marker.size()); ++marker) {
      if (windows.of_marker[marker] >= 0) members_[windows.of_marker[marker]].push_back(marker);
    }
  }

  /// Adds one to `included` for each window in which the draw has an effect.
  void add(int draw, std::vector<double>& included) {
    const std::vector<float> effect = expand(draws_, draw);
    const auto has_effect = [&](int marker) {
      return effect[marker] != 0 || effect[draws_.tilt.size() + marker] != 0;
    };
    for (int window = 0; window < static_cast<int>(members_.size()); ++window) {
      const std::vector<int>& markers = members_[window];
      if (std::any_of(markers.begin(), markers.end(), has_effect)) ++included[window];
      for (const int marker : markers) {
        const float per_code = substitution(draws_, draw, effect, marker) / unit_;
        const auto centre = static_cast<float>(draws_.marker_mean[marker] * unit_);
        if (per_code != 0) groups.moves.push_back({marker, per_code, centre});
      }
      if (static_cast<int>(groups.moves.size()) == groups.start.back()) continue;
      groups.start.push_back(static_cast<int>(groups.moves.size()));
      owners.push_back({draw, window});
    }
  }

  struct Owner {
    int draw;
    int window;
  };

  MoveGroups groups;
  std::vector<Owner> owners;  // By group.

 private:
  const EffectDraws& draws_;
  std::vector<std::vector<int>> members_;
  float unit_;
};

}  // namespace

std::vector<double> value_variances(const Backend& backend, const GenotypeView& genotypes,
                                    const EffectDraws& draws, Team& team) {
  PanelSource source{genotypes, std::vector<int>(genotypes.individuals)};
  std::iota(source.rows.begin(), source.rows.end(), 0);
  const auto total = static_cast<int>(draws.stored.size());
  const int at_once = std::min(total, kMostDrawsAtOnce);
  const auto engine = backend.value_engine(source, draws.marker_mean, at_once, team);
  for (int first = 0; first < total; first += at_once) {
    const int count = std::min(at_once, total - first);
    std::vector<float> effects(at_once * source.padded_markers());
    for (int k = 0; k < count; ++k) {
      const std::vector<float> effect = expand(draws, first + k);
      for (Index j = 0; j < genotypes.markers; ++j) {
        effects[k * source.padded_markers() + j] = substitution(draws, first + k, effect, j);
      }
    }
    engine->add(effects, count);
    team.poll();
  }
  std::vector<double> variance = engine->squares();
  for (double& squares : variance) squares /= total - 1;
  return variance;
}

WindowSummary summarise_windows(const Backend& backend, const PanelSource& individuals,
                                const EffectDraws& draws, const Windows& windows,
                                const std::vector<double>& genetic, Team& team) {
  constexpr std::size_t kMovesAtOnce = 1 << 20;
  const std::vector<double> zeros(windows.count);
  WindowSummary sums{zeros, zeros, zeros, zeros, zeros};
  const auto engine = backend.value_engine(individuals, draws.marker_mean, 1, team);
  WindowMoves moves(draws, windows, individuals.genotypes.codes_per_allele);
  const auto total = static_cast<int>(draws.stored.size());
  for (int draw = 0; draw < total; ++draw) {
    moves.add(draw, sums.inclusion);
    team.poll();
    if (moves.groups.moves.size() < kMovesAtOnce && draw + 1 < total) continue;
    const std::vector<double> squares = engine->sums_of_squares(moves.groups);
    for (std::size_t group = 0; group < squares.size(); ++group) {
      const auto [from, window] = moves.owners[group];
      const double variance = squares[group] / static_cast<double>(individuals.rows.size());
      const double share = genetic[from] > 0 ? variance / genetic[from] : 0;
      sums.variance[window] += variance;
      sums.share[window] += share;
      sums.share_squared[window] += share * share;
      if (share * windows.count > 1) ++sums.above_average[window];
    }
    moves.groups = {};
    moves.owners.clear();
  }
  for (std::vector<double>* column :
       {&sums.variance, &sums.share, &sums.share_squared, &sums.inclusion, &sums.above_average}) {
    for (double& sum : *column) sum /= total;
  }
  return sums;
}

}  // namespace cubreed
