#pragma once

#include <vector>

#include "cpu/sweep/panel.h"

namespace cubreed::cpu {

/// Lists where the missing calls are in each strip that the sweep multiplies. The product takes a
/// missing call at its raw code, and corrects for that with a sum over these lists.
class Directory {
 public:
  /// The most memory that a missing call can take, which it does in the emptiest MissingRow.
  static constexpr double kMostBytes = 1.0 * sizeof(MissingRow) / MissingRow::kFewestCalls;

  Directory(const Panel& panel, Index strips, Team& team);
  Directory(const Directory&) = delete;
  Directory& operator=(const Directory&) = delete;

  const Strip& at(Index block, Index strip) const { return entries_[block * strips_ + strip]; }

  /// Up to kLongestRun of a thread's `own` strips of `block`, starting at `first`. `next_block` is
  /// the one that the thread will multiply next, and `centre` has every marker's mean code.
  StripRun run(Index block, Index next_block, Range own, Index first, const double* centre) const;

 private:
  struct MissingCalls {
    std::vector<MissingCall> singles;
    std::vector<MissingRow> rows;

    /// Appends those of one strip, and sets its counts. Without `with_rows`, all are single.
    void add(Strip& strip, bool with_rows);
  };

  void list_block(const Panel& panel, Index block);

  Index strips_;
  std::vector<Strip> entries_;         // By block and strip.
  std::vector<MissingCalls> missing_;  // By block.
};

}  // namespace cubreed::cpu
