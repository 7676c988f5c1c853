#include "cpu/sweep/sweep.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace cubreed::cpu {
namespace {

struct Split {
  int groups;
  int parts;
};

/// The split whose busiest thread has the least to do for a block. The unit of the costs is one
/// chain's work on one strip.
Split choose_split(Index strips, int chains, int threads) {
  constexpr Index kReading = 1;  // Of a strip from memory, for all of a group's chains.
  constexpr Index kScan = 2;
  constexpr Index kMeetings = 3;
  const auto cost = [&](Split split) {
    const Index own = ceil_div(strips, split.parts);
    return ceil_div(chains, split.groups) * (own + kScan) + own * kReading +
           (split.parts > 1 ? kMeetings : 0);
  };
  Split best{std::min(chains, threads), 1};
  for (int groups = best.groups; groups >= 1; --groups) {
    // Of the parts that leave the busiest as few strips, the fewest meet soonest.
    const Index own = ceil_div(strips, threads / groups);
    const Split split{groups, static_cast<int>(ceil_div(strips, own))};
    if (cost(split) < cost(best)) best = split;
  }
  return best;
}

}  // namespace

Sweep::Sweep(Executor& executor, const Panel& panel, const SweepState& state,
             const std::vector<int>& gram_owners)
    : executor_(executor),
      panel_(panel),
      directory_(panel, state.swept / kStrip, executor.team()),
      state_(state),
      chains_(state.genetics.chains),
      loci_(executor.allocate<Loci>(chains_, panel.blocks())),
      drawn_(executor.allocate<float>(chains_, panel.blocks() * kBlock)),
      residual_(executor.allocate<float>(chains_, state.swept)),
      slices_(Index{chains_} * kSlices) {
  const Index strips = state.swept / kStrip;
  const auto [groups, parts] = choose_split(strips, chains_, executor.team().size());
  parts_ = parts;
  shares_.resize(Index{parts} * chains_);
  for (int group = 0; group < groups; ++group) {
    barriers_.emplace_back(parts);
    for (int part = 0; part < parts; ++part) {
      workers_.push_back({group,
                          part,
                          chains_ * group / groups,
                          chains_ * (group + 1) / groups,
                          {strips * part / parts, strips * (part + 1) / parts}});
    }
  }
  for (int chain = 0; chain < chains_; ++chain) {
    const int owner = gram_owners[chain];
    grams_.push_back(owner == chain ? compute_gram(executor, panel, directory_, state, chain)
                                    : grams_[owner]);
  }
}

double Sweep::bytes(const SweepSize& size) {
  const GenotypeShape& shape = size.shape;
  const Index blocks = shape.markers / kBlock;
  const Index strips = shape.individuals / kStrip;
  const Index floats =
      size.grams * shape.markers * (kBlock + 1) + size.chains * (shape.markers + shape.individuals);
  return static_cast<double>(floats * sizeof(float) +
                             blocks * (size.chains * sizeof(Loci) + strips * sizeof(Strip))) +
         (shape.has_dosages() ? 0 : size.missing_calls * Directory::kMostBytes);
}

void Sweep::run(Pass pass) {
  constexpr Index kStripsBetweenPolls = 2048;
  pass_ = pass;
  Team& team = executor_.team();
  const Index blocks = panel_.blocks();
  team.for_each(chains_ * blocks,
                [&](Index item) { prepare(static_cast<int>(item / blocks), item % blocks); });
  for (Share& own : shares_) {
    own.scale = 0;
    own.move_count = 0;
  }
  const Worker& busiest = workers_.back();
  const Index steps = ceil_div(kStripsBetweenPolls,
                               busiest.strips.size() * (busiest.last_chain - busiest.first_chain));
  for (Index first = 0; first < blocks; first += steps) {
    team.run(static_cast<int>(workers_.size()), [&](int thread) {
      const Worker worker = workers_[thread];
      if (first == 0) update(worker, 0);
      for (Index step = first; step < std::min(first + steps, blocks); ++step) {
        visit(worker, step);
      }
    });
    team.poll();
  }
  ++sweeps_;
  executor_.each(chains_, blocks * kBlock,
                 [from = drawn_, to = state_.genetics.effect](int chain, Index j) {
                   to[chain][j] = from[chain][j];
                 });
}

