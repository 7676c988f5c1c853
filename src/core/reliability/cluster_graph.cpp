#include "core/reliability/cluster_graph.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <utility>

namespace cubreed::reliability {
namespace {

/// A family is cut where its cluster reaches this many elements.
constexpr Index kClusterElements = 1024;
constexpr Index kFamiliesAtOnce = 16;
/// The clusters of one wave are updated together, from what the earlier waves left.
constexpr Index kWaves = 64;
constexpr int kMostPasses = 20;
/// The messages have settled when a pass changes the precisions by this share, on average.
constexpr double kSettled = 3e-3;

}  // namespace

ClusterGraph::ClusterGraph(std::vector<int> sizes, const sparse::Lists& families,
                           const UnitReader& read, Team& team)
    : team_(team), sizes_(std::move(sizes)), starts_{0}, workspaces_(team.size()) {
  for (const Index size : sizes_) starts_.push_back(starts_.back() + size * size);
  precisions_.resize(starts_.back());
  std::vector<std::vector<Cluster>> made(ceil_div(families.size(), kFamiliesAtOnce));
  team.for_each(static_cast<Index>(made.size()), team.size(), [&](Index piece, int thread) {
    const Range own = Range{0, families.size()}.piece(piece, kFamiliesAtOnce);
    ClusterBuilder builder(sizes_);
    Rows rows;
    for (Index family = own.first; family < own.last; ++family) {
      for (const int& unit : families[family]) {
        rows.items.clear();
        rows.starts.resize(1);
        read(unit, rows);
        builder.add(rows);
        const bool is_last = &unit + 1 == families[family].end();
        if (builder.elements() >= (is_last ? 1 : kClusterElements))
          made[piece].push_back(builder.finish(workspaces_[thread]));
      }
    }
  });
  for (std::vector<Cluster>& own : made)
    std::move(own.begin(), own.end(), std::back_inserter(clusters_));
}

void ClusterGraph::propagate() {
  if (!has_messages_) {
    // Until a variable's own prior has been sent to it, a precision of 1 stands in.
    add_to_diagonals(1);
    pass(true);
    add_to_diagonals(-1);
    has_messages_ = true;
  }
  for (int number = 0; number < kMostPasses; ++number) {
    const double change = pass(number % 2 == 1);
    if (number > 0 && change < kSettled * static_cast<double>(sizes_.size())) break;
  }
}

void ClusterGraph::add_to_diagonals(double precision) {
  for_each_item(team_, static_cast<Index>(sizes_.size()),
                [&](Index variable) { this->precision(variable).diagonal().array() += precision; });
}

double ClusterGraph::pass(bool is_upward) {
  const auto count = static_cast<Index>(clusters_.size());
  double change = 0;
  for (Index turn = 0; turn < kWaves; ++turn) {
    const Index wave = is_upward ? kWaves - 1 - turn : turn;
    change += update_wave({count * wave / kWaves, count * (wave + 1) / kWaves});
  }
  return change;
}

double ClusterGraph::update_wave(Range wave) {
  Cluster* clusters = clusters_.data() + wave.first;
  std::vector<std::size_t> first{0};
  for (Index k = 0; k < wave.size(); ++k)
    first.push_back(first.back() + clusters[k].messages.size());
  changes_.resize(std::max(changes_.size(), first.back()));
  std::vector<double> relative(wave.size());
  team_.for_each(wave.size(), team_.size(), [&](Index k, int thread) {
    relative[k] = update(clusters[k], workspaces_[thread], &changes_[first[k]]);
  });
  // Each thread adds to its own runs of variables, so the sums are always in the same order.
  const int threads = team_.size();
  team_.run(threads, [&](int thread) {
    const double* change = changes_.data();
    for (Index k = 0; k < wave.size(); ++k) {
      for (const int variable : clusters[k].variables) {
        const int cells = sizes_[variable] * sizes_[variable];
        if (variable / 64 % threads == thread) {
          for (int i = 0; i < cells; ++i) precisions_[starts_[variable] + i] += change[i];
        }
        change += cells;
      }
    }
  });
  return std::accumulate(relative.begin(), relative.end(), 0.0);
}

double ClusterGraph::update(Cluster& cluster, Workspace& workspace, double* changes) {
  workspace.load(cluster);
  double* message = cluster.messages.data();
  Index first = 0;
  for (const int variable : cluster.variables) {
    const Index size = sizes_[variable];
    const double* total = &precisions_[starts_[variable]];
    for (Index j = 0; j < size; ++j) {
      for (Index i = j; i < size; ++i)
        workspace(first + i, first + j) += total[j * size + i] - message[j * size + i];
    }
    message += size * size;
    first += size;
  }
  workspace.invert(cluster);
  message = cluster.messages.data();
  first = 0;
  double relative = 0;
  for (const int variable : cluster.variables) {
    const Index size = sizes_[variable];
    const double* total = &precisions_[starts_[variable]];
    for (Index j = 0; j < size; ++j) {
      for (Index i = j; i < size; ++i)
        changes[j * size + i] = changes[i * size + j] = workspace(first + i, first + j);
    }
    invert(changes, size);
    for (Index i = 0; i < size * size; i += size + 1)
      relative += std::abs(1 - total[i] / changes[i]) / static_cast<double>(size);
    for (Index i = 0; i < size * size; ++i) message[i] += changes[i] -= total[i];
    message += size * size;
    changes += size * size;
    first += size;
  }
  return relative;
}

}  // namespace cubreed::reliability
