#include "core/bayes/needs.h"

#include <algorithm>
#include <vector>

#include "core/bayes/batch_state.h"

namespace cubreed {
namespace {

/// An executor that only counts what it is asked for. Nothing may read its pointers.
class ByteCounter {
 public:
  double bytes() const { return bytes_; }

  template <class T>
  PerChain<T> allocate(int chains, Index count) {
    static T nowhere[1];
    bytes_ += static_cast<double>(chains) * static_cast<double>(count) * sizeof(T);
    return {nowhere, 0};
  }

  template <class T>
  const T* upload(const std::vector<T>& values) {
    return allocate<T>(1, static_cast<Index>(values.size())).data;
  }

  template <class T>
  void overwrite(T* /*to*/, const std::vector<T>& /*values*/) {}

 private:
  double bytes_ = 0;
};

/// Of a StoredDraw. Where prob_zero is estimated, every locus may be in.
double stored_draw_bytes(const MarkerTerm& markers) {
  double bytes = 0;
  for (const MarkerTerm::Set& set : markers.sets) {
    const double included = 1 - set.prior.mixture_weight[0];
    bytes += static_cast<double>(set.loci.size()) * (1.0 / 8 + included * sizeof(float));
  }
  return bytes;
}

}  // namespace

TaskBytes task_bytes(const BayesBatch& batch, KeptDraws kept) {
  // The traces are copied as they grow, and again for their diagnostics.
  constexpr double kTraceCopies = 6;
  const Model& model = batch.tasks.front().model;
  ByteCounter counter;
  const BatchState<ByteCounter> state(counter, batch);
  // Beside tasks with other weights, each chain has its own copy of the centres and the weights.
  const Index copied = batch.panel.padded_markers() + round_up(batch.swept, kSlotMultiple);

  const Positions positions = chain_positions(model);
  Index saved = 0;
  double stored = 0;
  for (const SweptColumns& own : swept_columns(model, batch.swept)) {
    const auto individuals = static_cast<Index>(batch.panel.rows.size());
    saved += own.count() * (std::min(own.count(), 2) * own.loci->loci() + individuals);
    stored += own.count() * stored_draw_bytes(*own.loci);
  }
  for (const Positions::Entry& entry : positions.arrays()) saved += entry.range.size();
  const double traces = kept.traces * static_cast<double>(positions.parameter_count()) +
                        kept.traced * static_cast<double>(batch.traced.size());
  const double per_value = static_cast<double>(batch.chains) * sizeof(double);
  return {counter.bytes() + per_value * static_cast<double>(copied),
          per_value * (static_cast<double>(saved) + kTraceCopies * traces) + kept.stored * stored};
}

}  // namespace cubreed