/// A normal deviate costs more than all else here, so it is drawn only for a locus that is in the
/// model, or whose threshold is within two standard errors. The scan draws any other that it needs.
__attribute__((flatten)) void Sweep::prepare(int chain, Index block) {
  const Chain own = state_.chains[chain];
  const Index first = block * kBlock;
  const float* xx = grams_[chain].diagonal + first;
  const auto reach = static_cast<float>(4 * own.parameter[kResidual]);
  Loci& loci = loci_[chain][block];
  const auto draw = [&](int k, const LocusSampler& sampler) {
    loci.gain[k] = sampler.gain(xx[k]);
    loci.noise[k] = sampler.noise(xx[k]);
  };
  for (int k = 0; k < kBlock; ++k) {
    loci.threshold[k] = HUGE_VALF;
    loci.gain[k] = 0;
    if (own.locus_varies[first + k] == 0) continue;
    const LocusSampler sampler = own.locus_sampler(first + k);
    loci.threshold[k] = sampler.threshold(xx[k]);
    if (own.effect[first + k] != 0) draw(k, sampler);
  }
  // Apart and with no branch, since a wrong guess about a threshold would stall the loop above.
  int count = 0;
  for (int k = 0; k < kBlock; ++k) {
    loci.likely[count] = k;
    count +=
        static_cast<int>(loci.gain[k] != 0) | static_cast<int>(loci.threshold[k] < reach * xx[k]);
  }
  loci.likely_count = count;
  for (int i = 0; i < count; ++i) {
    const int k = loci.likely[i];
    if (loci.gain[k] == 0) draw(k, own.locus_sampler(first + k));
  }
}

/// Those of a block that the pass meets later, widened to whole cache lines of floats.
Range Sweep::markers_after(int marker) const {
  const Index line = Index{marker / kLineFloats} * kLineFloats;
  return pass_ == Pass::kBackward ? Range{0, line + kLineFloats} : Range{line, kBlock};
}

void Sweep::visit(const Worker& worker, Index step) {
  Barrier& barrier = barriers_[worker.group];
  multiply(worker, step);
  barrier.arrive(worker.part);
  for (int chain = worker.first_chain; chain < worker.last_chain; ++chain) prefetch(chain, step);
  barrier.wait(worker.part);
  if (!check_scales(worker, step)) {
    multiply(worker, step);
    barrier.arrive(worker.part);
    barrier.wait(worker.part);
  }
  add_up(worker, step);
  for (int chain = worker.first_chain; chain < worker.last_chain; ++chain) {
    scan(worker, chain, step);
  }
  update(worker, step + 1);
}

/// Asks for what the next step's scan will read, and for what tells the same of the one after.
void Sweep::prefetch(int chain, Index step) {
  const Index block = block_at(step + 1);
  const Index first = block * kBlock;
  const Loci& loci = loci_[chain][block];
  for (int i = 0; i < loci.likely_count; ++i) {
    const Range later = markers_after(loci.likely[i]);
    prefetch_bytes(grams_[chain].rows + (first + loci.likely[i]) * kBlock + later.first,
                   later.size() * Index{sizeof(float)});
  }
  prefetch_bytes(state_.genetics.centre[chain] + first, kBlock * sizeof(double));
  prefetch_bytes(state_.genetics.effect[chain] + first, kBlock * sizeof(float));
  prefetch_bytes(grams_[chain].diagonal + first, kBlock * sizeof(float));
  prefetch_bytes(&loci_[chain][block_at(step + 2)], sizeof loci);
}

/// Applies the last scan's moves, and finds the residuals that follow.
void Sweep::update(const Worker& worker, Index next_step) {
  const Kernels& kernels = panel_.kernels();
  const Index next_block = block_at(next_step);
  const Index last_block = block_at(next_step + panel_.blocks() - 1);
  for (int chain = worker.first_chain; chain < worker.last_chain; ++chain) {
    Share& own = share(worker.part, chain);
    float peak = 0;
    for (Index strip = worker.strips.first; strip < worker.strips.last; ++strip) {
      const Index slot = strip * kStrip;
      if (chain == worker.first_chain) directory_.at(next_block, strip).prefetch_missing();
      double* value = state_.genetics.value[chain] + slot;
      if (own.move_count > 0) {
        kernels.apply_moves(panel_.strip(last_block, strip), own.moves, own.move_count, value);
      }
      peak = std::max(
          peak, kernels.weigh(state_.target[chain] + slot, state_.slot_weight[chain] + slot, value,
                              residual_[chain] + slot));
    }
    own.peak[next_step % 2] = peak;
    own.has_sums = false;
  }
}

void Sweep::multiply(const Worker& worker, Index step) {
  const Index block = block_at(step);
  const Index next_block = block_at(step + 1);
  for (Index first = worker.strips.first; first < worker.strips.last; first += kLongestRun) {
    for (int chain = worker.first_chain; chain < worker.last_chain; ++chain) {
      Share& own = share(worker.part, chain);
      const bool overflows = own.peak[step % 2] * own.scale > kLargestResidual;
      if (own.has_sums || own.scale == 0 || overflows) continue;
      if (first == worker.strips.first) own.sums = {};
      panel_.kernels().multiply(
          directory_.run(block, next_block, worker.strips, first, state_.genetics.centre[chain]),
          residual_[chain] + first * kStrip, own.scale, own.sums);
    }
  }
}

