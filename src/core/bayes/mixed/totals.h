#pragma once

#include <string>
#include <vector>

#include "core/bayes/mixed/random_spec.h"
#include "core/bayes/mixed/traits.h"

// What is kept of the effects of a mixed model's random terms. A *total* is the sum of one or more
// terms that have the same columns and levels, such as the sets of markers in a breeding value, and
// of any genetic covariates: known genes, groups of unknown parents and J.
namespace cubreed {

struct TotalTerm : Term {
  static constexpr const char* kKind = "total";

  /// Its effect is `at_zero`, plus the `slope` times the coefficients of a trait's fixed effects.
  struct Covariate {
    std::string fixed;
    double at_zero;
    std::vector<double> slope;
    std::vector<double> loading;  // By column.
    std::vector<double> value;    // By level.
  };

  int columns = 0;
  Index levels = 0;
  std::vector<Covariate> covariates;
  /// The levels among which the covariances of the effects are measured, if they are, and those of
  /// each column's own variance.
  std::vector<std::vector<int>> bases;
  std::vector<int> traced;  // Among the columns' levels.
  Index first_traced = 0;

  template <class Input>
  void read(const Input& from, const Model& model) {
    for (const RandomColumnsTerm* term : model.all<RandomColumnsTerm>()) {
      if (term->total != from["name"].text()) continue;
      columns = term->columns();
      levels = term->levels;
    }
    from.require(columns > 0, "is the total of no term");
    for (const Input& covariate : from["covariates"].elements()) read_covariate(covariate, model);
    for (const Input& base : from["bases"].sized_or_empty(1 + columns).elements()) {
      bases.push_back(base.filled().indices(levels));
    }
    traced = from["traced"].indices(columns * levels);
    first_traced = from["first_traced"].integer(0, model.population - from["traced"].size());
  }

 private:
  template <class Input>
  void read_covariate(const Input& from, const Model& model) {
    const std::string fixed = from["fixed"].text();
    Index coefficients = -1;
    for (const TraitEffectsTerm* trait : model.all<TraitEffectsTerm>()) {
      if (trait->name == fixed) coefficients = trait->inner().coefficients;
    }
    covariates.push_back(
        {fixed, from["at_zero"].number(), from["slope"].sized(coefficients).finite(),
         from["loading"].sized(columns).finite(), from["value"].sized(levels).finite()});
  }
};

struct Total : SampledTerm {
  using Spec = TotalTerm;

  struct Covariate {
    double at_zero;
    int coefficients;
    PerChain<double> coefficient;
    const double* slope;
    const double* loading;
    const double* value;
  };

  struct Base {
    const int* level;
    Index size;
  };

  int chain_number;
  int columns;
  Index levels;
  double* value;
  int covariate_count;
  const Covariate* covariates;
  int first_covariate;  // Among the parameters.
  int first_realised;
  Base bases[1 + kMostColumns];
  Index traced_count;
  const int* traced;
  double* traced_value;
  double* mean;
  double* products;  // By cell and level: the sums of products of deviations.

  /// The realised parameters are the mean products in the first base, and then each column's mean
  /// and mean square in its own.
  static void declare(const Spec& spec, Positions& positions) {
    const int cells = triangle_cells(spec.columns);
    positions.add_parameters(spec.name, "covariate", static_cast<Index>(spec.covariates.size()));
    positions.add_parameters(spec.name, "realised",
                             spec.bases.empty() ? 0 : cells + 2 * spec.columns);
    positions.add_to_array(spec.name, "total_mean", spec.columns * spec.levels);
    positions.add_to_array(spec.name, "total_products", cells * spec.levels);
  }

  template <class Memory>
  static auto upload(const Spec& spec, Memory& memory) {
    std::vector<Covariate> covariates;
    covariates.reserve(spec.covariates.size());
    for (const Spec::Covariate& own : spec.covariates) {
      covariates.push_back({own.at_zero, static_cast<int>(own.slope.size()),
                            memory.saved(own.fixed, "coefficient"), memory.constant(own.slope),
                            memory.constant(own.loading), memory.constant(own.value)});
    }
    Total common{};
    common.columns = spec.columns;
    common.levels = spec.levels;
    common.covariate_count = static_cast<int>(covariates.size());
    common.covariates = memory.constant(covariates);
    common.first_covariate = memory.position(spec.name, "covariate");
    common.first_realised = memory.position(spec.name, "realised");
    for (std::size_t k = 0; k < spec.bases.size(); ++k) {
      common.bases[k] = {memory.constant(spec.bases[k]), static_cast<Index>(spec.bases[k].size())};
    }
    common.traced_count = static_cast<Index>(spec.traced.size());
    common.traced = memory.constant(spec.traced);
    const auto value = memory.once(spec.name, [] { return PerChain<double>{}; });
    return [=, seen = Observations::upload(memory), first = spec.first_traced,
            mean = memory.saved(spec.name, "total_mean"),
            products = memory.saved(spec.name, "total_products")](int k) {
      Total own = common;
      own.chain_number = k;
      own.value = value[k];
      own.traced_value = seen(k).traced + first;
      own.mean = mean[k];
      own.products = products[k];
      return own;
    };
  }

