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

/// Owns an engine's memory, and runs the shared steps (core/base/steps.h) on the team.
class Executor {
 public:
  Executor(const InstructionSet& instruction_set, Team& team)
      : instruction_set_(instruction_set), team_(team) {}

  const InstructionSet& instruction_set() const { return instruction_set_; }
  Team& team() const { return team_; }

  /// Left as the system gave it, for a caller that fills it all.
  void* reserve(Index bytes) {
    std::unique_ptr<void, Release> memory(::operator new(bytes, kAlignment));
    prefer_huge_pages(memory.get(), bytes);
    return owned_.emplace_back(std::move(memory)).get();
  }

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

  void snap(const float* from, Index count) { snapshot_.assign(from, from + count); }
  const float* snapshot() const { return snapshot_.data(); }

  template <class Step>
  void each(int chains, Index count, const Step& step) {
    share_out(chains, count, 1, step);
  }

  /// A segment is added up in pieces of a fixed length, which threads share if segments are few.
  template <class Step>
  void sum(int chains, SumShape shape, const Step& step) {
    if (shape.typical_length > 2 * kPiece && chains * shape.segments < kFewEach * team_.size()) {
      sum_by_pieces(chains, step);
      return;
    }
    share_out(chains, shape.segments, shape.typical_length, [step](int chain, Index segment) {
      if (segment >= step.shape(chain).segments) return;
      const Range all{0, step.length(chain, segment)};
      double total = 0;
      for (Index k = 0; k * kPiece < all.last; ++k) {
        total += sum_terms(step, chain, segment, all.piece(k, kPiece));
      }
      step.finish(chain, segment, total);
    });
  }

  /// Nothing is ever queued, so this only checks for an interrupt.
  void wait() { team_.poll(); }

  /// Runs work that is the same at every call with its number.
  template <class Work>
  void repeat(int, const Work& work) {
    work();
  }

 private:
  static constexpr std::align_val_t kAlignment{64};
  static constexpr Index kWorthAThread = 1024;
  static constexpr Index kPiece = 1024;
  static constexpr Index kFewEach = 16;  // Segments for a thread.

  struct Release {
    void operator()(void* memory) const noexcept { ::operator delete(memory, kAlignment); }
  };

  template <class Step>
  static double sum_terms(const Step& step, int chain, Index segment, Range terms) {
    double total = 0;
    for (Index i = terms.first; i < terms.last; ++i) total += step.term(chain, segment, i);
    return total;
  }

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
    share_out(1, static_cast<Index>(pieces.size()), kPiece, [&pieces, step](int, Index k) {
      Piece& piece = pieces[k];
      piece.total = sum_terms(step, piece.chain, piece.segment, piece.terms);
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

  /// Gives each thread a stretch of the (chain, index) pairs, each of which takes `cost` steps.
  template <class Job>
  void share_out(int chains, Index count, Index cost, const Job& job) {
    const Index pairs = chains * count;
    if (pairs == 0) return;
    const auto parts = static_cast<int>(
        std::clamp<Index>(pairs * cost / kWorthAThread, 1, std::min<Index>(team_.size(), pairs)));
    team_.run(parts, [&](int part) {
      const Job own = job;  // A local copy, whose pointers the compiler can keep in registers.
      const Index first = pairs * part / parts;
      const Index last = pairs * (part + 1) / parts;
      for (Index chain = first / count; chain * count < last; ++chain) {
        const Index end = std::min(count, last - chain * count);
        for (Index i = std::max<Index>(0, first - chain * count); i < end; ++i) {
          own(static_cast<int>(chain), i);
        }
      }
    });
  }

  InstructionSet instruction_set_;
  Team& team_;
  std::vector<std::unique_ptr<void, Release>> owned_;
  std::vector<float> snapshot_;
};

}  // namespace cubreed::cpu
