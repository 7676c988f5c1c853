#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "core/bayes/chain.h"
#include "core/bayes/mixed/covariance.h"
#include "core/model/model.h"

// What the terms of a mixed model have in common: its residuals, and how they covary.
//
// The model's records are *observations*: the values of one trait, and then those of the next. The
// residual covariance matrix has *blocks*, such as the traits that are measured on the same
// animals, in one level of `residual_by`. Here a *record* is the observations of one block in one
// row of the data, and its *pattern* is the block's columns that it has. Times the roots of their
// weights, a record's residuals have the block's covariances R among its pattern.
namespace cubreed {

/// The noise that a gradient takes when its `information` is raised to the `padded` value.
CUBREED_SHARED inline double padding_noise(double padded, double information, RandomStream random) {
  const double padding = padded - information;
  if (!(padding > 1e-10 * padded) || is_planted(Fault::kPadding)) return 0;
  return sqrt(padding) * random.normal();
}

struct ResidualsTerm : Term {
  static constexpr const char* kKind = "residuals";

  struct Block {
    std::string name;  // Its parameters are listed under it.
    CovarianceSpec prior;
    Range records;
  };

  std::vector<Block> blocks;
  int width = 0;  // The most columns in a block.
  int traits = 0;
  int shifts = 0;
  std::vector<int> trait;   // By block and column, or -1.
  std::vector<int> member;  // By record and column: an observation, or -1.

  Index records() const { return blocks.back().records.last; }

  template <class Input>
  void read(const Input& from, const Model& model) {
    width = from["width"].integer(1, kMostColumns);
    traits = from["traits"].integer(1);
    shifts = from["shifts"].integer(0);
    for (const Input& given : from["blocks"].filled().elements()) {
      const Index first = blocks.empty() ? 0 : records();
      blocks.push_back({given["name"].text(),
                        CovarianceSpec::read(given["prior"]),
                        {first, first + given["records"].integer(1)}});
      const int size = blocks.back().prior.settings.size;
      given.require(size <= width, "is too wide");
      for (const int own : given["trait"].sized(size).indices(traits)) trait.push_back(own);
      trait.resize(blocks.size() * width, -1);
    }
    member = from["member"].sized(records() * width).integers(-1, model.records() - 1);
    from["member"].require(has_each_once(model.records()), "does not have each observation once");
  }

 private:
  bool has_each_once(Index observations) const {
    std::vector<int> times(observations);
    for (const Block& block : blocks) {
      for (Index slot = block.records.first * width; slot < block.records.last * width; ++slot) {
        if (member[slot] >= 0)
          times[member[slot]] += slot % width < block.prior.settings.size ? 1 : 2;
      }
    }
    return std::all_of(times.begin(), times.end(), [](int own) { return own == 1; });
  }
};

struct ResidualBlock {
  CovariancePrior prior;
  int first_parameter;
  Range records;
};

struct Pattern {
  int block;
  unsigned columns;
};

struct Observations {
  int width;
  int cells;  // Of each packed matrix below.
  int block_count;
  int pattern_count;  // Pattern b is the whole of block b.
  const ResidualBlock* blocks;
  const Pattern* patterns;
  const int* trait;
  // By observation.
  const int* record;
  const int* column;
  const double* root_weight;
  // By record.
  const int* member;
  const int* pattern;

  // The rest is each chain's own. Every step that changes an effect changes the residuals with it.
  double* residual;
  const double* parameter;
  double* precision;  // By pattern: the inverse of R among its columns, and zero elsewhere.
  double* root;       // By block, of R.
  /// By trait: the most precision that a record of weight 1 has, given its other traits.
  double* own_bound;
  /// By trait: the diagonal of a matrix M that exceeds the inverse of every R.
  double* joint_bound;
  double* excess_root;  // By block, of M less the inverse of R.
  double* shifted;      // How far the fixed effects have yet to move along each shift (traits.h).
  double* traced;       // The values whose draws are kept for diagnostics.

  /// Gives those of chain k.
  template <class Memory>
  static auto upload(Memory& memory) {
    return memory.once("observations", [&] { return upload_anew(memory); });
  }

  CUBREED_SHARED const double* precision_of(Index own) const {
    return precision + Index{pattern[own]} * cells;
  }

  /// The precision of an observation, given the rest of its record.
  CUBREED_SHARED double information(Index at) const {
    return precision_of(record[at])[cell_of(column[at], column[at])] * square(root_weight[at]);
  }

  /// An observation's element of the precision matrix times `x`, which is by observation.
  CUBREED_SHARED double weighted(Index at, const double* x) const {
    const double* own = precision_of(record[at]);
    const int* members = member + Index{record[at]} * width;
    double total = 0;
    for (int k = 0; k < width; ++k) {
      const int other = members[k];
      if (other >= 0) total += own[cell_of(column[at], k)] * root_weight[other] * x[other];
    }
    return total * root_weight[at];
  }

  /// The slope of the log likelihood in an observation's fit.
  CUBREED_SHARED double score(Index at) const { return weighted(at, residual); }

