#pragma once

#include <vector>

#include "core/base/portable.h"

namespace cubreed {

constexpr int kUnknownParent = -1;

/// The numbers of an individual's parents, either of which may be `kUnknownParent`.
struct Parents {
  int sire = kUnknownParent;
  int dam = kUnknownParent;

  /// Calls `visit(parent)` for each known parent, and so twice for one that was selfed.
  template <class Visit>
  void for_each(const Visit& visit) const {
    if (sire != kUnknownParent) visit(sire);
    if (dam != kUnknownParent) visit(dam);
  }
};

/// Individuals in the order of their generations, so that parents come before their offspring. A
/// founder's generation is 0, and anyone else's is one more than its later parent's.
struct Pedigree {
  /// Takes `wanted` and their ancestors from `rows`, which may be in any order. Throws DamagedError
  /// if `rows` has a loop.
  Pedigree(const std::vector<Parents>& rows, const std::vector<int>& wanted);
  /// Takes every row.
  explicit Pedigree(const std::vector<Parents>& rows);

  int size() const { return static_cast<int>(parents.size()); }
  int generations() const { return generation.empty() ? 0 : generation.back() + 1; }
  std::vector<int> individuals_of(const std::vector<int>& rows) const;

  std::vector<Parents> parents;
  std::vector<int> generation;
  /// Each individual's row.
  std::vector<int> row;
  /// Each row's individual, or -1 if it was not taken.
  std::vector<int> individual;
};

/// Adds half of each known parent's value to its offspring's, from the founders down. This
/// multiplies `values`, which has a cell for each individual, by T = inverse(I - P), where P has a
/// half for each parent.
void pass_down(const Pedigree& pedigree, double* values);

}  // namespace cubreed
