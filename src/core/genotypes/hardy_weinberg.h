#pragma once

#include <initializer_list>

namespace cubreed {

/// The exact test of Wigginton, Cutler and Abecasis (2005): given the `copies` of one allele among
/// `individuals` diploids, the chance of a count of heterozygotes that is no more likely than this.
inline double hardy_weinberg_p(double individuals, double copies, double heterozygotes) {
  const double others = 2 * individuals - copies;
  // The chance of h + 2 heterozygotes over that of h.
  const auto rise = [&](double h) { return (copies - h) * (others - h) / ((h + 1) * (h + 2)); };
  // Chances are relative to the observed count's, and those that differ by rounding are tied.
  double total = 1;
  double tail = 1;
  for (const int step : {2, -2}) {
    double chance = 1;
    for (double h = heterozygotes; h + step >= 0 && chance > 1e-20; h += step) {
      chance = step > 0 ? chance * rise(h) : chance / rise(h - 2);
      if (chance > 1e300) return 0;
      total += chance;
      if (chance < 1 + 1e-9) tail += chance;
    }
  }
  return tail / total;
}

}  // namespace cubreed
