#include "cpu/sweep.h"

#include <algorithm>
#include <cmath>

namespace cubreed::cpu {
namespace {

float scale_for(float peak) { return kLargestResidual / std::max(peak, kLeastPeak); }

/// x'residual for one marker, in codes times the scale.
double centred_sum(const ProductSums& sums, int marker, double centre) {
  return centred_product(static_cast<double>(sums.by_code[marker]),
                         static_cast<double>(sums.missing[marker]), static_cast<double>(sums.all),
                         centre);
}

void add_sums(const ProductSums& __restrict from, ProductSums& __restrict to) {
  for (int k = 0; k < kBlock; ++k) {
    to.by_code[k] += from.by_code[k];
    to.missing[k] += from.missing[k];
  }
  to.all += from.all;
}

/// rhs -= row * change beyond `marker`, in fixed steps that vectorise; earlier loci are done with.
void correct(float* __restrict rhs, const float* __restrict row, int marker, float change) {
  constexpr int kStep = 16;
  for (int from = marker / kStep * kStep; from < kBlock; from += kStep) {
    for (int k = 0; k < kStep; ++k) rhs[from + k] -= row[from + k] * change;
  }
}

/// Into how many parts to cut the strips. One means that threads take whole chains.
int choose_parts(Index strips, int chains, int threads) {
  // Meeting at a block costs about as much as this many strips' work, for each chain.
  constexpr Index kMeeting = 2;
  const Index parts = std::min<Index>(threads, strips);
  const Index by_strips = chains * (ceil_div(strips, parts) + kMeeting);
  return by_strips < ceil_div(chains, threads) * strips ? static_cast<int>(parts) : 1;
}

}  // namespace

Sweep::Sweep(Executor& executor, const Panel& panel, const SweepState& state,
             const std::vector<int>& gram_owners)
    : executor_(executor),
      panel_(panel),
      state_(state),
      chains_(state.genetics.chains),
      strips_(state.swept / kStrip),
      parts_(choose_parts(strips_, chains_, executor.team().size())),
      grams_(chains_),
      threshold_(executor.allocate<float>(chains_, panel.blocks() * kBlock)),
      residual_(executor.allocate<float>(chains_, state.swept)),
      moved_(chains_),
      shares_(Index{parts_} * chains_) {
  for (int chain = 0; chain < chains_; ++chain) {
    grams_[chain] = grams_[gram_owners[chain]];
    if (gram_owners[chain] != chain) continue;
    grams_[chain] = {executor.allocate<float>(1, panel.blocks() * kBlock * kBlock).data,
                     executor.allocate<float>(1, panel.blocks() * kBlock).data};
    executor.team().for_each(panel.blocks(), [&](Index block) { compute_gram(chain, block); });
  }
}

double Sweep::bytes(const SweepSize& size) {
  const GenotypeShape& shape = size.shape;
  const Index floats =
      size.grams * shape.markers * (kBlock + 1) + size.chains * (shape.markers + shape.individuals);
  return static_cast<double>(floats) * sizeof(float) +
         (shape.has_dosages() ? 0 : size.missing_calls * sizeof(std::uint16_t));
}

/// Row j is the block's product with the residual W x_j, so it needs no kernel of its own. It is
/// scaled to the most that W x_j could be, so that no sum depends on the order of the slots.
void Sweep::compute_gram(int chain, Index block) {
  const Kernels& kernels = panel_.kernels();
  const double* centre = state_.genetics.centre[chain];
  const double* weight = state_.slot_weight[chain];
  const double heaviest = *std::max_element(weight, weight + state_.swept);
  const auto scale_of = [&](int j) {
    const double mean = centre[block * kBlock + j];
    const double farthest = std::max(mean, panel_.highest_code() - mean);
    return scale_for(static_cast<float>(heaviest * farthest / panel_.codes_per_allele()));
  };
  const std::vector<double> zero(kStrip);
  std::vector<ProductSums> sums(kBlock);
  std::vector<float> residual(Index{kLongestRun} * kStrip);
  for (Index first = 0; first < strips_; first += kLongestRun) {
    StripRun run = panel_.run(block, first, strips_, centre);
    for (int j = 0; j < kBlock; ++j) {
      if (state_.chains[chain].locus_varies[block * kBlock + j] == 0) continue;
      const Move negated = panel_.move(block * kBlock + j, -1, centre);
      for (Index strip = 0; strip < run.strips; ++strip) {
        double value[kStrip] = {};
        kernels.apply_moves(panel_.strip(block, first + strip), &negated, 1, value);
        kernels.weigh(zero.data(), weight + (first + strip) * kStrip, value,
                      &residual[strip * kStrip]);
      }
      run.first_marker = j;
      kernels.multiply(run, residual.data(), scale_of(j), sums[j]);
    }
  }
  for (int j = 0; j < kBlock; ++j) {
    const Index marker = block * kBlock + j;
    const double unit = 1 / (scale_of(j) * panel_.codes_per_allele());
    float* row = grams_[chain].rows + marker * kBlock;
    for (int k = j; k < kBlock; ++k) {
      row[k] = static_cast<float>(centred_sum(sums[j], k, centre[block * kBlock + k]) * unit);
      row[(k - j) * kBlock + j] = row[k];
    }
    grams_[chain].diagonal[marker] = row[j];
  }
}

void Sweep::run(Pass pass) {
  pass_ = pass;
  draw_thresholds();
  for (BlockMoves& moved : moved_) moved.count = 0;
  if (parts_ == 1) {
    run_by_chains();
  } else {
    run_by_strips();
  }
}

void Sweep::draw_thresholds() {
  executor_.each(chains_, panel_.blocks(), [this](int chain, Index block) {
    const Chain& own = state_.chains[chain];
    const float* xx = grams_[chain].diagonal;
    for (Index j = block * kBlock; j < (block + 1) * kBlock; ++j) {
      threshold_[chain][j] =
          own.locus_varies[j] != 0 ? own.locus_sampler(j).threshold(xx[j]) : HUGE_VALF;
    }
  });
}

void Sweep::run_by_chains() {
  constexpr Index kStripsBetweenPolls = 8192;
  Team& team = executor_.team();
  const int threads = std::min(team.size(), chains_);
  const Index step = ceil_div(kStripsBetweenPolls, strips_ * ceil_div(chains_, threads));
  for (Index first = 0; first < panel_.blocks(); first += step) {
    team.run(threads, [&](int thread) {
      const ChainRange own{chains_ * thread / threads, chains_ * (thread + 1) / threads};
      if (first == 0) update(0, 0, own);
      for (Index at = first; at < std::min(first + step, panel_.blocks()); ++at) {
        const Index block = in_turn(at, panel_.blocks());
        multiply(block, 0, own);
        for (int chain = own.first; chain < own.last; ++chain) scan(block, chain);
        update(block, 0, own);
      }
    });
    team.poll();
  }
}

void Sweep::run_by_strips() {
  Team& team = executor_.team();
  const ChainRange all{0, chains_};
  const int scanners = std::min(team.size(), chains_);
  team.run(parts_, [&](int part) { update(0, part, all); });
  for (Index at = 0; at < panel_.blocks(); ++at) {
    const Index block = in_turn(at, panel_.blocks());
    team.run(parts_, [&](int part) { multiply(block, part, all); });
    team.run(scanners, [&](int part) {
      for (int chain = part; chain < chains_; chain += scanners) scan(block, chain);
    });
    team.run(parts_, [&](int part) { update(block, part, all); });
    team.poll();
  }
}

/// Applies the last scan's moves, and finds the residuals that follow.
void Sweep::update(Index moved_block, int part, ChainRange chains) {
  const Kernels& kernels = panel_.kernels();
  for (int chain = chains.first; chain < chains.last; ++chain) {
    const BlockMoves& moved = moved_[chain];
    float peak = 0;
    for (Index strip = first_strip(part), last = first_strip(part + 1); strip < last; ++strip) {
      const Index slot = strip * kStrip;
      double* value = state_.genetics.value[chain] + slot;
      if (moved.count > 0) {
        kernels.apply_moves(panel_.strip(moved_block, strip), moved.moves, moved.count, value);
      }
      peak = std::max(
          peak, kernels.weigh(state_.target[chain] + slot, state_.slot_weight[chain] + slot, value,
                              residual_[chain] + slot));
    }
    share(part, chain).peak = peak;
  }
}

/// From the largest of all the chain's residuals as they now are, so no digit can overflow.
float Sweep::scale(int chain) {
  float peak = 0;
  for (int part = 0; part < parts_; ++part) peak = std::max(peak, share(part, chain).peak);
  return scale_for(peak);
}

void Sweep::multiply(Index block, int part, ChainRange chains) {
  for (int chain = chains.first; chain < chains.last; ++chain) share(part, chain).sums = {};
  const Index last = first_strip(part + 1);
  for (Index first = first_strip(part); first < last; first += kLongestRun) {
    for (int chain = chains.first; chain < chains.last; ++chain) {
      panel_.kernels().multiply(panel_.run(block, first, last, state_.genetics.centre[chain]),
                                residual_[chain] + first * kStrip, scale(chain),
                                share(part, chain).sums);
    }
  }
}

void Sweep::scan(Index block, int chain) {
  const Index first = block * kBlock;
  const double* centre = state_.genetics.centre[chain];
  const float* gram = grams_[chain].rows + first * kBlock;
  const float* xx = grams_[chain].diagonal + first;
  const float* threshold = threshold_[chain] + first;
  float* effect = state_.genetics.effect[chain] + first;

  ProductSums sums = share(0, chain).sums;
  for (int part = 1; part < parts_; ++part) add_sums(share(part, chain).sums, sums);
  const double unit = 1 / (scale(chain) * panel_.codes_per_allele());
  float rhs[kBlock];
  for (int k = 0; k < kBlock; ++k) {
    rhs[k] = static_cast<float>(centred_sum(sums, k, centre[first + k]) * unit) + xx[k] * effect[k];
    if (effect[k] == 0 && rhs[k] * rhs[k] <= threshold[k]) continue;
    // A likely mover, whose row is far from the cache.
    for (int l = k / 16 * 16; l < kBlock; l += 16) __builtin_prefetch(&gram[k * kBlock + l]);
  }

  BlockMoves& moved = moved_[chain];
  int count = 0;
  for (int at = 0; at < kBlock; ++at) {
    const auto k = static_cast<int>(in_turn(at, kBlock));
    if (pass_ != Pass::kPlain) state_.turn[chain][first + k] = {rhs[k], xx[k]};
    const bool included = rhs[k] * rhs[k] > threshold[k];
    if (!included && effect[k] == 0) continue;
    float fresh = 0;
    if (included) {
      const LocusSampler sampler = state_.chains[chain].locus_sampler(first + k);
      fresh = rhs[k] * sampler.gain(xx[k]) + sampler.noise(xx[k]);
    }
    const float change = fresh - effect[k];
    effect[k] = fresh;
    correct(rhs, gram + Index{k} * kBlock, pass_ == Pass::kBackward ? 0 : k, change);
    moved.moves[count++] = panel_.move(first + k, change, centre);
  }
  moved.count = count;
}

}  // namespace cubreed::cpu
