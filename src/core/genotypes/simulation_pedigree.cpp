#include "core/genotypes/simulation_pedigree.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/base/bits.h"
#include "core/genotypes/genotype_view.h"
#include "core/genotypes/simulation_haplotypes.h"

namespace cubreed {
namespace {

using Word = HaplotypeSampler::Word;
constexpr Index kWordBits = HaplotypeSampler::kWordBits;
constexpr Index kWindow = 2048;  // Markers that are dropped together, in 512 bytes an individual.
constexpr Index kBatch = 512;    // Individuals that a thread takes at a time.
constexpr Index kCallsPerWord = kWordBits / 2;

/// Runs `job(begin, end)` on batches that cover `count` individuals.
template <class Job>
void for_batches(Index count, Team& team, const Job& job) {
  team.for_each(ceil_div(count, kBatch),
                [&](Index batch) { job(batch * kBatch, std::min(count, (batch + 1) * kBatch)); });
}

void add_effects(const Word* haplotype, Index words, const QtlEffects& qtl, double* sums) {
  for (Index w = 0; w < words; ++w) {
    for (Word left = haplotype[w]; left != 0; left &= left - 1) {
      const double* effect = &qtl.effect[(w * kWordBits + __builtin_ctzll(left)) * qtl.traits];
      for (Index t = 0; t < qtl.traits; ++t) sums[t] += effect[t];
    }
  }
}

/// Holds the haplotypes of the genotyped and their ancestors, for one window of markers at a time.
class MarkerDrop {
 public:
  MarkerDrop(const SimulationPlan& plan, const SimulatedPedigree& pedigree)
      : pedigree_(pedigree),
        founders_(static_cast<Index>(plan.breed.size()) / 2),
        stride_(diplotype_words(std::min(kWindow, static_cast<Index>(plan.position.size())))),
        slot_(founders_ + pedigree.parents.size() / 2) {
    const std::vector<bool> is_needed = genotyped_and_ancestors();
    std::vector<int> depth(slot_.size());
    int slots = 0;
    for (int i = 0; i < static_cast<int>(slot_.size()); ++i) {
      if (!is_needed[i]) continue;
      if (i >= founders_) depth[i] = 1 + std::max(depth[parent(i, 0)], depth[parent(i, 1)]);
      if (depth[i] == static_cast<int>(generations_.size())) generations_.emplace_back();
      generations_[depth[i]].push_back(i);
      slot_[i] = slots++;
    }
    haplotypes_.resize(slots * stride_);
  }

  void draw(const HaplotypeSampler& sampler, Team& team) {
    for (const std::vector<int>& members : generations_) {
      for_batches(static_cast<Index>(members.size()), team, [&](Index begin, Index end) {
        for (Index k = begin; k < end; ++k) {
          const Index i = members[k];
          if (i < founders_) {
            sampler.draw_founder(i, of(i));
          } else {
            sampler.draw_offspring(i, of(parent(i, 0)), of(parent(i, 1)), of(i));
          }
        }
      });
    }
  }

  /// Writes the columns of the window's `markers`, of which the first is at `packed`.
  void pack(Index markers, Team& team, std::uint8_t* packed) {
    const auto genotyped = static_cast<Index>(pedigree_.genotyped.size());
    const Index words = ceil_div(markers, kWordBits);
    for_batches(genotyped, team, [&](Index begin, Index end) {
      // A batch fills short columns of its own, which stay in cache, and then copies them out.
      std::array<std::array<std::uint8_t, Calls::bytes(kBatch)>, kWordBits> columns{};
      for (Index w = 0; w < words; ++w) {
        for (Index k = begin; k < end; k += kCallsPerWord) {
          const auto calls = calls_by_marker(k, std::min(kCallsPerWord, end - k), w, words);
          for (Index j = 0; j < kWordBits; ++j) store(calls[j], &columns[j][(k - begin) / 4]);
        }
        for (Index j = w * kWordBits; j < std::min(markers, (w + 1) * kWordBits); ++j) {
          std::copy_n(columns[j % kWordBits].data(), Calls::bytes(end - begin),
                      packed + j * Calls::bytes(genotyped) + begin / 4);
        }
      }
    });
  }

 private:
  int parent(Index individual, int side) const {
    return pedigree_.parents[2 * (individual - founders_) + side];
  }

