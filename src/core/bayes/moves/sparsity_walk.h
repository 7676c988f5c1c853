#pragma once

#include <cmath>

#include "core/base/random.h"
#include "core/bayes/planted_faults.h"

// Proposes and judges one set's joint sparsity moves (joint_sparsity.h) so that they do not retrace
// their steps. The chain gains a direction, and a reserve whose distribution is exponential.
//
// Each move takes one step in that direction, in the log of 1 - prob_zero, and adds its log ratio
// to the reserve. If the reserve would fall below zero, the move is refused and the direction
// turns. That is a Metropolis test whose uniform is kept from move to move (Gustafson 1998; Neal
// 2020). Gains pay for later losses, so refusals come together and long runs lie between them.
namespace cubreed {

class SparsityWalk {
 public:
  static constexpr int kNumbers = 3;

  /// `state` is saved with the chain, and starts as zeros.
  CUBREED_SHARED explicit SparsityWalk(double* state)
      : direction_(state[0]), reserve_(state[1]), step_(state[2]) {}

  /// The factor for the odds of being in the model. It is 1 if the step would pass a prob_zero of
  /// zero. The noise of the log ratio grows as the root of `size`, the fewer of records and loci.
  CUBREED_SHARED double propose(double prob_zero, double size, RandomStream random) {
    constexpr double kRenewal = 0.02;
    if (step_ == 0) step_ = fmin(kLongestStep, 8 / sqrt(size));
    if (random.uniform() < kRenewal || direction_ == 0) {
      direction_ = random.uniform() < 0.5 ? -1 : 1;
      reserve_ = -log(random.uniform());
    }
    const double growth = exp(direction_ * step_);
    const double after = 1 - (1 - prob_zero) * growth;
    return after > 0 ? growth * prob_zero / after : 1;
  }

  /// Whether the move is accepted. In the burn-in, the step also adapts.
  CUBREED_SHARED bool judge(double log_ratio, bool adapts) {
    constexpr double kWantedChance = 0.6;
    const bool accepted = reserve_ + log_ratio > 0;
    if (accepted) reserve_ += log_ratio;
    if (!accepted && !is_planted(Fault::kWalkKeepsDirection)) direction_ = -direction_;
    const double chance = exp(fmin(log_ratio, 0.0));
    if (adapts) step_ = fmin(kLongestStep, step_ * exp((chance - kWantedChance) / 10));
    return accepted;
  }

 private:
  static constexpr double kLongestStep = 0.5;

  double& direction_;
  double& reserve_;
  double& step_;
};

}  // namespace cubreed
