#include "cpu/sweep/product.h"

#include <algorithm>
#include <utility>

namespace cubreed::cpu {
namespace {

/// Otherwise it is quicker to multiply every marker. Either way the listed ones get the same sums.
bool multiplies_listed_only(Pass pass, int count) {
  return is_listed(pass) && count <= kBlock * 3 / 4;
}

}  // namespace

Product::Product(const SweepInputs& inputs, PerChain<float> residual, int members,
                 MissingSlots missing)
    : inputs_(inputs),
      missing_(std::move(missing)),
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

void Product::keep_residuals(const Assignment& own, int chain, Visit visit) {
  accept_residuals(own, chain, visit, scratch_.at(chain, own.member).peak[(visit.serial + 1) % 2]);
}

void Product::multiply(const Assignment& own, Visit visit) {
  for (Index first = own.strips.first; first < own.strips.last; first += kLongestRun) {
    for (int chain = own.first_chain; chain < own.last_chain; ++chain) {
      ThreadScratch& scratch = scratch_.at(chain, own.member);
      const bool overflows = scratch.peak[visit.serial % 2] * scratch.scale > kLargestResidual;
      if (scratch.has_sums || scratch.scale == 0 || overflows) continue;
      multiply_run(own, chain, visit, first);
    }
  }
}

void Product::multiply_run(const Assignment& own, int chain, Visit visit, Index first_strip) {
  const Panel& panel = inputs_.panel;
  const Index block = visit.block();
  const Index next_block = visit.next().block();
  const MarkerList list = inputs_.rules[chain][block].list();
  if (list.count == 0) return;
  ThreadScratch& scratch = scratch_.at(chain, own.member);
  const bool listed_only = multiplies_listed_only(visit.pass, list.count);
  if (first_strip == own.strips.first) scratch.sums.clear(listed_only ? list.count : kBlock);
  const double* centre = inputs_.state.genetics.centre[chain];
  const float* residual = residual_[chain] + first_strip * kStrip;
  if (!listed_only) {
    const StripRun run = inputs_.directory.run(block, next_block, own.strips, first_strip, centre);
    return panel.kernels().multiply(run, residual, scratch.scale, scratch.sums);
  }
  const auto listed = [&](Index which, Index first) {
    return ListedStrips{panel.strip(which, first), inputs_.rules[chain][which].list()};
  };
  const Index after = std::min(first_strip + kLongestRun, own.strips.last);
  const ListedRun run{
      listed(block, first_strip),
      static_cast<int>(after - first_strip),
      centre + block * kBlock,
      missing_.starts(block, first_strip),
      missing_.slots(block),
      after < own.strips.last ? listed(block, after) : listed(next_block, own.strips.first)};
  panel.kernels().multiply_listed(run, residual, scratch.scale, scratch.sums);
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
  const auto slices_of = [&](int chain) {
    return static_cast<int>(ceil_div(inputs_.rules[chain][visit.block()].count, Slice::kMarkers));
  };
  int all = 0;
  for (int chain = own.first_chain; chain < own.last_chain; ++chain) all += slices_of(chain);
  // The member's own stretch of all the chains' slices, counted from the current chain's first.
  int first = all * own.member / members_;
  int last = all * (own.member + 1) / members_;
  for (int chain = own.first_chain; chain < own.last_chain; ++chain) {
    const int slices = slices_of(chain);
    for (int at = std::max(first, 0); at < std::min(last, slices); ++at) {
      publish(own, chain, visit, at);
    }
    first -= slices;
    last -= slices;
  }
}

void Product::publish(const Assignment& own, int chain, Visit visit, int slice) {
  const BlockRules& rules = inputs_.rules[chain][visit.block()];
  const int first = slice * Slice::kMarkers;
  const int count = std::min(Slice::kMarkers, rules.count - first);
  const bool listed_only = multiplies_listed_only(visit.pass, rules.count);
  std::int64_t by_code[Slice::kMarkers] = {};
  std::int64_t missing[Slice::kMarkers] = {};
  std::int64_t all = 0;
  for (int member = 0; member < members_; ++member) {
    const ProductSums& sums = scratch_.at(chain, member).sums;
    for (int k = 0; k < count; ++k) {
      const int place = listed_only ? first + k : rules.markers[first + k];
      by_code[k] += sums.by_code[place];
      missing[k] += sums.missing[place];
    }
    all += sums.all;
  }
  const double unit = 1 / (scratch_.at(chain, own.member).scale * inputs_.panel.codes_per_allele());
  float rhs[Slice::kMarkers] = {};
  for (int k = 0; k < count; ++k) {
    const ListedLocus& locus = rules.loci[first + k];
    const double product =
        centred_product(static_cast<double>(by_code[k]), static_cast<double>(missing[k]),
                        static_cast<double>(all), locus.centre);
    rhs[k] = static_cast<float>(product * unit) + locus.own;
  }
  Slice& to = slices_[chain * kSlices + slice];
  std::copy_n(rhs, Slice::kMarkers, to.rhs);
  to.serial.store(visit.serial, std::memory_order_release);
}

void Product::read_rhs(int chain, Visit visit, float* rhs) const {
  const auto [markers, count] = inputs_.rules[chain][visit.block()].list();
  const Slice* slices = &slices_[chain * kSlices];
  for (Backoff backoff;; backoff.pause()) {
    bool all = true;
    for (int k = 0; k * Slice::kMarkers < count; ++k) {
      all &= slices[k].serial.load(std::memory_order_acquire) == visit.serial;
    }
    if (all) break;
  }
  std::fill_n(rhs, kBlock, 0.0F);
  for (int k = 0; k < count; ++k) {
    rhs[markers[k]] = slices[k / Slice::kMarkers].rhs[k % Slice::kMarkers];
  }
}

}  // namespace cubreed::cpu
