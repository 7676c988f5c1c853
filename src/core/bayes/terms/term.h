#pragma once

#include <string>

#include "core/base/steps.h"
#include "core/bayes/chain.h"
#include "core/model/positions.h"

namespace cubreed {

/// The base of a term's state in one chain, as the back end holds it. A kind of term redefines
/// those of these functions that it needs, and is listed in kinds.h. It must also have:
///
///   using Spec = ...;  the Term of the model that it samples.
///   static void declare(const Spec&, Positions&);
///       names its parameters, and the arrays that are saved with the chain.
///   static auto upload(const Spec&, TaskMemory&);  (core/bayes/task_memory.h)
///       copies its data to the back end, says what it adds to records and to breeding values, and
///       returns a function that makes its state for chain k.
///
/// Its own steps are those of core/base/steps.h, with the chain and the term in place of a chain's
/// number. A step for each() also has count(chain, term), its number of indices. A GPU records an
/// iteration's steps once and replays them, so whatever changes must be in the chain's memory.
///
/// Its random numbers are Chain::stream(purpose, index), and no other draw may use the same pair.
/// Index a parameter's by its position, and an effect's under Purpose::kLevel by its place in the
/// array "level". Any other draw needs a new Purpose (core/base/random.h).
struct SampledTerm {
  bool is_present = false;  // The tasks of a batch need not have the same terms.

  // These queue the term's own steps, through a TermRunner (core/bayes/term_steps.h).

  /// Before any term's draws.
  template <class Runner>
  static void begin_iteration(Runner& /*run*/) {}
  /// Draws the term's effects given all else.
  template <class Runner>
  static void draw_effects(Runner& /*run*/) {}
  /// The same, after every other term's effects. Only one term of a model may have it.
  template <class Runner>
  static void draw_last_effects(Runner& /*run*/) {}
  /// After every term's parameters have been drawn.
  template <class Runner>
  static void finish_iteration(Runner& /*run*/) {}
  /// Brings what it adds to the breeding values up to date, before a draw is kept.
  template <class Runner>
  static void prepare_to_keep(Runner& /*run*/) {}
  /// Works out again whatever is not saved with the chain, such as scratch that it adds to records.
  template <class Runner>
  static void after_restoring(Runner& /*run*/) {}

  // The back end runs these for all terms in one step, since a GPU pays for each step.

  CUBREED_SHARED void start(const Chain& /*c*/) const {}

  /// The sums that its parameters are drawn from. Sum k adds addend(c, k, i) over i below
  /// sum_length(c, k).
  CUBREED_SHARED SumShape sums(const Chain& /*c*/) const { return {0, 0}; }
  CUBREED_SHARED Index sum_length(const Chain& /*c*/, Index /*k*/) const { return 0; }
  CUBREED_SHARED double addend(const Chain& /*c*/, Index /*k*/, Index /*i*/) const { return 0; }
  /// `sum` has its own sums.
  CUBREED_SHARED void draw_parameters(const Chain& /*c*/, const double* /*sum*/) const {}

  /// Adds a kept draw to its running moments, for each i below tally_count(). `reciprocal` is one
  /// over the number of kept draws.
  CUBREED_SHARED Index tally_count() const { return 0; }
  CUBREED_SHARED void tally(const Chain& /*c*/, Index /*i*/, double /*reciprocal*/) const {}
};

/// Adds up every stride-th addend of a term's sum k in a range. A term that would repeat work for
/// each addend can overload this, and then needs no addend().
template <class Kind>
CUBREED_SHARED double add_addends(const Chain& c, const Kind& term, Index k, Range range,
                                  Index stride) {
  double total = 0;
  for (Index i = range.first; i < range.last; i += stride) total += term.addend(c, k, i);
  return total;
}

/// Declares the two saved arrays of running Moments.
inline void declare_moments(Positions& positions, const std::string& term, const std::string& name,
                            Index count) {
  positions.add_to_array(term, name + "_mean", count);
  positions.add_to_array(term, name + "_squares", count);
}

}  // namespace cubreed
