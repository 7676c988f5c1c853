#pragma once

#include <initializer_list>

namespace cubreed {

/// Returns the p-value of the exact test of Hardy-Weinberg proportions (Wigginton, Cutler and
/// Abecasis 2005). Given a = `copies` of one allele and b of the other in the diploid
/// `individuals`, the probabilities of h and h + 2 heterozygotes are related by
///   P(h + 2) / P(h) = (a - h) (b - h) / ((h + 1) (h + 2)).
/// The p-value is the sum of P(h) over every h that is no more likely than the observed count.
inline double hardy_weinberg_p(double individuals, double copies, double heterozygotes) {
  const double others = 2 * individuals - copies;
  const auto ratio = [&](double h) { return (copies - h) * (others - h) / ((h + 1) * (h + 2)); };
  // Probabilities are relative to the observed count's. Two that differ only by rounding are tied.
  double total = 1;
  double tail = 1;
  for (const int increment : {2, -2}) {
    double probability = 1;
    for (double h = heterozygotes; h + increment >= 0 && probability > 1e-20; h += increment) {
      probability = increment > 0 ? probability * ratio(h) : probability / ratio(h - 2);
      if (probability > 1e300) return 0;
      total += probability;
      if (probability < 1 + 1e-9) tail += probability;
    }
  }
  return tail / total;
}

}  // namespace cubreed
