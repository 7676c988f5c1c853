#pragma once

#include <vector>

#include "core/base/truncated_normal.h"
#include "core/bayes/planted_faults.h"
#include "core/bayes/terms/term.h"
#include "core/model/model.h"

// The threshold model (Albert and Chib 1993). A record is in category k when
//   cut[k] < offset + response < cut[k + 1],
// and the response is drawn within those limits, with a residual variance of one. Cut 0 is minus
// infinity, cut 1 is zero, the last is infinity, and those between are drawn under a flat prior.
namespace cubreed {

struct ThresholdTerm : Term {
  static constexpr const char* kKind = "thresholds";

  // By record.
  std::vector<int> category;  // From zero.
  std::vector<double> offset;
  // By cut that is drawn.
  std::vector<double> start;
  std::vector<double> proposal_sd;

  template <class Input>
  void read(const Input& from, const Model& model) {
    const Index drawn = from["start"].size();
    category = from["category"].sized(model.records()).indices(drawn + 2);
    offset = from["offset"].sized(model.records()).finite();
    start = from["start"].finite();
    proposal_sd = from["proposal_sd"].sized(drawn).finite();
  }
};

struct Thresholds : SampledTerm {
  using Spec = ThresholdTerm;
  static constexpr int kFirstDrawn = 2;  // The number of the first cut that is drawn.

  int drawn;
  int first_parameter;
  const int* category;
  RecordGroups by_category;
  const double* offset;
  const double* start_at;
  const double* proposal_sd;
  double* proposal;

  static void declare(const Spec& spec, Positions& positions) {
    positions.add_parameters(spec.name, "threshold", static_cast<Index>(spec.start.size()));
  }

  template <class Memory>
  static auto upload(const Spec& spec, Memory& memory) {
    const auto drawn = static_cast<int>(spec.start.size());
    const Thresholds common{{},
                            drawn,
                            memory.position(spec.name, "threshold"),
                            memory.constant(spec.category),
                            memory.group_records(spec.category, drawn + 2),
                            memory.constant(spec.offset),
                            memory.constant(spec.start),
                            memory.constant(spec.proposal_sd),
                            nullptr};
    const auto proposal = memory.scratch(drawn);
    memory.give_each_chain_a_response();
    return [=](int k) {
      Thresholds own = common;
      own.proposal = proposal[k];
      return own;
    };
  }

  CUBREED_SHARED double cut_at(const Chain& c, int cut) const {
    if (cut < kFirstDrawn) return cut == 0 ? -HUGE_VAL : 0;
    const int k = cut - kFirstDrawn;
    return k == drawn ? HUGE_VAL : c.parameter[first_parameter + k];
  }

  /// The standardised residuals that put a record's liability between two values.
  CUBREED_SHARED TruncatedNormal residuals_between(const Chain& c, Index record, double low,
                                                   double high) const {
    const double mean = offset[record] + c.fit_of(record);
    const double root = sqrt(c.weight[record]);
    return {(low - mean) * root, (high - mean) * root};
  }

  struct ProposeCuts {
    CUBREED_SHARED static Index count(const Chain&, const Thresholds& t) { return t.drawn; }
    CUBREED_SHARED void operator()(const Chain& c, const Thresholds& t, Index k) const {
      const double z = c.stream(Purpose::kProposal, k).normal();
      t.proposal[k] = c.parameter[t.first_parameter + k] + z * t.proposal_sd[k];
    }
  };

  /// A Metropolis update of every other cut, with the liabilities integrated out (Cowles 1996):
  /// given them, a cut could hardly move. No record depends on two of these cuts.
  struct AcceptCuts {
    int parity;

    CUBREED_SHARED int cut_of(Index segment) const {
      return kFirstDrawn + parity + 2 * static_cast<int>(segment);
    }

    CUBREED_SHARED static bool is_in_order(const Chain& c, const Thresholds& t, int cut) {
      const double proposed = t.proposal[cut - kFirstDrawn];
      return t.cut_at(c, cut - 1) < proposed && proposed < t.cut_at(c, cut + 1);
    }

    CUBREED_SHARED SumShape shape(const Chain& c, const Thresholds& t) const {
      return {(t.drawn + 1 - parity) / 2, 2 * c.records / (t.drawn + 2)};
    }

    CUBREED_SHARED Index length(const Chain& c, const Thresholds& t, Index segment) const {
      const int cut = cut_of(segment);
      return is_in_order(c, t, cut) ? t.by_category.size(cut - 1) + t.by_category.size(cut) : 0;
    }

    /// The log likelihood ratio of one record in the two categories that the cut divides.
    CUBREED_SHARED double addend(const Chain& c, const Thresholds& t, Index segment,
                                 Index i) const {
      const int cut = cut_of(segment);
      const int record = t.by_category.record[t.by_category.start[cut - 1] + i];
      const auto mass = [&](double at) {
        return t.category[record] < cut
                   ? t.residuals_between(c, record, t.cut_at(c, cut - 1), at).mass()
                   : t.residuals_between(c, record, at, t.cut_at(c, cut + 1)).mass();
      };
      return log(mass(t.proposal[cut - kFirstDrawn]) / mass(t.cut_at(c, cut)));
    }

    CUBREED_SHARED void finish(const Chain& c, const Thresholds& t, Index segment,
                               double log_ratio) const {
      const int k = cut_of(segment) - kFirstDrawn;
      const double u = c.stream(Purpose::kAcceptance, k).uniform();
      if (is_in_order(c, t, cut_of(segment)) && log(u) < log_ratio) {
        c.parameter[t.first_parameter + k] = t.proposal[k];
      }
    }
  };

  struct DrawLiabilities {
    CUBREED_SHARED static Index count(const Chain& c, const Thresholds&) { return c.records; }
    CUBREED_SHARED void operator()(const Chain& c, const Thresholds& t, Index record) const {
      const int cut = t.category[record];
      const double z = t.residuals_between(c, record, t.cut_at(c, cut), t.cut_at(c, cut + 1))
                           .quantile(c.stream(Purpose::kLiability, record).uniform());
      const double weight = is_planted(Fault::kLiabilityWeights) ? 1 : c.weight[record];
      c.response[record] = c.fit_of(record) + z / sqrt(weight);
    }
  };

  template <class Runner>
  static void draw_effects(Runner& run) {
    run.each(ProposeCuts{});
    run.sum(AcceptCuts{0});
    run.sum(AcceptCuts{1});
    run.each(DrawLiabilities{});
  }

  CUBREED_SHARED void start(const Chain& c) const {
    for (int k = 0; k < drawn; ++k) c.parameter[first_parameter + k] = start_at[k];
  }
};

}  // namespace cubreed
