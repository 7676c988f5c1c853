#pragma once

#include "core/bayes/term_table.h"
#include "core/bayes/terms/kinds.h"
#include "core/genotypes/panel.h"

// The steps (core/base/steps.h) that serve all the terms of a chain at once.
namespace cubreed {

using Terms = TermTable<SampledKinds>;

struct StartChain {
  Terms terms;

  CUBREED_SHARED static Index count(int /*chain*/) { return 1; }

  CUBREED_SHARED void operator()(int chain, Index /*i*/) const {
    terms.for_each(chain, [&](const auto& term) { term.start(terms.chains[chain]); });
  }
};

/// Has a segment for each sum of each term, and leaves their totals in `sum`.
struct SumForParameters {
  Terms terms;
  PerChain<double> sum;

  CUBREED_SHARED SumShape shape(int chain) const {
    SumShape all{0, 0};
    terms.for_each(chain, [&](const auto& term) {
      const SumShape own = term.sums(terms.chains[chain]);
      all = {all.segments + own.segments, larger(all.typical_length, own.typical_length)};
    });
    return all;
  }

  /// Calls `job(term, k)` for the term whose k-th sum is this segment.
  template <class Job>
  CUBREED_SHARED void with_owner(int chain, Index segment, const Job& job) const {
    terms.for_each(chain, [&](const auto& term) {
      const Index count = term.sums(terms.chains[chain]).segments;
      if (segment >= 0 && segment < count) job(term, segment);
      segment -= count;
    });
  }

  CUBREED_SHARED Index length(int chain, Index segment) const {
    Index found = 0;
    with_owner(chain, segment,
               [&](const auto& term, Index k) { found = term.sum_length(terms.chains[chain], k); });
    return found;
  }

  CUBREED_SHARED void finish(int chain, Index segment, double total) const {
    sum[chain][segment] = total;
  }
};

/// Finds the segment's term once, and not for each addend.
CUBREED_SHARED inline double add_up(const SumForParameters& step, int chain, Index segment,
                                    Range range, Index stride) {
  double total = 0;
  step.with_owner(chain, segment, [&](const auto& term, Index k) {
    total = add_addends(step.terms.chains[chain], term, k, range, stride);
  });
  return total;
}

/// It also counts the iteration as done.
struct DrawParameters {
  Terms terms;
  PerChain<double> sum;

  CUBREED_SHARED static Index count(int /*chain*/) { return 1; }

  CUBREED_SHARED void operator()(int chain, Index /*i*/) const {
    const Chain& c = terms.chains[chain];
    const double* own = sum[chain];
    terms.for_each(chain, [&](const auto& term) {
      term.draw_parameters(c, own);
      own += term.sums(c).segments;
    });
    ++*c.iteration;
  }
};

/// The variance of the breeding values in the base, where their mean is zero.
struct MeasureGeneticVariance {
  const Chain* chains;

  CUBREED_SHARED SumShape shape(int chain) const {
    return {chains[chain].base_count > 0 ? 1 : 0, chains[chain].base_count};
  }
  CUBREED_SHARED Index length(int chain, Index /*segment*/) const {
    return chains[chain].base_count;
  }
  CUBREED_SHARED double addend(int chain, Index /*segment*/, Index i) const {
    return square(chains[chain].breeding_value(chains[chain].base[i]));
  }
  CUBREED_SHARED void finish(int chain, Index /*segment*/, double total) const {
    const Chain& c = chains[chain];
    c.parameter[kGeneticVariance] = total / static_cast<double>(c.base_count);
  }
};

/// Adds a draw to the running moments of every term and of the breeding values, and to the traces.
struct KeepDraw {
  Terms terms;
  int draw;  // Counted from one.
  double reciprocal = 1.0 / draw;

  CUBREED_SHARED Index count(int chain) const {
    Index most = larger(terms.chains[chain].population, terms.chains[chain].trace_width());
    terms.for_each(chain, [&](const auto& term) { most = larger(most, term.tally_count()); });
    return most;
  }
};

CUBREED_SHARED inline void run_range(const KeepDraw& step, int chain, Range range) {
  const Chain& c = step.terms.chains[chain];
  const double reciprocal = step.reciprocal;
  step.terms.for_each(chain, [&](const auto& term) {
    for_each_below(term.tally_count(), range, [&](Index i) { term.tally(c, i, reciprocal); });
  });
  for_each_below(c.population, range,
                 [&](Index i) { c.breeding_tally.add(i, c.breeding_value(i), reciprocal); });
  double* row = c.trace + Index{step.draw - 1} % kRecentDraws * c.trace_width();
  for_each_below(c.trace_width(), range, [&](Index i) {
    row[i] = i < c.parameters ? c.parameter[i] : c.breeding_value(c.traced[i - c.parameters]);
  });
}

}  // namespace cubreed
