#include "cpu/sweep/panel.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

namespace cubreed::cpu {
namespace {

void pack_calls(const std::uint8_t* from, const int* rows, std::uint8_t* to) {
  for (int w = 0; w < kWords; ++w) {
    std::uint32_t word = 0;
#pragma GCC unroll 16
    for (int field = 0; field < kFields; ++field) {
      word |= Calls::get(from, rows[field * kWords + w]) << 2 * field;
    }
    std::memcpy(to + w * sizeof word, &word, sizeof word);
  }
}

void pack_dosages(const std::uint8_t* from, const int* rows, std::uint8_t* to) {
  for (Index slot = 0; slot < kStrip; ++slot) {
    const auto code = static_cast<std::uint16_t>(Dosages::get(from, rows[slot]));
    std::memcpy(to + 2 * slot, &code, sizeof code);
  }
}

}  // namespace

Panel::Panel(Executor& executor, const PanelSource& source, int /*chains*/)
    : executor_(executor),
      team_(executor.team()),
      kernels_(source.genotypes.has_dosages() ? executor.instruction_set().dosages
                                              : executor.instruction_set().calls),
      codes_per_allele_(source.genotypes.codes_per_allele),
      blocks_(ceil_div(source.genotypes.markers, kBlock)),
      strips_(source.slots() / kStrip),
      column_bytes_(
          with_coding(source.genotypes, [](auto coding) { return coding.bytes(kStrip); })),
      codes_(static_cast<std::uint8_t*>(
          executor.reserve(blocks_ * strips_ * kBlock * column_bytes_))) {
  const std::vector<int> rows = source.padded_rows();
  team_.for_each(blocks_, [&](Index block) { pack_block(source.genotypes, rows, block); });
}

void Panel::pack_block(const GenotypeView& genotypes, const std::vector<int>& rows, Index block) {
  std::uint8_t* to = codes_ + block * strips_ * kBlock * column_bytes_;
  for (Index strip = 0; strip < strips_; ++strip) {
    for (int k = 0; k < kBlock; ++k, to += column_bytes_) {
      const Index marker = block * kBlock + k;
      if (marker >= genotypes.markers) {
        std::memset(to, 0, column_bytes_);
      } else if (genotypes.has_dosages()) {
        pack_dosages(genotypes.column(marker), &rows[strip * kStrip], to);
      } else {
        pack_calls(genotypes.column(marker), &rows[strip * kStrip], to);
      }
    }
  }
}

void Panel::score(const Effects& effects, Range slots) {
  std::vector<Move> moves;
  std::vector<Index> start{0};  // By chain and block.
  for (int chain = 0; chain < effects.chains; ++chain) {
    const float* effect = effects.effect[chain];
    for (Index block = 0; block < blocks_; ++block) {
      for (Index j = block * kBlock; j < (block + 1) * kBlock; ++j) {
        if (effect[j] != 0) moves.push_back(move(j, effect[j], effects.centre[chain][j]));
      }
      start.push_back(static_cast<Index>(moves.size()));
    }
  }
  const Index strips = (slots.last - slots.first) / kStrip;
  team_.for_each(strips * effects.chains, [&](Index item) {
    const auto chain = static_cast<int>(item % effects.chains);
    const Index which = slots.first / kStrip + item / effects.chains;
    double* value = effects.value[chain] + which * kStrip;
    std::fill_n(value, kStrip, 0.0);
    for (Index block = 0; block < blocks_; ++block) {
      const Index* range = &start[chain * blocks_ + block];
      const auto count = static_cast<int>(range[1] - range[0]);
      if (count > 0) kernels_.apply_moves(strip(block, which), &moves[range[0]], count, value);
    }
  });
}

void Panel::unpack(Index marker, double centre, float* to) const {
  const Move unit{static_cast<int>(marker % kBlock), 1, static_cast<float>(centre)};
  for (Index which = 0; which < strips_; ++which) {
    alignas(64) double value[kStrip] = {};
    kernels_.apply_moves(strip(marker / kBlock, which), &unit, 1, value);
    std::copy_n(value, kStrip, to + which * kStrip);
  }
}

DenseCounts Panel::coupled_counts(const Coupling& coupling, const double* centre) {
  const Index markers = blocks_ * kBlock;
  void* memory = executor_.reserve(markers * strips_ * kStrip * Index{sizeof(float)});
  const DenseCounts counts{static_cast<float*>(memory), strips_ * kStrip};
  const CouplingProduct product(coupling, [](const auto& values) { return values.data(); });
  const auto threads = static_cast<int>(
      std::min<Index>(product.affordable_groups(markers * counts.slots), team_.size()));
  std::vector<std::vector<MarkerGroup>> work(threads);
  team_.for_each(markers / MarkerGroup::kMarkers, threads, [&](Index group, int thread) {
    const Index first = group * MarkerGroup::kMarkers;
    for (Index j = first; j < first + MarkerGroup::kMarkers; ++j)
      unpack(j, centre[j], counts.of(j));
    work[thread].resize(product.cells());
    product.multiply(counts, first, {work[thread].data(), 0}, [](Index count, const auto step) {
      for (Index i = 0; i < count; ++i) step(0, i);
    });
  });
  return counts;
}

std::vector<double> Panel::sums_of_squares(const MoveGroups& groups, Index slots) {
  std::vector<double> sums(groups.size());
  team_.for_each(groups.size(), [&](Index group) {
    const Move* const first = groups.moves.data() + groups.start[group];
    const Move* const last = groups.moves.data() + groups.start[group + 1];
    std::array<double, 8> lanes{};
    for (Index which = 0; which * kStrip < slots; ++which) {
      double value[kStrip] = {};
      for (const Move* from = first; from < last;) {
        const int block = from->marker / kBlock;
        Move moves[kBlock];
        int count = 0;
        for (; from < last && from->marker / kBlock == block; ++from) {
          moves[count++] = {from->marker % kBlock, from->change, from->centre};
        }
        kernels_.apply_moves(strip(block, which), moves, count, value);
      }
      std::fill(value + std::min<Index>(kStrip, slots - which * kStrip), value + kStrip, 0.0);
      for (int i = 0; i < kStrip; i += 8) {
#pragma GCC unroll 8
        for (int lane = 0; lane < 8; ++lane) lanes[lane] += square(value[i + lane]);
      }
    }
    sums[group] = std::accumulate(lanes.begin(), lanes.end(), 0.0);
  });
  return sums;
}

}  // namespace cubreed::cpu