  struct FindCovariateEffects {
    CUBREED_SHARED static Index count(const Chain&, const Total& t) { return t.covariate_count; }
    CUBREED_SHARED void operator()(const Chain& c, const Total& t, Index j) const {
      const Covariate& own = t.covariates[j];
      const double* coefficient = own.coefficient[t.chain_number];
      double effect = own.at_zero;
      for (int k = 0; k < own.coefficients; ++k) effect += own.slope[k] * coefficient[k];
      c.parameter[t.first_covariate + j] = effect;
    }
  };

  struct AddCovariates {
    CUBREED_SHARED static Index count(const Chain&, const Total& t) {
      return t.covariate_count > 0 ? t.levels : 0;
    }
    CUBREED_SHARED void operator()(const Chain& c, const Total& t, Index i) const {
      for (int j = 0; j < t.covariate_count; ++j) {
        const Covariate& own = t.covariates[j];
        const double added = c.parameter[t.first_covariate + j] * own.value[i];
        for (int k = 0; k < t.columns; ++k) t.value[k * t.levels + i] += own.loading[k] * added;
      }
    }
  };

  struct MeasureInBases : SumOfFunction {
    CUBREED_SHARED static SumShape shape(const Chain&, const Total& t) {
      return {t.bases[0].size > 0 ? triangle_cells(t.columns) + 2 * t.columns : 0, t.bases[0].size};
    }
    CUBREED_SHARED static Index own_column(const Total& t, Index segment) {
      const Index after = segment - triangle_cells(t.columns);
      return after < 0 ? -1 : after % t.columns;
    }
    CUBREED_SHARED static Index length(const Chain&, const Total& t, Index segment) {
      return t.bases[1 + own_column(t, segment)].size;
    }
    CUBREED_SHARED static auto addends(const Chain&, const Total& t, Index segment) {
      const Index k = own_column(t, segment);
      const bool is_mean = k >= 0 && segment < triangle_cells(t.columns) + t.columns;
      const Index cell = k < 0 ? segment : cell_of(static_cast<int>(k), static_cast<int>(k));
      return [is_mean, of = Products::of_cell(t.value, t.levels, cell),
              level = t.bases[1 + k].level](Index i) {
        return is_mean ? of.first[level[i]] : of(level[i]);
      };
    }
    CUBREED_SHARED static void finish(const Chain& c, const Total& t, Index segment, double sum) {
      c.parameter[t.first_realised + segment] = sum / static_cast<double>(length(c, t, segment));
    }
  };

  struct Trace {
    CUBREED_SHARED static Index count(const Chain&, const Total& t) { return t.traced_count; }
    CUBREED_SHARED void operator()(const Chain&, const Total& t, Index i) const {
      t.traced_value[i] = t.value[t.traced[i]];
    }
  };

  template <class Runner>
  static void prepare_to_keep(Runner& run) {
    run.each(FindCovariateEffects{});
    run.sum(MeasureInBases{});
    run.each(AddCovariates{});
    run.each(Trace{});
  }

  CUBREED_SHARED Index tally_count() const { return levels; }

  /// Welford's update. Each column's deviation from its new mean is that from its old one, times
  /// one less the reciprocal.
  CUBREED_SHARED void tally(const Chain& /*c*/, Index i, double reciprocal) const {
    const auto deviation = [&](int k) { return value[k * levels + i] - mean[k * levels + i]; };
    for (int k = 0, cell = 0; k < columns; ++k) {
      for (int l = 0; l <= k; ++l, ++cell) {
        products[cell * levels + i] += deviation(k) * deviation(l) * (1 - reciprocal);
      }
    }
    for (int k = 0; k < columns; ++k) mean[k * levels + i] += deviation(k) * reciprocal;
  }
};

}  // namespace cubreed
