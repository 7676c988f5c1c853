#pragma once

#include <vector>

#include "core/bayes/loci.h"
#include "core/bayes/mixed/ancestry.h"
#include "core/bayes/planted_faults.h"

// In single-step the records see the genotyped's values g through E g (ancestry.h). With D for the
// levels' weights, they give g the precision Q = E'DE, which *couples* the slots of a sweep. So the
// sweep has Q X, the *coupled counts*, in place of W X. This file makes them, once for a fit.
namespace cubreed {

/// One column's Q, on the host.
struct Coupling {
  const LevelPedigree* pedigree = nullptr;  // It is null where no slots are coupled.
  const ImputationSpec* imputation = nullptr;
  std::vector<double> weight;  // D.
};

/// One cell of an ImputationPlan's working vector, for each of a group of consecutive markers.
struct alignas(64) MarkerGroup {
  static constexpr int kMarkers = 16;

  float of[kMarkers];
};

/// Replaces centred counts by Q times them. Its steps take a group of markers in place of a chain.
class CouplingProduct {
 public:
  /// `place(vector)` gives a pointer to its values that the steps can read, while this lasts.
  template <class Place>
  CouplingProduct(const Coupling& coupling, const Place& place)
      : plan_(*coupling.pedigree, *coupling.imputation),
        levels_(coupling.pedigree->levels()),
        arrays_{static_cast<Index>(coupling.imputation->genotyped.size()),
                place(coupling.imputation->genotyped),
                place(coupling.weight),
                place(plan_.sums.start),
                place(plan_.sums.row),
                place(plan_.sums.value),
                place(plan_.target)} {}

  /// Of each group's working vector, which must start as zeros.
  Index cells() const { return plan_.sums.rows; }

  /// The groups to multiply at once. Their working vectors take at most a quarter as much memory as
  /// the counts of so many `calls`, or else there is one.
  Index affordable_groups(Index calls) const {
    return larger(Index{1}, calls / (4 * cells() * MarkerGroup::kMarkers));
  }

  /// For the groups from the marker `first` on. `run(count, step)` must call step(group, i) for
  /// each of them and every i below `count`.
  template <class Run>
  void multiply(DenseCounts counts, Index first, PerChain<MarkerGroup> work, const Run& run) const {
    const Job job{arrays_, {counts.of(first), counts.slots}, work};
    const auto run_stages = [&](const std::vector<int>& stages) {
      for (const int k : stages) {
        run(plan_.stage[k + 1] - plan_.stage[k], AddUp{job, plan_.stage[k]});
      }
    };
    run(arrays_.genotyped, Load{job});
    run_stages(plan_.spread);
    run(levels_, Weigh{job});
    run_stages(plan_.collect);
    run(counts.slots, Store{job});
  }

  // The rest is public for the GPU's kernels.

  struct Arrays {
    Index genotyped;
    const int* level;  // By slot.
    const double* weight;
    const int* start;
    const int* member;
    const double* multiple;
    const int* target;
  };

  struct Job : Arrays {
    DenseCounts counts;
    PerChain<MarkerGroup> work;

    CUBREED_SHARED float& count(int group, int k, Index slot) const {
      return counts.of(group * MarkerGroup::kMarkers + k)[slot];
    }
  };

  struct Load : Job {
    CUBREED_SHARED void operator()(int group, Index slot) const {
      MarkerGroup found{};
      for (int k = 0; k < MarkerGroup::kMarkers; ++k) found.of[k] = count(group, k, slot);
      work[group][level[slot]] = found;
    }
  };

  struct AddUp : Job {
    int first_sum;

    CUBREED_SHARED void operator()(int group, Index number) const {
      const Index sum = first_sum + number;
      const MarkerGroup* from = work[group];
      MarkerGroup total{};
#ifdef __CUDA_ARCH__
#pragma unroll 4
#endif
      for (int cell = start[sum]; cell < start[sum + 1]; ++cell) {
        const auto times = static_cast<float>(multiple[cell]);
        const MarkerGroup& term = from[member[cell]];
#ifndef __CUDACC__
#pragma GCC unroll 16
#endif
        for (int k = 0; k < MarkerGroup::kMarkers; ++k) total.of[k] += times * term.of[k];
      }
      work[group][target[sum]] = total;
    }
  };

  struct Weigh : Job {
    CUBREED_SHARED void operator()(int group, Index i) const {
      const auto times =
          static_cast<float>(is_planted(Fault::kCoupling) ? weight[i] / 2 : weight[i]);
      for (float& cell : work[group][i].of) cell *= times;
    }
  };

  struct Store : Job {
    CUBREED_SHARED void operator()(int group, Index slot) const {
      const MarkerGroup found = slot < genotyped ? work[group][level[slot]] : MarkerGroup{};
      for (int k = 0; k < MarkerGroup::kMarkers; ++k) count(group, k, slot) = found.of[k];
    }
  };

 private:
  ImputationPlan plan_;
  Index levels_;
  Arrays arrays_;
};

}  // namespace cubreed