/// All parts must round alike, yet none knows the others' peaks until they meet. So a scale, which
/// starts each sweep at zero, is kept until the peak overflows the digits or fills less than half
/// of them. Then it is renewed, and this returns false, since the sums must be made again.
bool Sweep::check_scales(const Worker& worker, Index step) {
  constexpr float kRoom = 1.25F;
  bool all_fit = true;
  for (int chain = worker.first_chain; chain < worker.last_chain; ++chain) {
    float peak = kLeastPeak;
    for (int part = 0; part < parts_; ++part) {
      peak = std::max(peak, share(part, chain).peak[step % 2]);
    }
    Share& own = share(worker.part, chain);
    own.has_sums = peak * own.scale <= kLargestResidual && peak * own.scale >= kLargestResidual / 2;
    if (!own.has_sums) own.scale = scale_for(kRoom * peak);
    all_fit &= own.has_sums;
  }
  return all_fit;
}

/// Turns all parts' sums into the rhs, for this thread's slices.
void Sweep::add_up(const Worker& worker, Index step) {
  constexpr int kCount = Slice::kMarkers;
  const Index block = block_at(step);
  const int slices = (worker.last_chain - worker.first_chain) * kSlices;
  for (int at = slices * worker.part / parts_; at < slices * (worker.part + 1) / parts_; ++at) {
    const int chain = worker.first_chain + at / kSlices;
    const Index from = at % kSlices * kCount;
    std::int64_t by_code[kCount] = {};
    std::int64_t missing[kCount] = {};
    std::int64_t all = 0;
    for (int part = 0; part < parts_; ++part) {
      const ProductSums& sums = share(part, chain).sums;
#pragma GCC unroll 8
      for (int k = 0; k < kCount; ++k) {
        by_code[k] += sums.by_code[from + k];
        missing[k] += sums.missing[from + k];
      }
      all += sums.all;
    }
    const double unit = 1 / (share(worker.part, chain).scale * panel_.codes_per_allele());
    float rhs[kCount];
    for (int k = 0; k < kCount; ++k) {
      const Index j = block * kBlock + from + k;
      const double product =
          centred_product(static_cast<double>(by_code[k]), static_cast<double>(missing[k]),
                          static_cast<double>(all), state_.genetics.centre[chain][j]);
      rhs[k] = static_cast<float>(product * unit) +
               grams_[chain].diagonal[j] * state_.genetics.effect[chain][j];
    }
    Slice& slice = slices_[worker.first_chain * kSlices + at];
    std::copy_n(rhs, kCount, slice.rhs);
    slice.stamp.store(stamp(step), std::memory_order_release);
  }
}

/// Waits for the chain's slices. Once they are there, no thread is still reading its sums.
void Sweep::gather(int chain, Index step, float* rhs) {
  const Slice* slices = &slices_[chain * kSlices];
  const Index wanted = stamp(step);
  for (Backoff backoff;; backoff.pause()) {
    bool all = true;
    for (int k = 0; k < kSlices; ++k) {
      all &= slices[k].stamp.load(std::memory_order_acquire) == wanted;
    }
    if (all) break;
  }
  for (int k = 0; k < kSlices; ++k) {
    std::memcpy(rhs + k * Slice::kMarkers, slices[k].rhs, sizeof slices[k].rhs);
  }
}

void Sweep::scan(const Worker& worker, int chain, Index step) {
  const Index block = block_at(step);
  const Index first = block * kBlock;
  const Loci& loci = loci_[chain][block];
  const float* effect = state_.genetics.effect[chain] + first;
  const Gram& gram = grams_[chain];
  Share& own = share(worker.part, chain);
  alignas(64) float rhs[kBlock];
  gather(chain, step, rhs);
  const bool writes = block % parts_ == worker.part;  // Every part finds the same.
  Turn* const turn = writes && pass_ != Pass::kPlain ? state_.turn[chain] + first : nullptr;
  const int stride = pass_ == Pass::kBackward ? -1 : 1;
  float fresh[kBlock] = {};
  int count = 0;
  for (int k = stride > 0 ? 0 : kBlock - 1; k >= 0 && k < kBlock; k += stride) {
    if (turn != nullptr) turn[k] = {rhs[k], gram.diagonal[first + k]};
    const bool included = rhs[k] * rhs[k] > loci.threshold[k];
    if (!included && effect[k] == 0) continue;
    if (included && loci.gain[k] != 0) {
      fresh[k] = rhs[k] * loci.gain[k] + loci.noise[k];
    } else if (included) {
      const LocusSampler sampler = state_.chains[chain].locus_sampler(first + k);
      const float xx = gram.diagonal[first + k];
      fresh[k] = rhs[k] * sampler.gain(xx) + sampler.noise(xx);
    }
    const float change = fresh[k] - effect[k];
    panel_.kernels().correct(rhs, gram.rows + (first + k) * kBlock, markers_after(k), change);
    own.moves[count++] = panel_.move(first + k, change, state_.genetics.centre[chain]);
  }
  own.move_count = count;
  if (writes) std::copy_n(fresh, kBlock, drawn_[chain] + first);
}

}  // namespace cubreed::cpu
