#include "cpu/sweep/sweep.h"

#include <algorithm>

#include "cpu/sweep/correlated.h"

namespace cubreed::cpu {

Sweep::Sweep(Executor& executor, const Panel& panel, const SweepState& state, const SweepPlan& plan)
    : team_(executor.team()),
      directory_(panel, state.swept / kStrip, team_),
      inputs_{panel,
              directory_,
              state,
              executor.allocate<BlockRules>(state.genetics.chains, panel.blocks()),
              {},
              executor.allocate<float>(state.genetics.chains / state.columns,
                                       correlated_floats(panel.blocks(), state.columns)),
              std::vector<CorrelatedPrecisions>(
                  state.columns > 1 ? state.genetics.chains / state.columns : 0)},
      assignments_(
          assign_threads(state.swept / kStrip, inputs_.chains(), state.columns, team_.size())),
      residual_(executor.allocate<float>(inputs_.chains(), state.swept)),
      moves_(inputs_.chains(), assignments_.front().members),
      product_(
          inputs_, residual_, assignments_.front().members,
          plan.schedule.is_sparse() ? MissingSlots(panel, assignments_, team_) : MissingSlots()) {
  for (const Assignment& own : assignments_) {
    if (own.member == 0) barriers_.emplace_back(own.members);
  }
  for (int chain = 0; chain < inputs_.chains(); ++chain) {
    const int owner = plan.gram_owners[chain];
    inputs_.grams.push_back(owner == chain
                                ? compute_gram(executor, panel, directory_, state, plan, chain)
                                : inputs_.grams[owner]);
  }
}

double Sweep::bytes(const SweepSize& size) {
  const GenotypeShape& shape = size.shape;
  const Index blocks = shape.markers / kBlock;
  const Index strips = shape.individuals / kStrip;
  const Index floats = size.grams * shape.markers * (kBlock + 1) + size.chains * shape.individuals +
                       size.chains / size.columns * correlated_floats(blocks, size.columns);
  Index per_block = size.chains * Index{sizeof(BlockRules)} + strips * Index{sizeof(Strip)};
  double per_missing_call = Directory::kMostBytes;
  if (size.sparsity > 0) {
    const Index runs = std::min<Index>(strips, ceil_div(strips, kLongestRun) + 16);
    per_block += kBlock * (runs * Index{sizeof(Index)} + Index{size.grams} * kPairings +
                           kPairReach * Index{sizeof(float)});
    per_missing_call += MissingSlots::kBytesPerCall;
  }
  return static_cast<double>(floats * Index{sizeof(float)} + blocks * per_block) +
         (shape.has_dosages() ? 0 : size.missing_calls * per_missing_call);
}

void Sweep::run(Pass pass) {
  draw_all_rules(pass);
  product_.start_sweep();
  // The threads stop after every few blocks, so that the team can check for an interrupt.
  constexpr Index kStripsBetweenPolls = 2048;
  const Assignment& busiest = assignments_.back();
  const Index between_polls = ceil_div(
      kStripsBetweenPolls, busiest.strips.size() * (busiest.last_chain - busiest.first_chain));
  const Index blocks = inputs_.panel.blocks();
  const auto visit_at = [&](Index position) {
    return Visit{pass, blocks, sweeps_done_ * blocks + position};
  };
  for (Index first = 0; first < blocks; first += between_polls) {
    team_.run(static_cast<int>(assignments_.size()), [&](int thread) {
      const Assignment own = assignments_[thread];
      // Before the first block, an update with no moves finds the residuals.
      for (int chain = own.first_chain; first == 0 && chain < own.last_chain; ++chain) {
        moves_.at(chain, own.member).count = 0;
        update(own, chain, visit_at(0));
      }
      const Index last = std::min(first + between_polls, blocks);
      for (Index position = first; position < last; ++position) {
        visit_block(own, visit_at(position));
      }
    });
    team_.poll();
  }
  ++sweeps_done_;
}

void Sweep::draw_all_rules(Pass pass) {
  const Range blocks{0, inputs_.panel.blocks()};
  // A small panel is handed out a block at a time, so that the threads finish together.
  const Index at_once = std::clamp<Index>(blocks.last / 16 / team_.size(), 1, 4);
  const Index pieces = ceil_div(blocks.last, at_once);
  const int columns = inputs_.state.columns;
  for (std::size_t k = 0; k < inputs_.precisions.size(); ++k) {
    for (int row = 0; row < columns; ++row) {
      inputs_.state.correlated[k].copy_precisions(row, inputs_.precisions[k]);
    }
  }
  team_.for_each(inputs_.chains() / columns * pieces, [&](Index item) {
    const int chain = static_cast<int>(item / pieces) * columns;
    const ChainLoci own{inputs_.state.loci[chain], inputs_.grams[chain],
                        inputs_.state.genetics.centre[chain], blocks.last * kBlock};
    const Range piece = blocks.piece(item % pieces, at_once);
    for (Index block = piece.first; block < piece.last; ++block) {
      if (columns > 1) {
        draw_correlated_rules(inputs_, chain, block, pass);
      } else {
        draw_rules(own, block, pass, inputs_.rules[chain][block]);
      }
    }
  });
}

void Sweep::scan(const Assignment& own, int chain, Visit visit) {
  const int columns = inputs_.state.columns;
  alignas(64) float rhs[kMostColumns][kBlock];
  BlockMoves* moved[kMostColumns] = {};
  for (int k = 0; k < columns; ++k) {
    product_.read_rhs(chain + k, visit, rhs[k]);
    moved[k] = &moves_.at(chain + k, own.member);
  }
  if (columns > 1) {
    scan_correlated(inputs_, own, chain, visit, rhs, moved);
  } else {
    scan_block(inputs_, own, chain, visit, rhs[0], moves_.at(chain, own.member));
  }
}

void Sweep::visit_block(const Assignment& own, Visit visit) {
  Barrier& barrier = barriers_[own.group];
  product_.multiply(own, visit);
  barrier.arrive(own.member);
  for (int chain = own.first_chain; chain < own.last_chain; ++chain) {
    prefetch_scan(inputs_, chain, visit.next());
  }
  barrier.wait(own.member);
  if (!product_.check_scales(own, visit)) {
    product_.multiply(own, visit);
    barrier.arrive(own.member);
    barrier.wait(own.member);
  }
  product_.add_up(own, visit);
  for (int chain = own.first_chain; chain < own.last_chain; chain += inputs_.state.columns) {
    scan(own, chain, visit);
  }
  for (int chain = own.first_chain; chain < own.last_chain; ++chain) {
    if (moves_.at(chain, own.member).count > 0) {
      update(own, chain, visit.next());
    } else {
      product_.keep_residuals(own, chain, visit.next());
    }
  }
}

/// Applies the moves of the member's last scan, and hands the new residuals to the product.
void Sweep::update(const Assignment& own, int chain, Visit next) {
  const float peak =
      update_residuals(inputs_, own, chain, moves_.at(chain, own.member), next, residual_[chain]);
  product_.accept_residuals(own, chain, next, peak);
}

}  // namespace cubreed::cpu
