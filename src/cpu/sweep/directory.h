#pragma once

#include <vector>

#include "cpu/sweep/panel.h"

namespace cubreed::cpu {

/// A panel's first strips as its products take them: each with the places of its missing calls.
class Directory {
 public:
  /// The most that a missing call takes, in the emptiest row.
  static constexpr double kMostBytes = 1.0 * sizeof(MissingRow) / MissingRow::kFewestCalls;

  Directory(const Panel& panel, Index strips, Team& team);
  Directory(const Directory&) = delete;
  Directory& operator=(const Directory&) = delete;

  const Strip& at(Index block, Index strip) const { return entries_[block * strips_ + strip]; }

  /// As many of the `own` strips as a run holds, from `first`. `centre` is by marker.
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
