#include "core/reml/bordered_plan.h"

#include <cmath>
#include <utility>

namespace cubreed::reml {

BorderedPlan::BorderedPlan(const Model& model, Effort effort, std::vector<int> border)
    : model_(model),
      effort_(effort),
      border_(std::move(border)),
      width_(static_cast<double>(count_effects(model, border_) + model.fixed.levels)) {}

double BorderedPlan::form_products(int term) const {
  if (model_.terms[term].relation != Relation::kDense) return 0;
  return inner_form_products(term) + width_ * model_.terms[term].design.effects();
}

double BorderedPlan::batch_cells(double height, double vectors) {
  return height * std::min<double>(vectors, batch_size(static_cast<Index>(height)));
}

double BorderedPlan::relation_cells() const {
  std::vector<double> cells;
  for (const RandomEffects& term : model_.terms) {
    if (term.relation != Relation::kDense) continue;
    cells.resize(std::max<std::size_t>(cells.size(), term.matrix + 1));
    cells[term.matrix] = square(term.design.levels);
  }
  return Eigen::VectorXd::Map(cells.data(), static_cast<Index>(cells.size())).sum();
}

Work BorderedPlan::work() const {
  const auto observations = static_cast<double>(model_.observations);
  const double vectors = 1 + (effort_.rounds > 0 ? effort_.parameters : 0);
  Work total = inner_work(width_ + vectors);
  double round = width_ * (width_ * (observations / 2 + width_ / 6) + 2 * observations * vectors);
  round += kStepProducts * observations * (width_ * (2 + border_.size()) + 4 * vectors);
  double corrections = 0;
  for (const RandomEffects& term : model_.terms) {
    const auto effects = static_cast<double>(term.design.effects());
    corrections += kStepProducts * width_ * (term.design.cells() + 2 * effects);
    if (term.relation != Relation::kDense) continue;
    corrections +=
        term.design.levels * (effects * (width_ + 1) + kReadVectors * term.design.levels);
  }
  total.double_products += evaluations() * round + (effort_.rounds + 1) * corrections;
  total.bytes += sizeof(double) *
                 (2 * relation_cells() + evaluations() * observations * (width_ + 2 * vectors));
  total.host_steps +=
      evaluations() * (observations * width_ + 4 * vectors * (observations + model_.fixed.cells()) +
                       (border_.empty() ? 0 : 4 * width_ * width_));
  total.calls += 2 + evaluations() / 4;
  return total;
}

MemoryNeeds BorderedPlan::memory(const Device& device) const {
  const auto observations = static_cast<double>(model_.observations);
  const auto fixed = static_cast<double>(model_.fixed.levels);
  const double solved = batch_cells(observations, effort_.parameters + 1);
  double scratch = observations * (width_ - fixed) + fixed * fixed + solved;
  double results = 0;
  for (const RandomEffects& term : model_.terms) {
    const auto effects = static_cast<double>(term.design.effects());
    scratch += 2 * batch_cells(effects, width_) + effects;
    if (term.relation == Relation::kDense)
      scratch += kBatchBuffers * batch_cells(term.design.levels, INFINITY);
    if (&term != &model_.terms.back()) results += 3 * effects * term.design.columns;
  }
  MemoryNeeds needs = inner_memory(device.profile);
  needs.device += sizeof(double) * (width_ * (observations + width_) + scratch +
                                    (device.profile.copies_inputs ? relation_cells() : 0));
  needs.device += device.profile.least_tile_bytes;  // For the libraries' own use.
  needs.host += sizeof(double) * (results + 4 * observations * (effort_.parameters + 1) +
                                  (border_.empty() ? 0 : 2 * width_ * width_));
  return needs;
}

}  // namespace cubreed::reml
