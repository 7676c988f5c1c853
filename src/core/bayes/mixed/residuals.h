#pragma once

#include "core/bayes/mixed/observations.h"
#include "core/bayes/term_steps.h"
#include "core/bayes/terms/term.h"

// The residual covariances of a mixed model (observations.h). Each block is drawn from the products
// of its records' residuals, once the missing ones have been drawn.
namespace cubreed {

struct Residuals : SampledTerm {
  using Spec = ResidualsTerm;

  Observations seen;
  Index records;
  int traits;
  int shifts;
  double* whole;    // By column and record.
  double* squares;  // By block.

  static void declare(const Spec& spec, Positions& positions) {
    for (const Spec::Block& block : spec.blocks) {
      positions.add_parameters(block.name, "covariance", triangle_cells(block.prior.settings.size));
    }
  }

  template <class Memory>
  static auto upload(const Spec& spec, Memory& memory) {
    const auto seen = Observations::upload(memory);
    const auto whole = memory.scratch(spec.records() * spec.width);
    const auto squares =
        memory.scratch(static_cast<Index>(spec.blocks.size()) * triangle_cells(spec.width));
    return [=, &spec](int k) {
      return Residuals{{}, seen(k), spec.records(), spec.traits, spec.shifts, whole[k], squares[k]};
    };
  }

  struct OverBlocks {
    CUBREED_SHARED static Index count(const Chain&, const Residuals& t) {
      return t.seen.block_count;
    }
  };

  struct FindRoots : OverBlocks {
    CUBREED_SHARED void operator()(const Chain& c, const Residuals& t, Index b) const {
      const ResidualBlock& block = t.seen.blocks[b];
      double* covariance = c.parameter + block.first_parameter;
      if (*c.iteration == 0) block.prior.start(covariance, c.stream(Purpose::kStart, b));
      copy_triangle(covariance, block.prior.size, t.seen.root + b * t.seen.cells);
      factorise(t.seen.root + b * t.seen.cells, block.prior.size);
    }
  };

  /// A column that the pattern lacks is made independent of the others, and then cleared.
  struct FindPrecisions {
    CUBREED_SHARED static Index count(const Chain&, const Residuals& t) {
      return t.seen.pattern_count;
    }
    CUBREED_SHARED void operator()(const Chain& c, const Residuals& t, Index number) const {
      const Pattern pattern = t.seen.patterns[number];
      const ResidualBlock& block = t.seen.blocks[pattern.block];
      const auto has = [&](int k) { return (pattern.columns >> k & 1U) != 0; };
      double* own = t.seen.precision + number * t.seen.cells;
      for (int i = 0, cell = 0; i < block.prior.size; ++i) {
        for (int j = 0; j <= i; ++j, ++cell) {
          own[cell] = has(i) && has(j) ? c.parameter[block.first_parameter + cell] : i == j ? 1 : 0;
        }
      }
      invert(own, block.prior.size);
      for (int k = 0; k < block.prior.size; ++k) own[cell_of(k, k)] *= has(k) ? 1 : 0;
    }
  };

  /// The joint bound is Gershgorin's, for the precisions scaled to a unit diagonal.
  struct FindBounds {
    CUBREED_SHARED static Index count(const Chain&, const Residuals& t) { return t.traits; }
    CUBREED_SHARED void operator()(const Chain&, const Residuals& t, Index trait) const {
      const Observations& seen = t.seen;
      double own = 0;
      double joint = 0;
      for (int place = 0; place < seen.block_count * seen.width; ++place) {
        if (seen.trait[place] != trait) continue;
        const int block = place / seen.width;
        const int k = place % seen.width;
        const double* cells = seen.precision + Index{block} * seen.cells;
        double total = 0;
        for (int l = 0; l < seen.blocks[block].prior.size; ++l) {
          total += fabs(cells[cell_of(k, l)]) * sqrt(cells[cell_of(k, k)] / cells[cell_of(l, l)]);
        }
        own = fmax(own, cells[cell_of(k, k)]);
        joint = fmax(joint, total);
      }
      seen.own_bound[trait] = own;
      seen.joint_bound[trait] = joint;
    }
  };

