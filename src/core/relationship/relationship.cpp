#include "core/relationship/relationship.h"

#include <cmath>
#include <numeric>

#include "core/genotypes/genotype_summary.h"

// Genomic relationships between individuals i and k:
//   G_ik = sum_j w_j z_ij z_kj / sum_j w_j v_j.
// Marker j has the weight w_j. Its allele count x is coded as z, whose variance in Hardy-Weinberg
// proportions is v. With allele frequency p, q = 1 - p and ploidy m, the codings are
//   VanRaden (2008), method 1:  z = x - m p                    v = m p q
//   standardised:               z = (x - m p) / sqrt(m p q)    v = 1
//   dominance, for diploids:    z = -2pp, 2pq or -2qq          v = (2 p q)^2
// The standardised coding is VanRaden's method 2, and the dominance coding is that of Vitezica,
// Varona and Legarra (2013). A missing call has z = 0.
namespace cubreed {
namespace {

struct MarkerTerm {
  MarkerCoding coding;
  double variance;  // Of the coded count, in Hardy-Weinberg proportions.
};

MarkerTerm marker_term(RelationshipMethod method, double ploidy, double p) {
  const double mean = ploidy * p;
  const double variance = mean * (1 - p);
  if (method == RelationshipMethod::kVanRaden) return {{-mean, 1, 0}, variance};
  if (method == RelationshipMethod::kStandardised) {
    // As in PLINK, a fixed marker adds nothing to the numerator, but counts in the denominator.
    const double scale = variance > 0 ? 1 / std::sqrt(variance) : 0;
    return {{-mean * scale, scale, 0}, 1};
  }
  // The dominance coding is the residual of x (1 - x) from its regression on x, at any ploidy.
  const double pairs = ploidy * (ploidy - 1);
  return {{-pairs * p * p, 1 + 2 * (ploidy - 1) * p, -1}, 2 * pairs * p * p * (1 - p) * (1 - p)};
}

double missing_rate(const GenotypeView& genotypes, Team& team) {
  std::vector<int> everyone(genotypes.individuals);
  std::iota(everyone.begin(), everyone.end(), 0);
  const std::vector<int> called = summarise_markers(genotypes, everyone, team).called;
  const auto calls = static_cast<double>(genotypes.individuals * genotypes.markers);
  return 1 - std::accumulate(called.begin(), called.end(), 0.0) / calls;
}

/// Computes VanRaden's matrix from hard calls. Let c be the markers' means, and F the calls with
/// each missing one replaced by its mean. The centred matrix Z = F - 1 c' then has
///   Z Z' = F F' - (Z c) 1' - 1 (Z c)' - c'c.
void multiply_in_integers(const FilledCalls& calls, double denominator, Multiplier& multiplier,
                          Team& team) {
  const std::vector<double>& centre = *calls.fill;
  const double half = std::inner_product(centre.begin(), centre.end(), centre.begin(), 0.0L) / 2;
  const auto offsets = [&](const GenotypeView& genotypes) {
    std::vector<double> offset = project(genotypes, centre, centre, team).value;
    for (double& value : offset) value += half;
    return offset;
  };
  const std::vector<double> by_row = offsets(calls.left);
  const std::vector<double> by_column = calls.left.is(calls.right) ? by_row : offsets(calls.right);
  multiplier.multiply(calls, [&, scale = 1 / denominator](const Block& block) {
    const Matrix sums = block.plane(0);
    const double* row_offset = &by_row[block.rows.first];
    for (Index k = 0; k < sums.columns; ++k) {
      const double column_offset = by_column[block.columns.first + k];
      for (Index i = 0; i < sums.rows; ++i)
        sums(i, k) = (sums(i, k) - (row_offset[i] + column_offset)) * scale;
    }
  });
}

/// Divides each pair's sum by the denominator of the markers at which both are called. Those
/// denominators are a second product, in which every call is coded as sqrt(w_j v_j).
void multiply_pairwise(const GenotypeView& rows, const GenotypeView& columns,
                       const RelationshipRule& rule, Multiplier& multiplier) {
  std::vector<MarkerCoding> called;
  called.reserve(rule.denominator_term.size());
  for (const double denominator_term : rule.denominator_term)
    called.push_back({std::sqrt(denominator_term), 0, 0});
  const auto plane = [&](const std::vector<MarkerCoding>& coding) {
    return std::pair{CodedGenotypes{rows, &coding}, CodedGenotypes{columns, &coding}};
  };
  multiplier.multiply({plane(rule.coding), plane(called)}, [](const Block& block) {
    const Matrix sums = block.plane(0);
    const Matrix denominators = block.plane(1);
    for (Index k = 0; k < sums.columns; ++k) {
      for (Index i = 0; i < sums.rows; ++i) {
        // In a block on the diagonal, only the first plane has both triangles.
        const double own = block.is_diagonal() && i > k ? denominators(k, i) : denominators(i, k);
        sums(i, k) = own > 0 ? sums(i, k) / own : std::nan("");
      }
    }
  });
}

}  // namespace

RelationshipRule relationship_rule(RelationshipMethod method, int ploidy,
                                   const std::vector<double>& frequency,
                                   const std::vector<double>& weight) {
  RelationshipRule rule{
      std::vector<MarkerCoding>(frequency.size()), 0, {}, std::vector<double>(frequency.size())};
  const bool is_plain = method == RelationshipMethod::kVanRaden && weight.empty();
  if (is_plain) rule.centre.resize(frequency.size());
  for (std::size_t j = 0; j < frequency.size(); ++j) {
    if (std::isnan(frequency[j])) continue;
    const auto [coding, variance] = marker_term(method, ploidy, frequency[j]);
    const double marker_weight = weight.empty() ? 1 : weight[j];
    const double root = std::sqrt(marker_weight);
    rule.coding[j] = {coding.constant * root, coding.linear * root, coding.quadratic * root};
    rule.denominator_term[j] = marker_weight * variance;
    rule.denominator += rule.denominator_term[j];
    if (is_plain) rule.centre[j] = -coding.constant;
  }
  return rule;
}

void compute_relationships(const GenotypeView& rows, const GenotypeView& columns,
                           const RelationshipRule& rule, Multiplier& multiplier, Team& team) {
  if (rule.is_pairwise &&
      missing_rate(rows, team) + (rows.is(columns) ? 0 : missing_rate(columns, team)) > 0) {
    multiply_pairwise(rows, columns, rule, multiplier);
    return;
  }
  constexpr Index kMostMarkers = 500'000'000;  // A sum of products still fits in 32 bits.
  if (!rule.centre.empty() && !rows.has_dosages() && !columns.has_dosages() &&
      rows.markers <= kMostMarkers) {
    const double missing =
        std::max(missing_rate(rows, team), rows.is(columns) ? 0 : missing_rate(columns, team));
    if (missing <= multiplier.engine().most_missing()) {
      multiply_in_integers({rows, columns, &rule.centre, missing > 0}, rule.denominator, multiplier,
                           team);
      return;
    }
  }
  multiplier.multiply(CodedGenotypes{rows, &rule.coding}, {columns, &rule.coding},
                      [scale = 1 / rule.denominator](const Block& block) {
                        const Matrix sums = block.plane(0);
                        for (Index k = 0; k < sums.columns; ++k) {
                          for (Index i = 0; i < sums.rows; ++i) sums(i, k) *= scale;
                        }
                      });
}

std::vector<double> marker_coverage(const GenotypeView& genotypes, const RelationshipRule& rule,
                                    Team& team) {
  std::vector<double> coverage = sum_over_missing_calls(genotypes, rule.denominator_term, team);
  for (double& value : coverage) value = 1 - value / rule.denominator;
  return coverage;
}

void compute_weighted_products(const GenotypeView& rows, const GenotypeView& columns,
                               const std::vector<double>& mean, const std::vector<double>& weight,
                               Multiplier& multiplier) {
  std::vector<MarkerCoding> plain;
  std::vector<MarkerCoding> weighted;
  for (Index j = 0; j < rows.markers; ++j) {
    plain.push_back({-mean[j], 1, 0});
    weighted.push_back({-mean[j] * weight[j], weight[j], 0});
  }
  multiplier.multiply(CodedGenotypes{rows, &weighted}, {columns, &plain}, [](const Block&) {});
}

}  // namespace cubreed
