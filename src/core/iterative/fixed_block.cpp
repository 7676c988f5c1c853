#include "core/iterative/fixed_block.h"

#include <algorithm>
#include <utility>

#include "core/base/errors.h"
#include "core/sparse/eigen_sparse.h"

namespace cubreed::iterative {
namespace {

Rows linked_cells(const reml::Model& model, const Residuals& residuals) {
  const reml::Design& design = model.fixed;
  Index records = 0;
  for (Index row = 0; row < model.observations; row = residuals.record_of(row).last) ++records;
  std::vector<Index> count(design.levels);
  for (const int effect : design.level) ++count[effect];
  const Index most = std::max<Index>(1000, records / 2);
  return {model.observations, [&](const auto& add) {
            for (Index k = 0; k < design.cells(); ++k) {
              if (count[design.level[k]] <= most)
                add(design.observation[k], design.level[k], design.value[k]);
            }
          }};
}

}  // namespace

struct FixedBlock::Factor {
  Eigen::IncompleteCholesky<double, Eigen::Lower, Eigen::AMDOrdering<int>> cholesky;
};

FixedBlock::FixedBlock(Device& device, const reml::Model& model, const Residuals& residuals)
    : device_(device),
      design_(model.fixed),
      residuals_(residuals),
      by_observation_(linked_cells(model, residuals)),
      by_effect_(by_observation_.transposed(design_.levels)) {}

FixedBlock::~FixedBlock() = default;

/// For each effect, the cells of X'R^-1 X that it has with later ones.
Rows FixedBlock::linked_products() const {
  Team& team = device_.team();
  std::vector<std::vector<std::pair<int, double>>> cells(design_.levels);
  std::vector<std::vector<int>> places(team.size());
  team.for_each(design_.levels, team.size(), [&](Index effect, int thread) {
    auto& own = cells[effect];
    std::vector<int>& place = places[thread];
    place.resize(design_.levels, -1);
    by_effect_.for_each(effect, [&](Index row, double value) {
      const Range record = residuals_.record_of(row);
      for (Index other = record.first; other < record.last; ++other) {
        const double weight = value * residuals_.weight(row, other);
        by_observation_.for_each(other, [&](int later, double x) {
          if (later <= effect) return;
          if (place[later] < 0) place[later] = static_cast<int>(own.size());
          if (place[later] == static_cast<int>(own.size())) own.emplace_back(later, 0);
          own[place[later]].second += weight * x;
        });
      }
    });
    for (const auto& cell : own) place[cell.first] = -1;
  });
  return {design_.levels, [&](const auto& add) {
            for (Index effect = 0; effect < design_.levels; ++effect) {
              for (const auto& cell : cells[effect]) add(effect, cell.first, cell.second);
            }
          }};
}

void FixedBlock::factorise() {
  if (design_.levels == 0) return;
  std::vector<double> diagonal(design_.levels);
  for (Index k = 0; k < design_.cells(); ++k) {
    const Index row = design_.observation[k];
    diagonal[design_.level[k]] += square(design_.value[k]) * residuals_.weight(row, row);
  }
  const Rows links = linked_products();
  factor_ = std::make_unique<Factor>();
  // The factorisation shifts the diagonal a little if it must. Weaker links go further.
  for (const double strength : {1.0, 0.25, 0.0}) {
    std::vector<Eigen::Triplet<double>> cells;
    for (int effect = 0; effect < design_.levels; ++effect) {
      cells.emplace_back(effect, effect, diagonal[effect]);
      links.for_each(effect,
                     [&](int later, double x) { cells.emplace_back(later, effect, strength * x); });
    }
    Eigen::SparseMatrix<double> lower(design_.levels, design_.levels);
    lower.setFromTriplets(cells.begin(), cells.end());
    factor_->cholesky.compute(lower);
    if (factor_->cholesky.info() == Eigen::Success) return;
  }
  throw NumericalError("The equations of the fixed effects could not be factorised.");
}

void FixedBlock::solve(Vectors from, Vectors to) {
  if (design_.levels == 0) return;
  Eigen::MatrixXd cells(from.rows, from.width);
  device_.receive(from, cells.data());
  device_.team().for_each(from.width, [&](Index k) {
    const Eigen::VectorXd right = cells.col(k);
    cells.col(k) = factor_->cholesky.solve(right);
  });
  device_.send(cells.data(), to);
}

}  // namespace cubreed::iterative
