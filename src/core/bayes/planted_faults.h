#pragma once

#include <cstdlib>

#include "core/base/portable.h"

// validation/faults.R shows that the calibration would notice a wrong sampler. It builds one for
// the CPU with -DCUBREED_PLANTS_FAULTS, and sets CUBREED_FAULT to the number of each fault in turn.
// Any other build has none.
namespace cubreed {

enum class Fault {
  kNone,
  kDegreeOfFreedom,     // A variance gets one too many.
  kResidualWeights,     // The residual variance takes the roots of the weights.
  kPriorOdds,           // The odds of no effect are 1.3 times too high.
  kBetaDraw,            // prob_zero is drawn as if it did not scale the effects.
  kOwnVariance,         // A locus's own variance gets a degree of freedom too few.
  kJointMoveAccepted,   // The joint sparsity move is always accepted.
  kRescalingJacobian,   // The rescaling has no Jacobian.
  kLiabilityWeights,    // Liabilities ignore the weights.
  kVisitChance,         // A locus leaves as if the sparse sweep always came back to it.
  kRelaxedNoise,        // An over-relaxed effect has the noise of a plain draw.
  kRescalingNoise,      // The same for the over-relaxed rescaling.
  kSwapCost,            // A swap's ratio lacks the term in z'Wz.
  kWalkKeepsDirection,  // A refused step of prob_zero does not turn the walk.
  // The rest are in the steps of mixed models.
  kColumnSpread,   // A latent effect keeps its spread as it enters or leaves a pattern.
  kEmptyPattern,   // A pattern is drawn as if it could be empty.
  kPleiotropy,     // The pleiotropy is drawn as if that were so.
  kGapRegression,  // A missing residual is drawn as if the record's others said nothing of it.
  kPadding,        // A residual's precision is raised with no noise to pay for it.
  kSplit,          // A residual is split among a term's columns with no noise.
  kMateNoise,      // The link between two parents is cut with no noise.
  kCoupling,       // The coupled counts of single-step take half of each weight.
  kRowJacobian,    // A row of a covariance matrix is drawn with no Jacobian.
  kScaleJacobian,  // The same for the scale of a whole row.
  kRowEffects,     // The effects do not follow a new row's correlations.
  kShiftPrior,     // A shift ignores the prior of the effects.
  kLiabilityMean,  // A liability ignores the record's other traits.
};

#ifdef CUBREED_PLANTS_FAULTS
inline const auto planted_fault = static_cast<Fault>(std::atoi(std::getenv("CUBREED_FAULT")));
inline bool is_planted(Fault fault) { return fault == planted_fault; }
#else
CUBREED_SHARED constexpr bool is_planted(Fault /*fault*/) { return false; }
#endif

}  // namespace cubreed
