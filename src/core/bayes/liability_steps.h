#pragma once

#include "core/base/steps.h"
#include "core/base/truncated_normal.h"
#include "core/bayes/bayes_chain.h"

// The threshold model's steps, in the form of core/bayes/bayes_steps.h. Its residual variance is
// one. Category k lies between cuts k and k + 1; cut 1 is zero, and those above it are drawn.
namespace cubreed {

CUBREED_SHARED inline int cut_parameter(const Chain& c, int cut) {
  return c.first_threshold + cut - 2;
}

CUBREED_SHARED inline double cut_at(const Chain& c, int cut) {
  if (cut <= 1) return cut == 0 ? -HUGE_VAL : 0;
  return cut == c.categories ? HUGE_VAL : c.parameter[cut_parameter(c, cut)];
}

/// The standardised residuals that put a record's liability between two values.
CUBREED_SHARED inline TruncatedNormal residuals_between(const Chain& c, Index record, double low,
                                                        double high) {
  const double mean = c.offset[record] + c.fit_of(record);
  const double root = sqrt(c.weight[record]);
  return {(low - mean) * root, (high - mean) * root};
}

struct ProposeThresholds {
  CUBREED_SHARED static Index count(const Chain& c) { return c.parameters - c.first_threshold; }

  CUBREED_SHARED void operator()(const Chain& c, Index k) const {
    const double z = c.stream(Purpose::kProposal, k).normal();
    c.total[c.first_threshold + k] = c.parameter[c.first_threshold + k] + z * c.threshold_step[k];
  }
};

/// A Metropolis step for every other threshold, with the liabilities integrated out (Cowles 1996):
/// given them, a threshold could hardly move. No record depends on two of these thresholds.
struct AcceptThresholds {
  int parity;

  CUBREED_SHARED int cut_of(Index segment) const {
    return 2 + parity + 2 * static_cast<int>(segment);
  }

  CUBREED_SHARED SumShape shape(const Chain& c) const {
    if (c.categories == 0) return {0, 0};
    return {(c.categories - 1 - parity) / 2, 2 * c.records / c.categories};
  }

  CUBREED_SHARED static bool is_in_order(const Chain& c, int cut) {
    const double proposal = c.total[cut_parameter(c, cut)];
    return cut_at(c, cut - 1) < proposal && proposal < cut_at(c, cut + 1);
  }

  CUBREED_SHARED Index length(const Chain& c, Index segment) const {
    const int cut = cut_of(segment);
    return is_in_order(c, cut) ? c.by_category.size(cut - 1) + c.by_category.size(cut) : 0;
  }

  CUBREED_SHARED double term(const Chain& c, Index segment, Index i) const {
    const int cut = cut_of(segment);
    const int record = c.by_category.record[c.by_category.start[cut - 1] + i];
    const auto mass = [&](double at) {
      return c.category[record] < cut ? residuals_between(c, record, cut_at(c, cut - 1), at).mass()
                                      : residuals_between(c, record, at, cut_at(c, cut + 1)).mass();
    };
    return log(mass(c.total[cut_parameter(c, cut)]) / mass(cut_at(c, cut)));
  }

  CUBREED_SHARED void finish(const Chain& c, Index segment, double log_ratio) const {
    const int cut = cut_of(segment);
    const double u = c.stream(Purpose::kAcceptance, cut - 2).uniform();
    if (is_in_order(c, cut) && log(u) < log_ratio) {
      c.parameter[cut_parameter(c, cut)] = c.total[cut_parameter(c, cut)];
    }
  }
};

struct DrawLiabilities {
  CUBREED_SHARED static Index count(const Chain& c) { return c.categories > 0 ? c.records : 0; }

  CUBREED_SHARED void operator()(const Chain& c, Index record) const {
    const int category = c.category[record];
    const double z = residuals_between(c, record, cut_at(c, category), cut_at(c, category + 1))
                         .quantile(c.stream(Purpose::kLiability, record).uniform());
    c.response[record] = c.fit_of(record) + z / sqrt(c.weight[record]);
  }
};

}  // namespace cubreed
