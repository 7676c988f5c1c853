#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "bind_input.h"
#include "core/base/type_list.h"
#include "core/model/model.h"
#include "core/model/positions.h"

// A model from R, and its table of positions back to R.
namespace cubreed {

/// From record_model() in R/model_design.R. `Specs` is the TypeList of the terms that the estimator
/// knows, and the model must have exactly one of each of the `Required`.
template <class Specs, class... Required>
Model read_model(const Input& from) {
  Model model;
  const Index records = from["response"].filled().size();
  model.population = from["population"].integer(1);
  model.response = from["response"].finite();
  model.weight = from["weight"].sized(records).finite();
  model.individual = from["individual"].sized(records).indices(model.population);
  for (const Input& given : from["terms"].elements()) {
    std::shared_ptr<Term> found;
    Specs::for_each([&](auto tag) {
      using Spec = typename decltype(tag)::Type;
      if (given["kind"].text() != Spec::kKind) return;
      auto term = std::make_shared<Spec>();
      term->read(given, model);
      found = std::move(term);
    });
    given.require(found != nullptr, "is of a kind that cannot be fitted in this way");
    found->name = given["name"].text();
    for (const auto& other : model.terms) given.require(other->name != found->name, "is repeated");
    model.terms.push_back(std::move(found));
  }
  from["terms"].require((model.has_one<Required>() && ...), "lacks a term, or repeats one");
  return model;
}

/// The columns of a table, with positions counted from one.
inline Rcpp::List from_entries(const std::vector<Positions::Entry>& entries) {
  std::vector<std::string> term;
  std::vector<std::string> kind;
  Doubles first;
  Doubles count;
  for (const Positions::Entry& entry : entries) {
    term.push_back(entry.term);
    kind.push_back(entry.kind);
    first.push_back(static_cast<double>(entry.range.first + 1));
    count.push_back(static_cast<double>(entry.range.size()));
  }
  return Rcpp::List::create(Rcpp::Named("term") = term, Rcpp::Named("kind") = kind,
                            Rcpp::Named("first") = first, Rcpp::Named("count") = count);
}

inline Rcpp::List from_positions(const Positions& positions) {
  return Rcpp::List::create(
      Rcpp::Named("parameter_count") = static_cast<double>(positions.parameter_count()),
      Rcpp::Named("parameters") = from_entries(positions.parameters()),
      Rcpp::Named("arrays") = from_entries(positions.arrays()));
}

}  // namespace cubreed
