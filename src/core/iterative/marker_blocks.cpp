#include "core/iterative/marker_blocks.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/linalg/tables.h"

namespace cubreed::iterative {
namespace {

/// The counts of evenly spaced individuals, scaled so that their cross-products estimate C. They
/// are centred on their own mean, which with metafounders is far from the model's. That gap is one
/// direction of all the markers, and would otherwise count again in every block.
Table sampled_counts(const reml::Markers& markers) {
  const Index individuals = markers.genotypes.individuals;
  const Index size = std::min(individuals, MarkerBlocks::kSample);
  RowChoice sample{individuals, {}};
  for (Index i = 0; i < size; ++i) sample.rows.push_back(static_cast<int>(i * individuals / size));
  const Table counts = genotype_table(markers.genotypes, sample);
  return {size, counts.columns, [counts, size, &markers](Index marker, Range rows, double* out) {
            std::vector<double> own(size);
            counts.read(marker, {0, size}, own.data());
            for (double& cell : own) cell = std::isnan(cell) ? 0 : cell - markers.mean[marker];
            const double mean = std::reduce(own.begin(), own.end()) / static_cast<double>(size);
            const double scale = std::sqrt(markers.share[marker] / static_cast<double>(size));
            for (Index i = 0; i < rows.size(); ++i) out[i] = scale * (own[rows.first + i] - mean);
          }};
}

}  // namespace

MarkerBlocks::MarkerBlocks(Device& device, const reml::Markers& markers) : device_(device) {
  Algebra& algebra = device.algebra();
  const Table sample = sampled_counts(markers);
  const Range all{0, sample.columns};
  const Index count = ceil_div(all.size(), kMarkers);
  const Index widest = std::min(kMarkers, all.size());
  eigenvectors_ = algebra.allocate(widest, count * std::min(kLeading, widest));
  Room counts_room;
  Room square_room;
  for (Index b = 0; b < count; ++b) {
    const Range own = all.piece(b, kMarkers);
    const Matrix counts = device.vectors(counts_room, own.size(), sample.rows).matrix();
    const Matrix square = device.vectors(square_room, own.size(), own.size()).matrix();
    algebra.fill(counts,
                 [&](Index k, Range rows, double* out) { sample.read(own.first + k, rows, out); });
    algebra.multiply_self(transposed(counts), {}, square);
    std::vector<double> values = algebra.decompose(square);
    for (double& value : values) value = std::max(value, 0.0);
    const Index others = std::max<Index>(0, own.size() - kLeading);
    const auto first = static_cast<Index>(eigenvalues_.size());
    eigenvalues_.insert(eigenvalues_.end(), values.begin() + others, values.end());
    const double rest = std::accumulate(values.begin(), values.begin() + others, 0.0);
    blocks_.push_back({own,
                       {first, static_cast<Index>(eigenvalues_.size())},
                       rest / static_cast<double>(std::max<Index>(1, others))});
    algebra.run(
        AddCells{square.column_block({others, own.size()}), eigenvectors(blocks_[b]), false});
    trace_ = std::accumulate(values.begin(), values.end(), trace_);
    device.runner().wait();
  }
}

void MarkerBlocks::invert(const std::vector<double>& multipliers, Inverse& inverse) const {
  std::vector<double> leading;
  std::vector<double> rest;
  for (const Block& block : blocks_) {
    for (Index j = block.leading.first; j < block.leading.last; ++j) {
      for (const double t : multipliers)
        leading.push_back(1 / (1 + t * eigenvalues_[j]) - 1 / (1 + t * block.rest));
    }
    for (Index j = 0; j < block.markers.size(); ++j) {
      for (const double t : multipliers) rest.push_back(1 / (1 + t * block.rest));
    }
  }
  inverse.leading.assign(device_.runner(), leading);
  inverse.rest.assign(device_.runner(), rest);
  inverse.columns = static_cast<int>(multipliers.size());
}

void MarkerBlocks::multiply(const Inverse& inverse, Vectors from, Vectors to) {
  Algebra& algebra = device_.algebra();
  const Vectors scores = device_.vectors(scores_, blocks_.back().leading.last, from.width);
  device_.run(to, AddScaled{from, 1, {inverse.rest.data(), inverse.columns}, to, 0});
  for (const Block& block : blocks_) {
    algebra.multiply({from.part(block.markers).matrix()}, {eigenvectors(block)}, {},
                     scores.part(block.leading).matrix());
  }
  device_.run(scores, AddScaled{scores, 1, {inverse.leading.data(), inverse.columns}, scores, 0});
  for (const Block& block : blocks_) {
    algebra.multiply({scores.part(block.leading).matrix()}, transposed(eigenvectors(block)), {1, 1},
                     to.part(block.markers).matrix());
  }
}

}  // namespace cubreed::iterative
