#include "core/iterative/marker_blocks.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/linalg/tables.h"

namespace cubreed::iterative {
namespace {

/// The blocks that are decomposed together, each of which takes 10 MB.
constexpr int kMostAtOnce = 8;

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
  const Index at_once = std::min(device.team().size(), kMostAtOnce);
  std::vector<Room> rooms(2 * at_once);
  in_batches(count, at_once, [&](Range batch) {
    std::vector<Matrix> counts;
    std::vector<Matrix> squares;
    for (Index j = 0; j < batch.size(); ++j) {
      const Range own = all.piece(batch.first + j, kMarkers);
      counts.push_back(device.vectors(rooms[2 * j], own.size(), sample.rows).matrix());
      squares.push_back(device.vectors(rooms[2 * j + 1], own.size(), own.size()).matrix());
      algebra.fill(counts[j], [&](Index k, Range rows, double* out) {
        sample.read(own.first + k, rows, out);
      });
    }
    std::vector<std::vector<double>> values(batch.size());
    algebra.side_by_side(batch.size(), [&](Index j) {
      algebra.multiply_self(transposed(counts[j]), {}, squares[j]);
      values[j] = algebra.decompose(squares[j]);
    });
    for (Index j = 0; j < batch.size(); ++j)
      add_block(all.piece(batch.first + j, kMarkers), std::move(values[j]), squares[j]);
    device.runner().wait();
  });
}

/// It is given all the eigenvalues in increasing order, and their `vectors`.
void MarkerBlocks::add_block(Range markers, std::vector<double> values, Matrix vectors) {
  for (double& value : values) value = std::max(value, 0.0);
  const Index others = std::max<Index>(0, markers.size() - kLeading);
  const auto first = static_cast<Index>(eigenvalues_.size());
  eigenvalues_.insert(eigenvalues_.end(), values.begin() + others, values.end());
  const double rest = std::accumulate(values.begin(), values.begin() + others, 0.0);
  blocks_.push_back({markers,
                     {first, static_cast<Index>(eigenvalues_.size())},
                     rest / static_cast<double>(std::max<Index>(1, others))});
  device_.algebra().run(AddCells{vectors.column_block({others, markers.size()}),
                                 eigenvectors(blocks_.back()), false});
  trace_ = std::accumulate(values.begin(), values.end(), trace_);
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
  const auto count = static_cast<Index>(blocks_.size());
  device_.run(to, AddScaled{from, 1, {inverse.rest.data(), inverse.columns}, to, 0});
  algebra.side_by_side(count, [&](Index b) {
    const Block& block = blocks_[b];
    algebra.multiply({from.part(block.markers).matrix()}, {eigenvectors(block)}, {},
                     scores.part(block.leading).matrix());
  });
  device_.run(scores, AddScaled{scores, 1, {inverse.leading.data(), inverse.columns}, scores, 0});
  algebra.side_by_side(count, [&](Index b) {
    const Block& block = blocks_[b];
    algebra.multiply({scores.part(block.leading).matrix()}, transposed(eigenvectors(block)), {1, 1},
                     to.part(block.markers).matrix());
  });
}

}  // namespace cubreed::iterative