  struct FindExcess : OverBlocks {
    CUBREED_SHARED void operator()(const Chain&, const Residuals& t, Index block) const {
      const Observations& seen = t.seen;
      const int size = seen.blocks[block].prior.size;
      double* excess = seen.excess_root + block * seen.cells;
      for (int i = 0, cell = 0; i < size; ++i) {
        for (int j = 0; j <= i; ++j, ++cell) {
          excess[cell] = (i == j ? seen.joint_bound[seen.trait[block * seen.width + i]] : 0) -
                         seen.precision[block * seen.cells + cell];
        }
      }
      factorise(excess, size, 1e-10);
    }
  };

  /// The other terms then take their effects from the residuals, so rounding cannot build up.
  struct ClearEffects {
    CUBREED_SHARED static Index count(const Chain& c, const Residuals& t) {
      return larger(c.records, t.shifts);
    }
    CUBREED_SHARED void operator()(const Chain& c, const Residuals& t, Index i) const {
      if (i < c.records) t.seen.residual[i] = c.response[i];
      if (i < t.shifts) t.seen.shifted[i] = 0;
    }
  };

  template <class Runner>
  static void begin_iteration(Runner& run) {
    run.each(FindRoots{});
    run.each(FindPrecisions{});
    run.each(FindBounds{});
    run.each(FindExcess{});
    run.each(ClearEffects{});
  }

  struct CompleteRecords {
    CUBREED_SHARED static Index count(const Chain&, const Residuals& t) { return t.records; }
    CUBREED_SHARED void operator()(const Chain& c, const Residuals& t, Index record) const {
      double whole[kMostColumns] = {};
      t.seen.complete(record, c.stream(Purpose::kGap, record), whole);
      for (int k = 0; k < t.seen.width; ++k) t.whole[k * t.records + record] = whole[k];
    }
  };

  struct SumProducts : SumOfFunction {
    CUBREED_SHARED static SumShape shape(const Chain&, const Residuals& t) {
      return {Index{t.seen.block_count} * t.seen.cells, t.records / t.seen.block_count};
    }
    CUBREED_SHARED static Index length(const Chain&, const Residuals& t, Index segment) {
      return t.seen.blocks[segment / t.seen.cells].records.size();
    }
    CUBREED_SHARED static Products addends(const Chain&, const Residuals& t, Index segment) {
      const double* first = t.whole + t.seen.blocks[segment / t.seen.cells].records.first;
      return Products::of_cell(first, t.records, segment % t.seen.cells);
    }
    CUBREED_SHARED static void finish(const Chain&, const Residuals& t, Index segment,
                                      double total) {
      t.squares[segment] = total;
    }
  };

  struct DrawCovariances : OverBlocks {
    CUBREED_SHARED void operator()(const Chain& c, const Residuals& t, Index b) const {
      const ResidualBlock& block = t.seen.blocks[b];
      const auto count = static_cast<double>(block.records.size());
      if (block.prior.is_fixed()) return;
      with_matrix_size(block.prior.size, [&](auto size) {
        const auto evidence = [&](const double* /*covariance*/, const Inverted& inverted) {
          return inverted.log_density(t.squares + b * t.seen.cells, count, size);
        };
        for (int k = 0; k < block.prior.size; ++k) {
          CovarianceRow(block.prior, size, c.parameter + block.first_parameter, k)
              .draw(count, false, c.stream(Purpose::kCovariance, b * kMostColumns + k), evidence);
        }
      });
    }
  };

  template <class Runner>
  static void draw_last_effects(Runner& run) {
    run.each(CompleteRecords{});
    run.sum(SumProducts{});
    run.each(DrawCovariances{});
  }
};

}  // namespace cubreed
