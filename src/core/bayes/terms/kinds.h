#pragma once

#include "core/base/type_list.h"
#include "core/bayes/terms/dominance.h"
#include "core/bayes/terms/fixed_effects.h"
#include "core/bayes/terms/markers.h"
#include "core/bayes/terms/random_levels.h"
#include "core/bayes/terms/residual.h"
#include "core/bayes/terms/thresholds.h"

namespace cubreed {

/// The kinds of term that the sampler knows, in the order in which an iteration draws them.
using SampledKinds = TypeList<Residual, Thresholds, FixedEffects, RandomLevels, Markers, Dominance>;

template <class... Kinds>
TypeList<typename Kinds::Spec...> specs_of(TypeList<Kinds...>);
using SampledSpecs = decltype(specs_of(SampledKinds{}));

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
