#include "core/iterative/equations.h"

namespace cubreed::iterative {

Equations::Equations(Device& device, const reml::Model& model, const std::vector<Matrix>& matrices)
    : device_(device),
      model_(model),
      residuals_(device, model.terms.back().design),
      fixed_block_(device, model, residuals_),
      unknown_starts_{model.fixed.levels},
      effect_starts_{model.fixed.levels} {
  for (int t = 0; t < model.residual(); ++t) {
    const reml::RandomEffects& own = model.terms[t];
    const bool has_markers = model.markers && own.relation == reml::Relation::kMarkers;
    if (has_markers && !genomic_) genomic_.emplace(device, *model.markers, own);
    terms_.emplace_back(device, own, has_markers && genomic_ ? &*genomic_ : nullptr, matrices);
    unknown_starts_.push_back(unknowns() + terms_.back().unknowns());
    effect_starts_.push_back(effects() + own.design.effects());
    device.team().poll();
  }
  const auto cells = [&](const auto& add) {
    for (int t = -1; t < terms(); ++t) {
      const reml::Design& design = t < 0 ? model.fixed : model.terms[t].design;
      const Index start = t < 0 ? 0 : effect_starts_[t];
      for (Index k = 0; k < design.cells(); ++k) {
        const Index effect = start + design.level[k] * design.columns + design.column[k];
        add(design.observation[k], effect, design.value[k]);
      }
    }
  };
  const Rows rows(model.observations, cells);
  design_ = std::make_unique<SparseRows>(device, rows);
  transposed_design_ = std::make_unique<SparseRows>(device, rows.transposed(effects()));
}

bool Equations::evaluate(const std::vector<reml::TermValues>& values) {
  if (!residuals_.evaluate(values.back().covariance)) return false;
  for (int t = 0; t < terms(); ++t) {
    if (!terms_[t].evaluate(values[t], residuals_)) return false;
  }
  fixed_block_.factorise();
  return true;
}

void Equations::to_effects(Vectors unknowns, Vectors effects) {
  device_.copy(unknowns.part(fixed()), effects.part(fixed()));
  for (int t = 0; t < terms(); ++t)
    terms_[t].spread(unknowns.part(unknowns_of(t)), effects.part(effects_of(t)));
}

void Equations::to_unknowns(Vectors effects, Vectors unknowns) {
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
  precondition_fixed(from.part(fixed()), to.part(fixed()));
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
