#include "core/relationship/relationship.h"

#include <cmath>
#include <numeric>

#include "core/genotypes/genotype_summary.h"

namespace cubreed {
namespace {

struct MarkerTerm {
  MarkerCoding coding;
  double
      variance;  // Of the coded count in Hardy-Weinberg proportions: its part of the denominator.
};

MarkerTerm marker_term(RelationshipMethod method, double ploidy, double p) {
  const double mean = ploidy * p;
  const double variance = mean * (1 - p);
  if (method == RelationshipMethod::kVanRaden) return {{-mean, 1, 0}, variance};
  if (method == RelationshipMethod::kStandardised) {
    // As in PLINK, a marker that is fixed adds nothing, and still counts.
    const double scale = variance > 0 ? 1 / std::sqrt(variance) : 0;
    return {{-mean * scale, scale, 0}, 1};
  }
  // The part of x (1 - x) that x does not explain. For diploids it is -2pp, 2pq or -2qq.
  const double pairs = ploidy * (ploidy - 1);
  return {{-pairs * p * p, 1 + 2 * (ploidy - 1) * p, -1}, 2 * pairs * p * p * (1 - p) * (1 - p)};
}

double missing_share(const GenotypeView& genotypes, Team& team) {
  std::vector<int> everyone(genotypes.individuals);
  std::iota(everyone.begin(), everyone.end(), 0);
  const std::vector<int> called = summarise_markers(genotypes, everyone, team).called;
  const auto calls = static_cast<double>(genotypes.individuals * genotypes.markers);
  return 1 - std::accumulate(called.begin(), called.end(), 0.0) / calls;
}

/// With c the centres and F the calls filled with them, the centred Z = F - 1 c' has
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

/// A second product, of the root of each marker's part wherever it is called, gives each pair's
/// denominator.
void multiply_pairwise(const GenotypeView& rows, const GenotypeView& columns,
                       const RelationshipRule& rule, Multiplier& multiplier) {
  std::vector<MarkerCoding> called;
  called.reserve(rule.part.size());
  for (const double part : rule.part) called.push_back({std::sqrt(part), 0, 0});
  const auto plane = [&](const std::vector<MarkerCoding>& coding) {
    return std::pair{CodedGenotypes{rows, &coding}, CodedGenotypes{columns, &coding}};
  };
  multiplier.multiply({plane(rule.coding), plane(called)}, [](const Block& block) {
    const Matrix sums = block.plane(0);
    const Matrix denominators = block.plane(1);
    for (Index k = 0; k < sums.columns; ++k) {
      for (Index i = 0; i < sums.rows; ++i) {
        // Of a block on the diagonal, only the first plane has both triangles.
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
    const double share = weight.empty() ? 1 : weight[j];
    const double root = std::sqrt(share);
    rule.coding[j] = {coding.constant * root, coding.linear * root, coding.quadratic * root};
    rule.part[j] = share * variance;
    rule.denominator += rule.part[j];
    if (is_plain) rule.centre[j] = -coding.constant;
  }
  return rule;
}

void compute_relationships(const GenotypeView& rows, const GenotypeView& columns,
                           const RelationshipRule& rule, Multiplier& multiplier, Team& team) {
  if (rule.is_pairwise &&
      missing_share(rows, team) + (rows.is(columns) ? 0 : missing_share(columns, team)) > 0) {
    multiply_pairwise(rows, columns, rule, multiplier);
    return;
  }
  // Past this share of missing calls, correcting for them costs more than floating point does.
  constexpr double kMostMissing = 0.08;
  constexpr Index kMostMarkers = 500'000'000;  // Their products fit 32 bits.
  if (!rule.centre.empty() && !rows.has_dosages() && !columns.has_dosages() &&
      rows.markers <= kMostMarkers) {
    const double missing =
        std::max(missing_share(rows, team), rows.is(columns) ? 0 : missing_share(columns, team));
    if (missing <= kMostMissing) {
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
  std::vector<double> coverage = sum_over_missing_calls(genotypes, rule.part, team);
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
