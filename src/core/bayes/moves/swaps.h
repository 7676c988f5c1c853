#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

#include "core/base/steps.h"
#include "core/base/team.h"
#include "core/bayes/loci.h"

// A move in which two linked loci exchange their effects. With many records, an effect
// sticks to one of several markers that correlate highly, since a sweep can move it only through a
// state in which both or neither have it.
//
// Let loci j and k have the columns x_j and x_k, and s be the sign of x_j'Wx_k. The move proposes
// the effects (s a_k, s a_j) in place of (a_j, a_k). That is its own inverse, and has the same
// prior density. It adds d z to the genetic values, where d = a_j - s a_k and z = s x_k - x_j, so
//   log ratio = (d z'We - d^2 z'Wz / 2) / residual variance.
// The ratio is the odds of acceptance (Barker 1965). Under Metropolis's rule, identical markers
// would swap every time, in a fixed cycle that could favour one of them.
//
// The pairs are fixed before the chain starts. A pairing gives each locus at most one partner, so
// its moves can be listed before a pass. Successive passes take the kPairings in turn.
namespace cubreed {

constexpr int kPairings = 8;
constexpr int kPairWindow = 256;  // Partners are in the same window of this many loci,
constexpr int kPairReach = 32;    // and less than this far apart.

/// By pairing and then by locus, padded: how many loci later its partner is. It is zero for a locus
/// that has none, and for the later one of a pair.
using Pairings = std::vector<std::uint8_t>;

/// Pairs the loci that correlate best. For each locus j, `near` has the kPairReach cells x_j'Wx_k
/// from k = j on; those past its window are not read. `set_ends` has the end of each set of loci.
Pairings pair_neighbours(const std::vector<float>& near, const std::vector<Index>& set_ends,
                         Team& team);

/// One locus's part in a swap. The swap is accepted if the two slopes, times their loci's x'We, add
/// up to more than the bound.
struct SwapSide {
  float bound;  // The same on both sides.
  float slope;
  float exchanged;  // The locus's effect if so.
};

CUBREED_SHARED inline bool is_swapped(SwapSide first, float first_product, SwapSide second,
                                      float second_product) {
  return first.slope * first_product + second.slope * second_product > first.bound;
}

/// The X'WX of a pair.
struct PairCells {
  float first;
  float second;
  float cross;
};

/// The swaps that one chain is offered in the coming pass.
class Swaps {
 public:
  /// `pairings` are for a panel of `padded` loci.
  CUBREED_SHARED Swaps(const Loci& loci, const std::uint8_t* pairings, Index padded)
      : loci_(loci), ahead_(pairings + *loci.iteration / loci.swap_interval % kPairings * padded) {}

  /// How many loci later the partner of `locus` is, or zero if no swap starts there.
  CUBREED_SHARED int distance(Index locus) const {
    const int ahead = ahead_[locus];
    const Index other = locus + ahead;
    if (ahead == 0 || (loci_.effect[locus] == 0 && loci_.effect[other] == 0)) return 0;
    if (loci_.varies[locus] == 0 || loci_.varies[other] == 0) return 0;
    // Where many loci are in, no effect sticks to one of them, and swaps would only take time.
    constexpr double kLeastProbZero = 0.75;
    const double prob_zero = loci_.prior_parameters(loci_.set_of(locus))[MarkerPrior::kWeights];
    return prob_zero >= kLeastProbZero ? ahead : 0;
  }

  CUBREED_SHARED void propose(Index locus, PairCells cells, SwapSide* sides) const {
    const float sign = cells.cross < 0 ? -1 : 1;
    const float first = loci_.effect[locus];
    const float second = loci_.effect[locus + ahead_[locus]];
    const float moved = first - sign * second;
    const double apart = static_cast<double>(cells.first) + cells.second - 2.0 * sign * cells.cross;
    const double cost = is_planted(Fault::kSwapCost) ? 0 : square(moved) * apart / 2;
    const double u = loci_.stream(Purpose::kSwap, locus).uniform();
    const auto bound = static_cast<float>(cost + loci_.residual_variance() * log(u / (1 - u)));
    // Adding zero turns a negative zero into a plain one.
    sides[0] = {bound, -moved, sign * second + 0.0F};
    sides[1] = {bound, sign * moved, sign * first + 0.0F};
  }

 private:
  const Loci& loci_;
  const std::uint8_t* ahead_;
};

}  // namespace cubreed
