#pragma once

#include <vector>

#include "core/bayes/engines.h"

// Applies stored draws of the effects to genotypes, on any back end.
namespace cubreed {

/// Adds `count` draws of the values, which come after `before` others, to their moments.
struct AddValues {
  PerChain<double> value;
  Moments moments;
  int before;
  int count;

  CUBREED_SHARED void operator()(int, Index slot) const {
    for (int k = 0; k < count; ++k) moments.add(slot, value[k][slot], 1.0 / (before + k + 1));
  }
};

template <class Device>
class ScoringEngine final : public ValueEngine {
 public:
  template <class Handle>
  ScoringEngine(const Handle& device, const PanelSource& source,
                const std::vector<double>& marker_mean, int draws, Team& team)
      : individuals_(static_cast<Index>(source.rows.size())),
        slots_(source.slots()),
        executor_(device, team),
        effects_(allocate_effects(executor_, source,
                                  {executor_.upload(source.centres(marker_mean)), 0}, draws)),
        moments_{executor_.template allocate<double>(1, individuals_).data,
                 executor_.template allocate<double>(1, individuals_).data},
        panel_(executor_, source, draws) {}

  void add(const std::vector<float>& effects, int count) override {
    executor_.overwrite(effects_.effect.data, effects);
    panel_.score(effects_, {0, slots_});
    executor_.each(1, individuals_, AddValues{effects_.value, moments_, added_, count});
    added_ += count;
  }

  std::vector<double> squares() override {
    return executor_.download(moments_.squares, individuals_);
  }

  std::vector<double> sums_of_squares(const MoveGroups& groups) override {
    return panel_.sums_of_squares(groups, individuals_);
  }

 private:
  Index individuals_;
  Index slots_;
  int added_ = 0;
  typename Device::Executor executor_;
  Effects effects_;
  Moments moments_;
  typename Device::Panel panel_;
};

/// The bytes that a panel and its sweep take.
template <class Device, class... Handle>
double panel_and_sweep_bytes(SweepSize size, Handle... device) {
  GenotypeShape& shape = size.shape;
  shape.individuals = round_up(shape.individuals, kSlotMultiple);
  shape.markers = round_up(shape.markers, kMarkerMultiple);
  return static_cast<double>(shape.column_bytes() * shape.markers) +
         Device::Sweep::bytes(size, device...);
}

}  // namespace cubreed
