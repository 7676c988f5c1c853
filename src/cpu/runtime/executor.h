#pragma once

#include <algorithm>
#include <cstring>
#include <memory>
#include <new>
#include <vector>

#include "core/base/pages.h"
#include "core/base/steps.h"
#include "core/base/team.h"
#include "cpu/runtime/kernels.h"

namespace cubreed::cpu {

/// Owns an engine's memory, and runs the steps that are written once for both back ends
/// (core/base/steps.h) on the team's threads. cuda::Executor has the same interface.
class Executor {
 public:
  Executor(const InstructionSet& instruction_set, Team& team)
      : instruction_set_(instruction_set), team_(team) {}

  const InstructionSet& instruction_set() const { return instruction_set_; }
  Team& team() const { return team_; }

  /// Allocates memory without clearing it, for a caller that will fill it all.
  void* reserve(Index bytes) {
    std::unique_ptr<void, Release> memory(::operator new(bytes, kAlignment));
    prefer_huge_pages(memory.get(), bytes);
    return owned_.emplace_back(std::move(memory)).get();
  }

  /// Allocates `count` zeros for each chain. They last as long as the executor.
  template <class T>
  PerChain<T> allocate(int chains, Index count) {
    const Index bytes = chains * count * Index{sizeof(T)};
    return {static_cast<T*>(std::memset(reserve(bytes), 0, bytes)), count};
  }

  template <class T>
  void overwrite(T* to, const std::vector<T>& values) {
    std::copy(values.begin(), values.end(), to);
  }

  template <class T>
  const T* upload(const std::vector<T>& values) {
    T* copy = allocate<T>(1, static_cast<Index>(values.size())).data;
    overwrite(copy, values);
    return copy;
  }

  template <class T>
  std::vector<T> download(const T* from, Index count) {
    return {from, from + count};
  }

  /// Takes a copy, which snapshot() returns until the next is taken.
  void snap(const float* from, Index count) { snapshot_.assign(from, from + count); }
  const float* snapshot() const { return snapshot_.data(); }

  template <class Step>
  void each(int chains, Index count, const Step& step) {
    distribute(chains, count, 1, step);
  }

  /// A segment is added up in pieces of a fixed length, so its total does not depend on the
  /// threads. Where there are few segments, the threads divide the pieces among them.
  template <class Step>
  void sum(int chains, SumShape shape, const Step& step) {
    if (shape.typical_length > 2 * kPiece && chains * shape.segments < kFewEach * team_.size()) {
      sum_by_pieces(chains, step);
      return;
    }
    distribute(chains, shape.segments, shape.typical_length, [step](int chain, Index segment) {
      if (segment >= step.shape(chain).segments) return;
      const Range all{0, step.length(chain, segment)};
      double total = 0;
      for (Index k = 0; k * kPiece < all.last; ++k) {
        total += add_up(step, chain, segment, all.piece(k, kPiece), 1);
      }
      step.finish(chain, segment, total);
    });
  }

  /// Nothing is ever queued, so this only checks for an interrupt.
  void wait() { team_.poll(); }

  /// The GPU records such work once, and replays it. The CPU just runs it.
  template <class Work>
  void repeat(int, const Work& work) {
    work();
  }

 private:
  static constexpr std::align_val_t kAlignment{64};
  static constexpr Index kWorthAThread =
      1024;                              // Terms or indices: fewer are not worth waking it for.
  static constexpr Index kPiece = 1024;  // Terms.
  // With fewer segments than this for each thread, they are few.
  static constexpr Index kFewEach = 16;

  struct Release {
    void operator()(void* memory) const noexcept { ::operator delete(memory, kAlignment); }
  };

  template <class Step>
  void sum_by_pieces(int chains, const Step& step) {
    struct Piece {
      int chain;
      Index segment;
      Range terms;
      double total;
    };
    std::vector<Piece> pieces;  // At least one for each segment.
    for (int chain = 0; chain < chains; ++chain) {
      for (Index segment = 0; segment < step.shape(chain).segments; ++segment) {
        const Range all{0, step.length(chain, segment)};
        for (Index k = 0; k == 0 || k * kPiece < all.last; ++k) {
          pieces.push_back({chain, segment, all.piece(k, kPiece), 0});
        }
      }
    }
    distribute(1, static_cast<Index>(pieces.size()), kPiece, [&pieces, step](int, Index k) {
      Piece& piece = pieces[k];
      piece.total = add_up(step, piece.chain, piece.segment, piece.terms, 1);
    });
    for (auto piece = pieces.begin(); piece != pieces.end();) {
      const Piece& first = *piece;
      double total = 0;
      do {
        total += piece->total;
      } while (++piece != pieces.end() && piece->terms.first != 0);
      step.finish(first.chain, first.segment, total);
    }
  }

  /// Calls `job(chain, index)` for every pair, and gives each thread a stretch of consecutive
  /// pairs. `cost` is the number of terms that one call handles.
  template <class Job>
  void distribute(int chains, Index count, Index cost, const Job& job) {
    const Index pairs = chains * count;
    if (pairs == 0) return;
    const auto threads = static_cast<int>(
        std::clamp<Index>(pairs * cost / kWorthAThread, 1, std::min<Index>(team_.size(), pairs)));
    team_.run(threads, [&](int thread) {
      const Job own = job;  // A local copy, whose pointers the compiler can keep in registers.
      const Index first = pairs * thread / threads;
      const Index last = pairs * (thread + 1) / threads;
      for (Index chain = first / count; chain * count < last; ++chain) {
        const Index end = std::min(count, last - chain * count);
        run_range(own, static_cast<int>(chain), {std::max<Index>(0, first - chain * count), end});
      }
    });
  }

  InstructionSet instruction_set_;
  Team& team_;
  std::vector<std::unique_ptr<void, Release>> owned_;
  std::vector<float> snapshot_;
};

}  // namespace cubreed::cpu
