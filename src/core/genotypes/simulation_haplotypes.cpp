#include "core/genotypes/simulation_haplotypes.h"

#include <algorithm>
#include <cmath>

// Crossovers are a Poisson process of one per Morgan, so loci that are d Morgans apart recombine
// with the chance (1 - exp(-2 d)) / 2 (Haldane 1919).
namespace cubreed {
namespace {

using Word = HaplotypeSampler::Word;
constexpr Index kWordBits = HaplotypeSampler::kWordBits;

/// Copies the bits from `begin` up to `end`, which must be greater, and which are zero in `out`.
void copy_bits(const Word* source, Index begin, Index end, Word* out) {
  const Index last = (end - 1) / kWordBits;
  Word mask = ~Word{0} << begin % kWordBits;
  for (Index w = begin / kWordBits; w < last; ++w) {
    out[w] |= source[w] & mask;
    mask = ~Word{0};
  }
  out[last] |= source[last] & mask & ~Word{0} >> (kWordBits - 1 - (end - 1) % kWordBits);
}

}  // namespace

HaplotypeSampler::HaplotypeSampler(const SimulationPlan& plan, const AncestralAlleles& ancestors,
                                   const std::vector<int>& loci)
    : plan_(plan),
      key_(random_key(plan.seed, "haplotypes")),
      words_(ceil_div(static_cast<Index>(loci.size()), kWordBits)),
      ancestors_(ancestors.size() * kAncestors * words_) {
  for (Index l = 0; l < static_cast<Index>(loci.size()); ++l) {
    const int chromosome = plan.chromosome[loci[l]];
    if (l == 0 || chromosome != spans_.back().chromosome) spans_.push_back({chromosome, l, l});
    ++spans_.back().end;
    position_.push_back(plan.position[loci[l]]);
    for (Index a = 0; a < static_cast<Index>(ancestors.size()) * kAncestors; ++a) {
      const Word allele = ancestors[a / kAncestors][loci[l]] >> a % kAncestors & 1U;
      ancestors_[a * words_ + l / kWordBits] |= allele << l % kWordBits;
    }
  }
}

template <class NextSource>
void HaplotypeSampler::splice(const Span& span, double breaks, RandomStream& random,
                              const NextSource& next_source, Word* out) const {
  const double* position = position_.data();
  double reached = 0;  // From the chromosome's start, wherever the span starts.
  for (Index begin = span.begin; begin < span.end;) {
    const Word* source = next_source();
    reached -= log(random.uniform()) / breaks;
    if (reached < position[begin]) continue;
    const Index end =
        reached >= position[span.end - 1]
            ? span.end
            : std::upper_bound(position + begin + 1, position + span.end, reached) - position;
    copy_bits(source, begin, end, out);
    begin = end;
  }
}

void HaplotypeSampler::draw_founder(Index individual, Word* out) const {
  std::fill_n(out, 2 * words_, 0);
  for (int side = 0; side < 2; ++side) {
    const Word* of_breed = &ancestors_[words_ * kAncestors * plan_.breed[2 * individual + side]];
    for (const Span& span : spans_) {
      RandomStream random(key_, side, span.chromosome, Purpose::kFounder, individual);
      const auto any_ancestor = [&] { return of_breed + words_ * random.below(kAncestors); };
      splice(span, kMosaicBreaks, random, any_ancestor, out + side * words_);
    }
  }
}

void HaplotypeSampler::draw_offspring(Index individual, const Word* sire, const Word* dam,
                                      Word* out) const {
  std::fill_n(out, 2 * words_, 0);
  for (int side = 0; side < 2; ++side) {
    const Word* parent = side == 0 ? sire : dam;
    for (const Span& span : spans_) {
      RandomStream random(key_, side, span.chromosome, Purpose::kCrossover, individual);
      Index strand = random.below(2);
      const auto other_strand = [&] {
        strand = 1 - strand;
        return parent + words_ * strand;
      };
      splice(span, 1, random, other_strand, out + side * words_);
    }
  }
}

}  // namespace cubreed
