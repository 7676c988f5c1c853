#pragma once

#include <vector>

#include "core/pedigree/lanes.h"

// Metafounders stand for the populations that unknown parents came from (Legarra et al. 2015). They
// are a pedigree's first individuals, and everyone else has two parents. In A = T D T' their block
// of D is the matrix Gamma, so one counts as having an inbreeding of its own cell of Gamma, less 1.
namespace cubreed {

struct Metafounders {
  int count = 0;
  std::vector<double> gamma;

  double relationship(int one, int other) const { return gamma[Index{one} * count + other]; }

  /// Multiplies the first `count` of the `values` by Gamma.
  void relate(std::vector<Lanes>& values) const {
    const std::vector<Lanes> given(values.begin(), values.begin() + count);
    for (int one = 0; one < count; ++one) {
      values[one].setZero();
      for (int other = 0; other < count; ++other) {
        values[one] += relationship(one, other) * given[other];
      }
    }
  }
};

}  // namespace cubreed
