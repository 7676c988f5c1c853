#pragma once

#include "core/base/type_list.h"
#include "core/bayes/mixed/random_columns.h"
#include "core/bayes/mixed/residuals.h"
#include "core/bayes/mixed/totals.h"
#include "core/bayes/terms/dominance.h"
#include "core/bayes/terms/fixed_effects.h"
#include "core/bayes/terms/markers.h"
#include "core/bayes/terms/random_levels.h"
#include "core/bayes/terms/residual.h"
#include "core/bayes/terms/thresholds.h"

namespace cubreed {

/// The kinds of term in a model of one trait, and in a mixed model, in the order in which an
/// iteration draws them.
using TraitKinds = TypeList<Residual, Thresholds, FixedEffects, RandomLevels, Markers, Dominance>;
using MixedKinds = TypeList<Residuals, TraitThresholds, TraitEffects, RandomColumns, Total>;

template <class... First, class... Second>
TypeList<First..., Second...> both_of(TypeList<First...>, TypeList<Second...>);
using SampledKinds = decltype(both_of(TraitKinds{}, MixedKinds{}));

template <class... Kinds>
TypeList<typename Kinds::Spec...> specs_of(TypeList<Kinds...>);
using TraitSpecs = decltype(specs_of(TraitKinds{}));
using MixedSpecs = decltype(specs_of(MixedKinds{}));

/// Calls `job(TypeTag<Kind>, spec)` for each of the model's terms, in the model's order.
template <class Job>
void for_each_term(const Model& model, const Job& job) {
  for (const auto& term : model.terms) {
    SampledKinds::for_each([&](auto kind) {
      using Spec = typename decltype(kind)::Type::Spec;
      if (const auto* spec = dynamic_cast<const Spec*>(term.get())) job(kind, *spec);
    });
  }
}

inline bool is_mixed(const Model& model) { return model.has_one<ResidualsTerm>(); }

/// What each of a model's sweeps takes, where `swept` slots have records.
inline std::vector<SweptColumns> swept_columns(const Model& model, Index swept) {
  std::vector<SweptColumns> sweeps;
  for (const MarkerTerm* term : model.all<MarkerTerm>()) {
    sweeps.push_back(
        {term, {term->mean}, {group_weights(model.individual, swept, model.weight)}, {Coupling{}}});
  }
  for (const RandomColumnsTerm* term : model.all<RandomColumnsTerm>()) {
    if (term->markers) sweeps.push_back(term->swept_columns(swept));
  }
  return sweeps;
}

/// The columns of a stored draw of the effects.
inline int stored_columns(const std::vector<SweptColumns>& sweeps) {
  int count = 0;
  for (const SweptColumns& own : sweeps) count = std::max(count, own.first_stored + own.count());
  return count;
}

/// The name under which the breeding values and their variance are listed among the terms.
constexpr const char* kBreedingValues = "(breeding values)";

/// Where a chain of this model has its parameters and its saved arrays.
inline Positions chain_positions(const Model& model) {
  Positions positions(kFirstFreePosition);
  positions.place_parameter(kBreedingValues, "variance", kGeneticVariance);
  declare_moments(positions, kBreedingValues, "value", model.population);
  for_each_term(
      model, [&](auto kind, const auto& spec) { decltype(kind)::Type::declare(spec, positions); });
  return positions;
}

}  // namespace cubreed
