#include "core/reml/gblup.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/base/errors.h"
#include "core/genotypes/genotype_summary.h"
#include "core/genotypes/packing.h"
#include "core/linalg/tables.h"

namespace cubreed {
namespace {

class Predictor {
 public:
  /// `advance` gets each number of effects that has been predicted.
  Predictor(MixedSolver& solver, const GblupRequest& request, std::function<void(Index)> advance)
      : solver_(solver), model_(solver.model()), request_(request), advance_(std::move(advance)) {}

  void add_individuals(Matrix relationships, const std::vector<double>& own, Predictions& to) {
    const auto by_record = [&](Index column, Range rows, double* out) {
      for (Index i = rows.first; i < rows.last; ++i)
        *out++ = relationships(model_.individual[i], column);
    };
    add(by_record, own, request_.variances[CovarianceTerms::kGenetic], to);
  }

  void add_levels(int term, Predictions& to) {
    const Factor& factor = model_.random[term]->factor;
    const auto indicators = [&](Index level, Range rows, double* out) {
      for (Index i = rows.first; i < rows.last; ++i) *out++ = factor.level[i] == level ? 1 : 0;
    };
    add(indicators, std::vector<double>(factor.levels, 1),
        request_.variances[CovarianceTerms::kFirstFactor + term], to);
  }

  void add_markers(Predictions& to) {
    const GenotypeView& genotypes = request_.genotypes;
    const Table counts = genotype_table(genotypes, {genotypes.individuals, model_.individual});
    const auto centred = [&](Index marker, Range rows, double* out) {
      counts.read(marker, rows, out);
      const MarkerCoding coding = request_.rule.coding[marker];
      for (Index i = 0; i < rows.size(); ++i) out[i] = std::isnan(out[i]) ? 0 : coding.of(out[i]);
    };
    add(centred, std::vector<double>(genotypes.markers, 1),
        request_.variances[CovarianceTerms::kGenetic] / request_.rule.denominator, to);
  }

 private:
  /// For effects whose covariances with the records are `variance` times the columns, and whose own
  /// variances are `variance` times `own`.
  void add(const ColumnReader& columns, const std::vector<double>& own, double variance,
           Predictions& to) {
    const Table vectors{static_cast<Index>(model_.individual.size()),
                        static_cast<Index>(own.size()), columns};
    const Projections projections = solver_.project(vectors, advance_);
    for (std::size_t k = 0; k < own.size(); ++k) {
      to.estimate.push_back(variance * projections.with_records[k]);
      to.error_variance.push_back(
          std::max(0.0, variance * (own[k] - variance * projections.with_itself[k])));
    }
  }

  MixedSolver& solver_;
  const MixedModel& model_;
  const GblupRequest& request_;
  std::function<void(Index)> advance_;
};

/// The relationships of some of the other individuals with the model's, and with themselves.
struct OtherRelationships {
  std::vector<double> cells;
  Matrix with_model;
  std::vector<double> own;

  OtherRelationships(const GblupRequest& request, Range range, const Backend& backend, Team& team)
      : cells(request.genotypes.individuals * range.size()),
        with_model{cells.data(), request.genotypes.individuals, range.size(),
                   request.genotypes.individuals} {
    const Index markers = request.others.markers;
    Selection selection{std::vector<int>(range.size()), std::vector<int>(markers),
                        std::vector<int>(markers)};
    std::iota(selection.individuals.begin(), selection.individuals.end(), range.first);
    std::iota(selection.markers.begin(), selection.markers.end(), 0);
    GenotypeView batch{{range.size(), markers, request.others.codes_per_allele}};
    std::vector<std::uint8_t> packed(batch.column_bytes() * markers);
    batch.data = packed.data();
    subset_genotypes(request.others, selection, team, packed.data());

    MatrixSink sink(with_model, team);
    const auto engine = backend.product_engine(request.tile, team);
    Multiplier multiplier(*engine, sink, [](double) {});
    compute_relationships(request.genotypes, batch, request.rule, multiplier, team);
    std::vector<double> centre = request.rule.centre;
    for (Index j = 0; j < markers; ++j) {
      if (request.rule.coding[j].linear == 0) centre[j] = std::nan("");
    }
    own = project(batch, centre, std::vector<double>(markers), team).sum_of_squares;
    for (double& cell : own) cell /= request.rule.denominator;
  }
};

Index count_effects(const MixedModel& model, const GblupRequest& request) {
  Index fitted = model.relationship.rows + request.genotypes.markers;
  for (const RandomTerm* term : model.random) fitted += term->factor.levels;
  return request.others.individuals + (request.fitted ? fitted : 0);
}

}  // namespace

GblupResult predict_effects(const MixedModel& model, const GblupRequest& request,
                            const Backend& backend, Team& team,
                            const std::function<void(double)>& progress) {
  constexpr Index kOthersAtOnce = 4096;
  const auto algebra = backend.algebra(team);
  MixedSolver solver(model, *algebra, team);
  if (!solver.evaluate(request.variances))
    throw NumericalError("The covariance matrix of the records is singular.");
  const auto total = static_cast<double>(count_effects(model, request));
  Index done = 0;
  Predictor predictor(solver, request,
                      [&](Index count) { progress(static_cast<double>(done += count) / total); });
  GblupResult result;
  for (Index batch = 0; batch < ceil_div(request.others.individuals, kOthersAtOnce); ++batch) {
    const OtherRelationships others(
        request, Range{0, request.others.individuals}.piece(batch, kOthersAtOnce), backend, team);
    predictor.add_individuals(others.with_model, others.own, result.others);
  }
  if (!request.fitted) return result;
  std::vector<double> own(model.relationship.rows);
  for (Index i = 0; i < model.relationship.rows; ++i) own[i] = model.relationship(i, i);
  predictor.add_individuals(model.relationship, own, result.individuals);
  for (int term = 0; term < static_cast<int>(model.random.size()); ++term)
    predictor.add_levels(term, result.levels);
  if (request.genotypes.markers > 0) predictor.add_markers(result.markers);
  result.fixed = solver.fixed_estimates();
  return result;
}

}  // namespace cubreed
