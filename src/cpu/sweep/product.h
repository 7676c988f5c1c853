#pragma once

#include <atomic>
#include <vector>

#include "cpu/sweep/inputs.h"
#include "cpu/sweep/missing_slots.h"
#include "cpu/sweep/schedule.h"

namespace cubreed::cpu {

/// Finds rhs_j = x_j'We + x_j'Wx_j a_j for each listed marker j of a block, where a_j is its effect
/// and We holds the weighted residuals from before the block's scan.
///
/// Each member of a group rounds the residuals of its own strips to integers and sums over them.
/// Then each adds up all members' sums for some of the markers. At every visit, each member calls
/// the functions below in their order, with the group's barrier after every multiply().
class Product {
 public:
  Product(const SweepInputs& inputs, PerChain<float> residual, int members, MissingSlots missing);

  /// Forgets the scales of the last sweep, so that a chain that is resumed rounds as before.
  void start_sweep();

  /// Says that the member's residuals are ready for `visit`, and the largest of them in size.
  void accept_residuals(const Assignment& own, int chain, Visit visit, float peak);

  /// Says that the residuals of the visit before serve for `visit` too.
  void keep_residuals(const Assignment& own, int chain, Visit visit);

  /// Sums over the member's strips, for each chain that has no good sums yet.
  void multiply(const Assignment& own, Visit visit);

  /// If this returns false, as it then does for all members, multiply() must be called once more.
  bool check_scales(const Assignment& own, Visit visit);

  /// Turns all members' sums into the rhs of this member's markers, and publishes them.
  void add_up(const Assignment& own, Visit visit);

  /// Waits until all of a chain's values are published, and copies them to `rhs`, by marker. By
  /// then no member is still reading the chain's sums.
  void read_rhs(int chain, Visit visit, float* rhs) const;

 private:
  /// One member's work on one chain. The other members read its sums and its peaks.
  // NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): each needs its own cache lines.
  struct ThreadScratch {
    ProductSums sums;
    /// For even and odd visits, since a slow member may still be reading the last visit's.
    alignas(128) float peak[2] = {};
    /// Residuals are multiplied by this and rounded. All members of a group hold the same value.
    alignas(128) float scale = 0;
    bool has_sums = false;
  };

  /// The rhs of a few listed markers, on one cache line with the serial of the visit that wrote
  /// them.
  struct alignas(128) Slice {
    static constexpr int kMarkers = 8;

    float rhs[kMarkers];
    std::atomic<Index> serial{-1};
  };
  static constexpr int kSlices = kBlock / Slice::kMarkers;

  void multiply_run(const Assignment& own, int chain, Visit visit, Index first_strip);
  void publish(const Assignment& own, int chain, Visit visit, int slice);

  const SweepInputs& inputs_;
  MissingSlots missing_;
  PerChain<float> residual_;
  int members_;
  PerMember<ThreadScratch> scratch_;
  std::vector<Slice> slices_;  // kSlices for each chain.
};

}  // namespace cubreed::cpu
