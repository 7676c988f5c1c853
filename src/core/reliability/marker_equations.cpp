#include "core/reliability/marker_equations.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/base/errors.h"

namespace cubreed::reliability {
namespace {

/// The components are those of so many evenly spaced runs of individuals, which fill a tile.
constexpr Index kRuns = 32;
/// No more components are kept than it takes to leave this share of the variance.
constexpr double kNegligible = 0.002;

VectorXd to_eigen(const std::vector<double>& values) {
  return VectorXd::Map(values.data(), static_cast<Index>(values.size()));
}

}  // namespace

MarkerEquations::MarkerEquations(const reml::Markers& markers, RecordGroups groups,
                                 Index most_components, ProductEngine& engine, Algebra& host,
                                 std::function<void(Index)> advance)
    : engine_(engine),
      device_(engine.algebra()),
      advance_(std::move(advance)),
      marker_share_(1 - markers.polygenic),
      groups_(std::move(groups)),
      staged_(device_.allocate(kTile, kBlock)),
      by_individual_(device_.allocate(std::max(kTile, groups_.size()), 1)) {
  for (Index marker = 0; marker < markers.genotypes.markers; ++marker) {
    const double scale = std::sqrt(marker_share_ * markers.share[marker]);
    coding_.push_back({scale > 0 ? -scale * markers.mean[marker] : 0, scale, 0});
  }
  find_components(markers.genotypes, host);
  choose_components(most_components);
  scores_ = device_.allocate(kept_, kTile);
  equations_ = device_.allocate(kept_, kept_);
  if (groups_.size() > 0) group_sums_ = device_.allocate(kept_, groups_.size());
}

void MarkerEquations::find_components(const GenotypeView& genotypes, Algebra& host) {
  const Index sample = std::min(genotypes.individuals, kTile);
  const Index runs = genotypes.individuals > kTile ? kRuns : 1;
  const Index length = sample / runs;
  const Matrix square = device_.allocate(kBlock, kBlock);
  for (Index k = 0; k < ceil_div(genotypes.markers, kBlock); ++k) {
    const Range markers = Range{0, genotypes.markers}.piece(k, kBlock);
    const Index side = markers.size();
    for (Index run = 0; run < runs; ++run) {
      const Index first = genotypes.individuals / runs / 16 * 16 * run;
      engine_.stage(CodedGenotypes{genotypes, &coding_}, {first, first + length}, markers,
                    staged_.block({run * length, (run + 1) * length}, {0, side}));
    }
    device_.multiply_self(transposed(staged_.corner(sample, side)),
                          {1.0 / static_cast<double>(sample), 0}, square.corner(side, side));
    MatrixXd cells = MatrixXd::Map(device_.download(square.corner(side, side)).data(), side, side);
    const VectorXd variances = to_eigen(host.decompose({cells.data(), side, side, side}));
    blocks_.push_back({markers, variances.cwiseMax(0), std::move(cells), {}, {}});
    advance_(0);
  }
}

void MarkerEquations::choose_components(Index most) {
  std::vector<std::pair<double, std::size_t>> all;
  for (std::size_t k = 0; k < blocks_.size(); ++k) {
    const VectorXd& variances = blocks_[k].variances;
    for (Index i = 0; i < variances.size(); ++i) all.emplace_back(variances[i], k);
    dropped_variance_ += variances.sum();
  }
  std::sort(all.rbegin(), all.rend());
  const double negligible = kNegligible * dropped_variance_;
  std::vector<Index> counts(blocks_.size());
  for (const auto& [variance, block] : all) {
    if (kept_ > 0 && (kept_ == most || dropped_variance_ <= negligible)) break;
    ++kept_;
    ++counts[block];
    dropped_variance_ -= variance;
  }
  Index first = 0;
  for (std::size_t k = 0; k < blocks_.size(); ++k) {
    MarkerBlock& block = blocks_[k];
    const Index side = block.markers.size();
    block.kept = {first, first + counts[k]};
    first += counts[k];
    if (counts[k] > 0) {
      block.kept_loadings =
          device_.adopt({&block.loadings(0, side - counts[k]), side, counts[k], side});
    }
  }
}

Matrix MarkerEquations::score(const GenotypeView& genotypes, Range individuals) {
  for (const MarkerBlock& block : blocks_) {
    if (block.kept.size() == 0) continue;
    const Matrix counts = staged_.corner(individuals.size(), block.markers.size());
    engine_.stage(CodedGenotypes{genotypes, &coding_}, individuals, block.markers, counts);
    device_.multiply(transposed(block.kept_loadings), transposed(counts), {},
                     scores_.block(block.kept, {0, individuals.size()}));
  }
  return scores_.corner(kept_, individuals.size());
}

VectorXd MarkerEquations::column_squares(Matrix scores) {
  device_.run(SquareColumns{scores, by_individual_.data});
  return to_eigen(device_.download(by_individual_.corner(scores.columns, 1)));
}

/// The sum of the components' error variances, if each were estimated independently.
double MarkerEquations::unexplained_variance(bool with_kept) const {
  double total = 0;
  for (const MarkerBlock& block : blocks_) {
    const auto variances =
        block.variances.head(block.markers.size() - (with_kept ? 0 : block.kept.size())).array();
    total += (variances / (1 + information_ * variances)).sum();
  }
  return total;
}

double MarkerEquations::unexplained_share() const {
  return dropped_variance_ > 1e-9 ? unexplained_variance(false) / dropped_variance_ : 1;
}

void MarkerEquations::scale_columns(Matrix matrix, const VectorXd& factors) {
  device_.copy(factors.data(), factors.size(), by_individual_.corner(factors.size(), 1));
  device_.run(ScaleCells{matrix, by_individual_.data, 0, 1, matrix});
}

VectorXd MarkerEquations::weights_within_groups(const VectorXd& weights, VectorXd& priors) const {
  const auto rows = static_cast<Index>(groups_.group.size());
  VectorXd within = weights;
  for (int round = 0; round < 4; ++round) {
    Eigen::ArrayXd totals = Eigen::ArrayXd::Constant(groups_.size(), kLeastPivot);
    Eigen::ArrayXd largest = totals;
    for (Index row = 0; row < rows; ++row) {
      const int group = groups_.group[row];
      if (group < 0) continue;
      totals[group] += within[row];
      largest[group] = std::max(largest[group], within[row]);
    }
    // A group takes at most half of any one record's weight, as it does of two equal ones.
    const Eigen::ArrayXd absorbed =
        Eigen::ArrayXd::Map(groups_.absorbed.data(), groups_.size()).min(totals / largest / 2);
    priors = totals * (1 - absorbed) / absorbed + kLeastPivot;
    for (Index row = 0; row < rows; ++row) {
      const int group = groups_.group[row];
      if (group >= 0)
        within[row] = weights[row] / (1 - absorbed[group] * within[row] / totals[group]);
    }
  }
  return within;
}

void MarkerEquations::add_scores(Matrix scores, Range individuals, const VectorXd& weights,
                                 VectorXd& precisions) {
  scale_columns(scores, weights.cwiseSqrt());
  device_.multiply_self({scores}, {1, 1}, equations_);
  if (groups_.size() == 0) return;
  scale_columns(scores, weights.cwiseSqrt());
  for (Index k = 0; k < individuals.size(); ++k) {
    const Index group = groups_.group[individuals.first + k];
    if (group < 0) continue;
    precisions[group] += weights[k];
    device_.run(AddCells{scores.column_block({k, k + 1}),
                         group_sums_.column_block({group, group + 1}), true});
  }
}

void MarkerEquations::factorise(const Individuals& genotyped, const VectorXd& weights,
                                const VectorXd& polygenic) {
  information_ = 0;
  for (int round = 0; round < 20; ++round) {
    const double error = unexplained_variance(true);
    information_ = (weights.array() / (1 + weights.array() * (polygenic.array() + error))).sum();
  }
  const double unexplained = unexplained_share();
  VectorXd precisions;
  const VectorXd within = weights_within_groups(weights, precisions);
  device_.run(FillIdentity{equations_});
  if (groups_.size() > 0)
    device_.fill(group_sums_,
                 [](Index, Range rows, double* out) { std::fill_n(out, rows.size(), 0); });
  for (Index k = 0; k < ceil_div(weights.size(), kTile); ++k) {
    const Range tile = Range{0, weights.size()}.piece(k, kTile);
    const auto in_tile = [&](const VectorXd& all) -> Eigen::ArrayXd {
      return all.segment(tile.first, tile.size());
    };
    if (in_tile(weights).maxCoeff() > 0) {
      const Matrix scores = score(genotyped.genotypes, tile);
      const Eigen::ArrayXd remainder =
          marker_share_ * in_tile(genotyped.squares) - column_squares(scores).array();
      const Eigen::ArrayXd noise = in_tile(polygenic) + unexplained * remainder.max(0);
      add_scores(scores, tile, in_tile(within) / (1 + in_tile(within) * noise), precisions);
    }
    advance_(tile.size());
  }
  if (groups_.size() > 0) {
    scale_columns(group_sums_, precisions.cwiseInverse().cwiseSqrt());
    device_.multiply_self({group_sums_}, {-1, 1}, equations_);
  }
  if (!device_.factorise(equations_))
    throw NumericalError("The markers' equations are not positive definite.");
}

VectorXd MarkerEquations::kept_errors(const Individuals& individuals, VectorXd& remainder) {
  const Index count = individuals.genotypes.individuals;
  VectorXd errors(count);
  remainder = marker_share_ * individuals.squares;
  for (Index k = 0; k < ceil_div(count, kTile); ++k) {
    const Range tile = Range{0, count}.piece(k, kTile);
    const Matrix scores = score(individuals.genotypes, tile);
    remainder.segment(tile.first, tile.size()) -= column_squares(scores);
    device_.solve_left(transposed(equations_), scores);
    errors.segment(tile.first, tile.size()) = column_squares(scores);
    advance_(tile.size());
  }
  remainder = remainder.cwiseMax(0);
  return errors;
}

MarkerEquations::Predictions MarkerEquations::predict_each(const Individuals& genotyped,
                                                           const VectorXd& weights,
                                                           const VectorXd& polygenic) {
  VectorXd remainder;
  const Eigen::ArrayXd kept = kept_errors(genotyped, remainder);
  const Eigen::ArrayXd weight = weights;
  const Eigen::ArrayXd noise = polygenic + unexplained_share() * remainder;
  const Eigen::ArrayXd passed = 1 / (1 + weight * noise);
  const Eigen::ArrayXd errors = (passed * (passed * kept + noise)).max(kLeastPivot);
  // Where a family is all in one group, its error can be more than a record's weight would leave.
  const Eigen::ArrayXd without_own = errors / (1 - weight * errors).max(1e-6);
  const Eigen::ArrayXd most = marker_share_ * genotyped.squares + polygenic;
  information_ = (weight / (1 + weight * without_own.min(most))).sum();
  return {errors, without_own, noise};
}

VectorXd MarkerEquations::new_errors(const Individuals& others) {
  VectorXd remainder;
  const VectorXd errors = kept_errors(others, remainder);
  return errors + unexplained_share() * remainder;
}

VectorXd MarkerEquations::marker_reliabilities() {
  device_.invert(equations_);
  VectorXd reliabilities(coding_.size());
  for (const MarkerBlock& block : blocks_) {
    const Index side = block.markers.size();
    const Index kept = block.kept.size();
    const VectorXd odds = information_ * block.variances.head(side - kept);
    auto own = reliabilities.segment(block.markers.first, side);
    own = block.loadings.leftCols(side - kept).cwiseAbs2() *
          (odds.array() / (1 + odds.array())).matrix();
    if (kept == 0) continue;
    const Matrix errors = equations_.block(block.kept, block.kept);
    const Matrix product = staged_.corner(side, kept);
    device_.run(Mirror{errors});
    device_.multiply({block.kept_loadings}, {errors}, {}, product);
    const std::vector<double> cells = device_.download(product);
    const auto loadings = block.loadings.rightCols(kept);
    own +=
        loadings.cwiseProduct(loadings - MatrixXd::Map(cells.data(), side, kept)).rowwise().sum();
  }
  return reliabilities.cwiseMax(0);
}

}  // namespace cubreed::reliability
