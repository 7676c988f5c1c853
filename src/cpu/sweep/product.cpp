#include "cpu/sweep/product.h"

#include <algorithm>
#include <cstring>

namespace cubreed::cpu {

Product::Product(const SweepInputs& inputs, PerChain<float> residual, int members)
    : inputs_(inputs),
      residual_(residual),
      members_(members),
      scratch_(inputs.chains(), members),
      slices_(Index{inputs.chains()} * kSlices) {}

void Product::start_sweep() {
  for (int chain = 0; chain < inputs_.chains(); ++chain) {
    for (int member = 0; member < members_; ++member) scratch_.at(chain, member).scale = 0;
  }
}

void Product::accept_residuals(const Assignment& own, int chain, Visit visit, float peak) {
  ThreadScratch& scratch = scratch_.at(chain, own.member);
  scratch.peak[visit.serial % 2] = peak;
  scratch.has_sums = false;
}

void Product::multiply(const Assignment& own, Visit visit) {
  const Index block = visit.block();
  const Index next_block = visit.next().block();
  for (Index first = own.strips.first; first < own.strips.last; first += kLongestRun) {
    for (int chain = own.first_chain; chain < own.last_chain; ++chain) {
      ThreadScratch& scratch = scratch_.at(chain, own.member);
      const bool overflows = scratch.peak[visit.serial % 2] * scratch.scale > kLargestResidual;
      if (scratch.has_sums || scratch.scale == 0 || overflows) continue;
      if (first == own.strips.first) scratch.sums = {};
      const double* centre = inputs_.state.genetics.centre[chain];
      inputs_.panel.kernels().multiply(
          inputs_.directory.run(block, next_block, own.strips, first, centre),
          residual_[chain] + first * kStrip, scratch.scale, scratch.sums);
    }
  }
}

/// All members must round at the same scale, but none knows the others' peaks until the barrier.
/// So they try the scale of the last block, and check it here. It is kept while the largest scaled
/// residual lies between half of kLargestResidual and the whole. Otherwise they all renew it.
bool Product::check_scales(const Assignment& own, Visit visit) {
  constexpr float kHeadroom = 1.25F;
  bool all_fit = true;
  for (int chain = own.first_chain; chain < own.last_chain; ++chain) {
    float peak = kLeastPeak;
    for (int member = 0; member < members_; ++member) {
      peak = std::max(peak, scratch_.at(chain, member).peak[visit.serial % 2]);
    }
    ThreadScratch& scratch = scratch_.at(chain, own.member);
    const float scaled = peak * scratch.scale;
    scratch.has_sums = scaled <= kLargestResidual && scaled >= kLargestResidual / 2;
    if (!scratch.has_sums) scratch.scale = scale_for(kHeadroom * peak);
    all_fit &= scratch.has_sums;
  }
  return all_fit;
}

void Product::add_up(const Assignment& own, Visit visit) {
  constexpr int kCount = Slice::kMarkers;
  const Index block = visit.block();
  const Effects& genetics = inputs_.state.genetics;
  const int slices = (own.last_chain - own.first_chain) * kSlices;
  const int end = slices * (own.member + 1) / members_;
  for (int at = slices * own.member / members_; at < end; ++at) {
    const int chain = own.first_chain + at / kSlices;
    const Index from = at % kSlices * kCount;
    std::int64_t by_code[kCount] = {};
    std::int64_t missing[kCount] = {};
    std::int64_t all = 0;
    for (int member = 0; member < members_; ++member) {
      const ProductSums& sums = scratch_.at(chain, member).sums;
#pragma GCC unroll 8
      for (int k = 0; k < kCount; ++k) {
        by_code[k] += sums.by_code[from + k];
        missing[k] += sums.missing[from + k];
      }
      all += sums.all;
    }
    const double unit =
        1 / (scratch_.at(chain, own.member).scale * inputs_.panel.codes_per_allele());
    float rhs[kCount];
    for (int k = 0; k < kCount; ++k) {
      const Index j = block * kBlock + from + k;
      const double product =
          centred_product(static_cast<double>(by_code[k]), static_cast<double>(missing[k]),
                          static_cast<double>(all), genetics.centre[chain][j]);
      rhs[k] = static_cast<float>(product * unit) +
               inputs_.grams[chain].diagonal[j] * genetics.effect[chain][j];
    }
    Slice& slice = slices_[own.first_chain * kSlices + at];
    std::copy_n(rhs, kCount, slice.rhs);
    slice.serial.store(visit.serial, std::memory_order_release);
  }
}

void Product::read_rhs(int chain, Visit visit, float* rhs) const {
  const Slice* slices = &slices_[chain * kSlices];
  for (Backoff backoff;; backoff.pause()) {
    bool all = true;
    for (int k = 0; k < kSlices; ++k) {
      all &= slices[k].serial.load(std::memory_order_acquire) == visit.serial;
    }
    if (all) break;
  }
  for (int k = 0; k < kSlices; ++k) {
    std::memcpy(rhs + k * Slice::kMarkers, slices[k].rhs, sizeof slices[k].rhs);
  }
}

}  // namespace cubreed::cpu
