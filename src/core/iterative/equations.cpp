#include "core/iterative/equations.h"

#include "core/iterative/conjugate_gradients.h"

namespace cubreed::iterative {
namespace {

/// Where each term's effects start, and then their number.
std::vector<Index> effect_starts(const reml::Model& model) {
  std::vector<Index> starts{model.fixed.levels};
  for (int t = 0; t < model.residual(); ++t)
    starts.push_back(starts.back() + model.terms[t].design.effects());
  return starts;
}

Rows design_rows(const reml::Model& model) {
  const std::vector<Index> starts = effect_starts(model);
  const auto cells = [&](const auto& add) {
    for (int t = -1; t < model.residual(); ++t) {
      const reml::Design& design = t < 0 ? model.fixed : model.terms[t].design;
      const Index start = t < 0 ? 0 : starts[t];
      for (Index k = 0; k < design.cells(); ++k) {
        const Index effect = start + design.level[k] * design.columns + design.column[k];
        add(design.observation[k], effect, design.value[k]);
      }
    }
  };
  return {model.observations, cells};
}

}  // namespace

/// W and its transpose, on the host.
struct Equations::Designs {
  Designs(const Device& device, const reml::Model& model)
      : rows(design_rows(model)),
        transposed(rows.transposed(effect_starts(model).back())),
        plan(device, rows),
        transposed_plan(device, transposed) {}

  Rows rows;
  Rows transposed;
  RowPlan plan;
  RowPlan transposed_plan;
};

// The designs take about as long to lay out as everything else, so a second thread does that.
Equations::Equations(Device& device, const reml::Model& model, const std::vector<Matrix>& matrices)
    : Equations(device, model, matrices,
                std::async(device.team().size() > 1 ? std::launch::async : std::launch::deferred,
                           [&] { return Designs(device, model); })) {}

Equations::Equations(Device& device, const reml::Model& model, const std::vector<Matrix>& matrices,
                     std::future<Designs> designs)
    : device_(device),
      model_(model),
      residuals_(device, model.terms.back().design),
      fixed_block_(device, model, residuals_),
      unknown_starts_{model.fixed.levels},
      effect_starts_(effect_starts(model)) {
  for (int t = 0; t < model.residual(); ++t) {
    const reml::RandomEffects& own = model.terms[t];
    const bool has_markers = model.markers && own.relation == reml::Relation::kMarkers;
    if (has_markers && !genomic_) genomic_.emplace(device, *model.markers, own);
    terms_.emplace_back(device, own, has_markers && genomic_ ? &*genomic_ : nullptr, matrices);
    unknown_starts_.push_back(unknowns() + terms_.back().unknowns());
    device.team().poll();
  }
  const Designs made = designs.get();
  design_ = std::make_unique<SparseRows>(device, made.rows, made.plan);
  transposed_design_ = std::make_unique<SparseRows>(device, made.transposed, made.transposed_plan);
}

bool Equations::evaluate(const std::vector<reml::TermValues>& values) {
  if (!residuals_.evaluate(values.back().covariance)) return false;
  for (int t = 0; t < terms(); ++t) {
    if (!terms_[t].evaluate(values[t], residuals_)) return false;
  }
  fixed_block_.factorise();
  const bool has_shifts = !shifts_.empty();
  for (int t = 0; t < terms() && !has_shifts && fixed().size() > 0; ++t) {
    if (!model_.terms[t].metafounders.empty()) add_base_shift(t);
  }
  return true;
}

/// F is the least-squares fit of the fixed effects to each column's common effect.
void Equations::add_base_shift(int t) {
  const reml::Design& design = model_.terms[t].design;
  const Index columns = design.columns;
  const Rows common(design.effects(), [&](const auto& add) {
    for (Index row = 0; row < design.effects(); ++row) add(row, row % columns, 1);
  });
  std::vector<double> identity(columns * columns);
  for (Index k = 0; k < columns; ++k) identity[k * columns + k] = 1;
  Room rooms[3];
  const Vectors units = device_.vectors(rooms[0], columns, columns);
  const Vectors all = device_.vectors(sums_, effects(), columns);
  const Vectors residual = device_.vectors(rooms[1], fixed().size(), columns);
  const Vectors coefficients = device_.like(rooms[2], residual);
  SparseRows to_levels(device_, common);
  device_.send(identity.data(), units);
  device_.clear(all);
  to_levels.multiply(units, all.part(effects_of(t)));
  device_.copy(weighted_sums(all).part(fixed()), residual);
  device_.clear(coefficients);
  fit_fixed(coefficients, residual, 1e-8, 200);
  shifts_.emplace_back(device_, model_.terms[t].metafounders, effect_starts_[t], coefficients);
}

void Equations::fit_fixed(Vectors effects, Vectors residual, double tolerance, int iterations) {
  ConjugateGradients alone(
      device_, [this](Vectors from, Vectors to) { multiply_fixed(from, to); },
      [this](Vectors from, Vectors to) { fixed_block_.solve(from, to); });
  alone.improve(effects, residual, {}, tolerance, [&](double) { return iterations-- > 0; });
}

void Equations::to_effects(Vectors unknowns, Vectors effects) {
  device_.copy(unknowns.part(fixed()), effects.part(fixed()));
  for (int t = 0; t < terms(); ++t)
    terms_[t].spread(unknowns.part(unknowns_of(t)), effects.part(effects_of(t)));
  for (BaseShift& shift : shifts_) shift.to_effects(effects);
}

void Equations::to_unknowns(Vectors effects, Vectors unknowns) {
  for (BaseShift& shift : shifts_) shift.to_unknowns(effects);
  device_.copy(effects.part(fixed()), unknowns.part(fixed()));
  for (int t = 0; t < terms(); ++t)
    terms_[t].collect(effects.part(effects_of(t)), unknowns.part(unknowns_of(t)));
}

void Equations::fit(Vectors effects, Vectors by_observation, Store store) {
  design_->multiply(effects, by_observation, store);
}

void Equations::sum(Vectors by_observation, Vectors effects, Store store) {
  transposed_design_->multiply(by_observation, effects, store);
}

Vectors Equations::weighted_sums(Vectors effects) {
  const Vectors fitted = device_.vectors(fitted_, model_.observations, effects.width);
  const Vectors weighted = device_.like(weighted_, fitted);
  const Vectors sums = device_.like(sums_, effects);
  fit(effects, fitted);
  residuals_.weigh(fitted, weighted);
  sum(weighted, sums);
  return sums;
}

void Equations::multiply(Vectors unknowns, Vectors effects, Vectors to) {
  to_effects(unknowns, effects);
  to_unknowns(weighted_sums(effects), to);
  for (int t = 0; t < terms(); ++t)
    terms_[t].add_prior(unknowns.part(unknowns_of(t)), to.part(unknowns_of(t)));
}

void Equations::precondition(Vectors from, Vectors to) {
  fixed_block_.solve(from.part(fixed()), to.part(fixed()));
  for (int t = 0; t < terms(); ++t)
    terms_[t].precondition(from.part(unknowns_of(t)), to.part(unknowns_of(t)));
}

void Equations::multiply_fixed(Vectors from, Vectors to) {
  const Vectors all = device_.vectors(sums_, effects(), from.width);
  device_.clear(all);
  device_.copy(from, all.part(fixed()));
  device_.copy(weighted_sums(all).part(fixed()), to);
}

}  // namespace cubreed::iterative