  Word* of(Index individual) { return &haplotypes_[slot_[individual] * stride_]; }

  std::vector<bool> genotyped_and_ancestors() const {
    std::vector<bool> is_needed(slot_.size());
    for (const int i : pedigree_.genotyped) is_needed[i] = true;
    for (auto i = static_cast<Index>(slot_.size()) - 1; i >= founders_; --i) {
      if (is_needed[i]) is_needed[parent(i, 0)] = is_needed[parent(i, 1)] = true;
    }
    return is_needed;
  }

  /// Returns a word for each marker of word `w`, with the calls of `count` of the genotyped.
  std::array<Word, kWordBits> calls_by_marker(Index first, Index count, Index w, Index words) {
    std::array<Word, kWordBits> bits{};
    for (Index k = 0; k < count; ++k) {
      const Word* own = of(pedigree_.genotyped[first + k]);
      bits[2 * k] = own[w] ^ own[words + w];      // The low bit of the two alleles' sum,
      bits[2 * k + 1] = own[w] & own[words + w];  // and its high bit.
    }
    transpose_bits(bits.data());
    return bits;
  }

  /// Writes the low byte first, on any processor.
  static void store(Word word, std::uint8_t* out) {
#pragma GCC unroll 8
    for (int byte = 0; byte < 8; ++byte) out[byte] = static_cast<std::uint8_t>(word >> 8 * byte);
  }

  const SimulatedPedigree& pedigree_;
  Index founders_;
  Index stride_;
  std::vector<int> slot_;                      // Each needed individual's place in `haplotypes_`.
  std::vector<std::vector<int>> generations_;  // The needed, whose parents are in earlier ones.
  std::vector<Word> haplotypes_;
};

void hide_calls(const SimulationPlan& plan, Index marker, Index individuals, std::uint8_t* column) {
  const RandomStream random(random_key(plan.seed, "markers"), 0, 0, Purpose::kMissingCall, marker);
  for_each_hidden(plan, random, individuals,
                  [&](Index i) { Calls::set(column, i, Calls::kMissing); });
}

}  // namespace

Index diplotype_words(Index loci) { return 2 * ceil_div(loci, kWordBits); }

void breed_generation(const SimulationPlan& plan, const QtlEffects& qtl,
                      const Generation& generation, Team& team, std::uint64_t* haplotypes,
                      double* values) {
  const bool is_first = generation.first == 0;
  const HaplotypeSampler sampler(
      plan, is_first ? draw_ancestral_alleles(plan, team) : AncestralAlleles(), qtl.markers);
  const Index words = sampler.words();
  const auto parent = [&](Index i, int side) {
    return generation.haplotypes_before + 2 * words * generation.parents[2 * i + side];
  };
  for_batches(generation.size, team, [&](Index begin, Index end) {
    std::vector<double> sums;
    for (Index i = begin; i < end; ++i) {
      Word* own = haplotypes + 2 * words * i;
      if (is_first) {
        sampler.draw_founder(i, own);
      } else {
        sampler.draw_offspring(generation.first + i, parent(i, 0), parent(i, 1), own);
      }
      sums.assign(qtl.traits, 0);
      add_effects(own, words, qtl, sums.data());
      add_effects(own + words, words, qtl, sums.data());
      for (Index t = 0; t < qtl.traits; ++t) values[t * generation.size + i] = sums[t];
    }
  });
}

void drop_markers(const SimulationPlan& plan, const SimulatedPedigree& pedigree, Team& team,
                  std::uint8_t* packed) {
  const auto markers = static_cast<Index>(plan.position.size());
  const auto genotyped = static_cast<Index>(pedigree.genotyped.size());
  const AncestralAlleles ancestors = draw_ancestral_alleles(plan, team);
  MarkerDrop drop(plan, pedigree);
  for (Index first = 0; first < markers; first += kWindow) {
    std::vector<int> window(std::min(kWindow, markers - first));
    std::iota(window.begin(), window.end(), static_cast<int>(first));
    drop.draw(HaplotypeSampler(plan, ancestors, window), team);
    drop.pack(static_cast<Index>(window.size()), team, packed + first * Calls::bytes(genotyped));
  }
  if (plan.missing_rate == 0) return;
  team.for_each(markers, [&](Index j) {
    hide_calls(plan, j, genotyped, packed + j * Calls::bytes(genotyped));
  });
}

}  // namespace cubreed
