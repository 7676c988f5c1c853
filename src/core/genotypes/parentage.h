#pragma once

#include <cstdint>
#include <vector>

#include "core/base/team.h"
#include "core/genotypes/genotype_view.h"

// Counts the calls that break Mendel's laws. A parent and its offspring cannot be opposing
// homozygotes, and parents that are the same homozygote can have no other offspring.
namespace cubreed {

/// One individual's hard calls at 64 markers: the low and the high bit of each code.
struct CallWord {
  std::uint64_t low;
  std::uint64_t high;
};

/// A view of diploids' hard calls, with a row for each individual. Rows are padded with missing
/// calls to a whole number of runs.
struct CallRows {
  static constexpr Index kRunWords = 4;

  const CallWord* data;
  Index individuals;
  Index words;  // In a row.

  static Index words_for(Index markers) { return round_up(ceil_div(markers, 64), kRunWords); }
  const CallWord* row(Index individual) const { return data + individual * words; }
};

/// Writes the rows of all the individuals at these `markers`, in that order.
void make_call_rows(const GenotypeView& calls, const std::vector<int>& markers, Team& team,
                    CallWord* rows);

struct Conflicts {
  int markers = 0;  // At which all are called.
  int count = 0;
};

Conflicts count_opposing(const CallRows& calls, Index one, Index other);

/// Counts the markers at which the parents are the same homozygote, and the offspring is not.
Conflicts count_unexplained(const CallRows& calls, Index offspring, Index sire, Index dam);

struct ParentSearch {
  std::vector<int> offspring;
  double rate;  // The most conflicts for each marker that a true parent can be expected to have.
  int least_markers;  // A pair with fewer in common cannot be judged.
};

struct PossibleParent {
  int offspring;
  int parent;
  Conflicts conflicts;
};

/// Returns the pairs whose conflicts are not far beyond the rate. Most pairs are given up within a
/// few hundred markers, so the first markers of a row must be a fair sample of them all.
std::vector<PossibleParent> search_parents(const CallRows& calls, const ParentSearch& search,
                                           Team& team);

}  // namespace cubreed
