#pragma once

#include <cstdint>
#include <vector>

#include "core/bayes/mixed/coupling.h"
#include "core/genotypes/panel.h"
#include "cpu/runtime/executor.h"
#include "cpu/runtime/kernels.h"

namespace cubreed::cpu {

/// Owns a copy of the genotypes in the order that the sweep reads them, by block and then by strip
/// (cpu/runtime/kernels.h), and applies marker effects to it.
class Panel {
 public:
  Panel(Executor& executor, const PanelSource& source, int chains);

  Index blocks() const { return blocks_; }
  const Kernels& kernels() const { return kernels_; }
  double codes_per_allele() const { return codes_per_allele_; }
  bool has_dosages() const { return codes_per_allele_ != 1; }
  double highest_code() const { return (has_dosages() ? Dosages::kMissing : Calls::kMissing) - 1; }

  const std::uint8_t* strip(Index block, Index strip) const {
    return codes_ + (block * strips_ + strip) * kBlock * column_bytes_;
  }

  /// The move that changes an effect by `change`. Its marker counts from the block's first.
  Move move(Index marker, float change, double centre) const {
    return {static_cast<int>(marker % kBlock), change / static_cast<float>(codes_per_allele_),
            static_cast<float>(centre)};
  }

  /// Sets the genetic values of `slots` to X a, where a holds the effects.
  void score(const Effects& effects, Range slots);

  /// Q X for all the slots, with the counts centred on `centre`. The executor owns the memory.
  DenseCounts coupled_counts(const Coupling& coupling, const double* centre);

  /// For each list of moves, sums the squares of the values that it gives to the first `slots`.
  std::vector<double> sums_of_squares(const MoveGroups& groups, Index slots);

 private:
  void pack_block(const GenotypeView& genotypes, const std::vector<int>& rows, Index block);
  void unpack(Index marker, double centre, float* to) const;

  Executor& executor_;
  Team& team_;
  Kernels kernels_;
  double codes_per_allele_;
  Index blocks_;
  Index strips_;
  Index column_bytes_;  // Of one marker in one strip.
  std::uint8_t* codes_;
};

}  // namespace cubreed::cpu