  /// Writes a record's residuals times the roots of their weights, and draws those that it lacks.
  /// To a draw z of them all, it adds the regression on what z leaves of the known ones.
  CUBREED_SHARED void complete(Index own, RandomStream random, double* whole) const {
    const int block = patterns[pattern[own]].block;
    const int size = blocks[block].prior.size;
    const int* members = member + own * width;
    for (int k = 0; k < size; ++k) {
      whole[k] = members[k] < 0 ? 0 : root_weight[members[k]] * residual[members[k]];
    }
    if (pattern[own] == block) return;
    double noise[kMostColumns];
    double drawn[kMostColumns];
    double left[kMostColumns];
    NormalStream normals(random);
    for (int k = 0; k < size; ++k) {
      noise[k] = normals.next();
      drawn[k] = lower_product(root + Index{block} * cells, k, noise);
      left[k] = whole[k] - drawn[k];
    }
    for (int k = 0; k < size; ++k) noise[k] = symmetric_product(precision_of(own), size, k, left);
    const double* covariance = parameter + blocks[block].first_parameter;
    for (int k = 0; k < size; ++k) {
      if (members[k] >= 0) continue;
      whole[k] = drawn[k];
      if (!is_planted(Fault::kGapRegression)) {
        whole[k] += symmetric_product(covariance, size, k, noise);
      }
    }
  }

  /// Turns a record's complete residuals into independent ones with the precisions M, which say as
  /// much of its fit once their noise is averaged out.
  CUBREED_SHARED void separate(Index own, RandomStream random, double* whole) const {
    const int block = patterns[pattern[own]].block;
    const int size = blocks[block].prior.size;
    const double* excess = excess_root + Index{block} * cells;
    double slope[kMostColumns];
    double noise[kMostColumns];
    NormalStream normals(random);
    for (int k = 0; k < size; ++k) {
      noise[k] = (size > 1 || excess[0] > 0) && !is_planted(Fault::kPadding) ? normals.next() : 0;
      slope[k] = symmetric_product(precision + Index{block} * cells, size, k, whole) +
                 lower_product(excess, k, noise);
    }
    for (int k = 0; k < size; ++k) whole[k] = slope[k] / joint_bound[trait[block * width + k]];
  }

 private:
  template <class Memory>
  static auto upload_anew(Memory& memory) {
    const Observations common = upload_layout(memory);
    const Model& model = memory.model();
    const auto& spec = model.only<ResidualsTerm>();
    const Index by_block = Index{common.block_count} * common.cells;
    const auto residual = memory.scratch(model.records());
    const auto precision = memory.scratch(Index{common.pattern_count} * common.cells);
    const auto small = memory.scratch(2 * by_block + Index{2} * spec.traits + spec.shifts);
    const auto traced = memory.scratch(model.population);
    memory.add_to_breeding_values(traced);
    return [=, traits = spec.traits, parameters = memory.parameters()](int k) {
      Observations own = common;
      own.residual = residual[k];
      own.parameter = parameters[k];
      own.precision = precision[k];
      own.root = small[k];
      own.excess_root = own.root + by_block;
      own.own_bound = own.excess_root + by_block;
      own.joint_bound = own.own_bound + traits;
      own.shifted = own.joint_bound + traits;
      own.traced = traced[k];
      return own;
    };
  }

  struct Layout;
  template <class Memory>
  static Observations upload_layout(Memory& memory);
};

/// The patterns, and each observation's place, on the host.
struct Observations::Layout {
  std::vector<Pattern> patterns;
  std::vector<int> pattern;
  std::vector<int> record;
  std::vector<int> column;

  Layout(const ResidualsTerm& spec, Index observations)
      : record(observations), column(observations) {
    std::map<std::pair<int, unsigned>, int> numbers;
    const auto number_of = [&](int block, unsigned columns) {
      const auto [found, is_new] =
          numbers.insert({{block, columns}, static_cast<int>(patterns.size())});
      if (is_new) patterns.push_back({block, columns});
      return found->second;
    };
    const auto count = static_cast<int>(spec.blocks.size());
    for (int b = 0; b < count; ++b) number_of(b, (1U << spec.blocks[b].prior.settings.size) - 1);
    for (int b = 0; b < count; ++b) {
      for (Index own = spec.blocks[b].records.first; own < spec.blocks[b].records.last; ++own) {
        unsigned columns = 0;
        for (int k = 0; k < spec.width; ++k) {
          const int at = spec.member[own * spec.width + k];
          if (at < 0) continue;
          columns |= 1U << k;
          record[at] = static_cast<int>(own);
          column[at] = k;
        }
        pattern.push_back(number_of(b, columns));
      }
    }
  }
};

template <class Memory>
Observations Observations::upload_layout(Memory& memory) {
  const Model& model = memory.model();
  const auto& spec = model.only<ResidualsTerm>();
  const Layout layout(spec, model.records());
  std::vector<ResidualBlock> blocks;
  blocks.reserve(spec.blocks.size());
  for (const ResidualsTerm::Block& block : spec.blocks) {
    blocks.push_back(
        {block.prior.upload(memory), memory.position(block.name, "covariance"), block.records});
  }
  std::vector<double> root_weight = model.weight;
  for (double& weight : root_weight) weight = sqrt(weight);
  Observations common{};
  common.width = spec.width;
  common.cells = triangle_cells(spec.width);
  common.block_count = static_cast<int>(blocks.size());
  common.pattern_count = static_cast<int>(layout.patterns.size());
  common.blocks = memory.constant(blocks);
  common.patterns = memory.constant(layout.patterns);
  common.trait = memory.constant(spec.trait);
  common.record = memory.constant(layout.record);
  common.column = memory.constant(layout.column);
  common.root_weight = memory.constant(root_weight);
  common.member = memory.constant(spec.member);
  common.pattern = memory.constant(layout.pattern);
  return common;
}

}  // namespace cubreed
