#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/base/portable.h"

// The model of one trait, as the sampler takes it:
//   response = the sum of the terms' effects + e,  Var(e) = residual variance / weight.
namespace cubreed {

/// Each kind of term derives from this. It has a `kKind`, by which R names it, and a function
/// `read(from, model)` that makes it from R's list (an Input, src/bind_input.h) and checks it
/// against the records and the terms before it.
struct Term {
  virtual ~Term() = default;

  std::string name;  // No other term of the model has it.
};

struct Model {
  Index population = 0;  // Individuals, with or without records.
  // By record.
  std::vector<double> response;
  std::vector<double> weight;
  std::vector<int> individual;

  std::vector<std::shared_ptr<const Term>> terms;

  Index records() const { return static_cast<Index>(response.size()); }

  template <class Kind>
  std::vector<const Kind*> all() const {
    std::vector<const Kind*> found;
    for (const auto& term : terms) {
      if (const auto* own = dynamic_cast<const Kind*>(term.get())) found.push_back(own);
    }
    return found;
  }

  template <class Kind>
  bool has_one() const {
    return all<Kind>().size() == 1;
  }

  /// For a kind that the model has one of.
  template <class Kind>
  const Kind& only() const {
    return *all<Kind>().front();
  }
};

}  // namespace cubreed
