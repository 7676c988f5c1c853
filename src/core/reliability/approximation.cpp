#include "core/reliability/approximation.h"

#include <algorithm>
#include <cmath>

#include "core/linalg/eigen_values.h"
#include "core/reliability/dense_relation.h"
#include "core/reliability/genotyped_levels.h"

namespace cubreed::reliability {
namespace {

/// What a graph says at one stage, of the v of the main stack and of each other term.
struct Errors {
  Squares main;
  std::vector<Squares> terms;
  VectorXd fixed;
};

Errors read_errors(const Problem& problem, const ModelGraph& layout, ClusterGraph& graph) {
  Errors errors{layout.main_covariances(graph), {}, VectorXd::Zero(problem.model.fixed.levels)};
  for (int number = 0; number < problem.model.residual(); ++number) {
    errors.terms.push_back(layout.is_main(number) ? Squares(0, 0)
                                                  : layout.term_covariances(graph, number));
  }
  for (Index effect = 0; effect < errors.fixed.size(); ++effect) {
    if (problem.is_known[effect] == 0) errors.fixed[effect] = 1 / graph.precision(effect)(0, 0);
  }
  return errors;
}

/// Clusters cannot tell which combinations of the fixed effects are known, so each effect's error
/// variance loses the share of them that is.
void allow_for_known_combinations(const Problem& problem, ClusterGraph& graph) {
  const double multiple = 1 / problem.unknown_share();
  if (multiple < 1.005) return;
  for (Index effect = 0; effect < problem.model.fixed.levels; ++effect)
    graph.precision(effect) *= multiple;
  graph.propagate();
}

/// The diagonal of a term's relation, which with markers is `genomic`, less what any metafounders
/// add. The records tell those so well that relationship through them leaves no error.
VectorXd within_bases(const Problem& problem, int term, const VectorXd& genomic) {
  const auto view = [](const std::vector<double>& cells) {
    return VectorXd::Map(cells.data(), static_cast<Index>(cells.size()));
  };
  VectorXd diagonal = problem.model.markers ? genomic : VectorXd(view(problem.diagonals[term]));
  const auto added = view(problem.from_metafounders[term]);
  if (added.size() == 0) return diagonal;
  return diagonal.tail(added.size()) - added;
}

/// Adds Pedigree::inbreeding_errors() in each of the combinations in which the mean error is
/// diagonal.
void add_inbreeding(const Pedigree& pedigree, const VectorXd& diagonal,
                    const std::vector<int>& genotyped, Squares& errors, Team& team) {
  const MatrixXd combinations = symmetric_eigen(errors.sum()).vectors;
  MatrixXd variances(errors.items(), errors.side());
  for_each_item(team, errors.items(), [&](Index level) {
    variances.row(level) =
        combinations.cwiseProduct(errors[level].lazyProduct(combinations)).colwise().sum();
  });
  team.for_each(errors.side(), [&](Index k) {
    const VectorXd added = pedigree.inbreeding_errors(variances.col(k), diagonal, genotyped);
    variances.col(k) = added;
  });
  for_each_item(team, errors.items(), [&](Index level) {
    errors[level] += between(combinations, variances.row(level).asDiagonal());
  });
}

/// Steps 2 to 4 of approximation.h.
class GenomicSteps {
 public:
  GenomicSteps(const Problem& problem, const ModelGraph& layout, const Request& request,
               const Tools& tools)
      : problem_(problem),
        markers_(*request.markers),
        layout_(layout),
        request_(request),
        tools_(tools),
        levels_(layout.main().pedigree, markers_, problem.diagonals[layout.main().terms[0]],
                tools.team),
        side_(layout.main().elements),
        count_(markers_.genotypes.individuals),
        information_(side_, count_),
        ratios_(side_, count_),
        excess_(side_, count_) {}

  /// Changes the `errors` of step 1 into those with genotypes.
  void run(Errors& errors, const Errors& least, Approximation& result) {
    find_information(errors.main, least.main);
    result.diagonal = levels_.relation_diagonal(request_.squares, [&](const MatrixXd& by_level) {
      return tools_.solver.relate(layout_.main().terms[0], by_level);
    });
    predict(find_record_groups(problem_, layout_, least.terms));
    const double ratio = change_errors(errors.main, least.main);
    const auto shrink = [&](auto& whole, const auto& part) {
      whole = part + ratio * (whole - part);
    };
    shrink(errors.fixed, least.fixed);
    for (std::size_t k = 0; k < errors.terms.size(); ++k)
      shrink(errors.terms[k].cells(), least.terms[k].cells());
    for (const int number : layout_.main().terms) {
      result.terms[number].explained = from_combinations(number, explained_);
      result.terms[number].others = from_combinations(number, others_);
    }
  }

 private:
  void find_information(const Squares& errors, const Squares& least) {
    const MatrixXd identity = MatrixXd::Identity(side_, side_);
    for_each_item(tools_.team, count_, [&](Index row) {
      const int level = markers_.level[row];
      const MatrixXd alone = inverse_of(least[level]) - levels_.known_precision(row) * identity;
      // Records that two genotyped levels share, as parents do, would count in full for both. So a
      // level is given no more than all that it has without genotypes.
      const MatrixXd most = inverse_of(errors[level]) - identity / levels_.own_relation(row);
      information_[row] = positive_part(alone - positive_part(alone - most));
    });
    combinations_ = symmetric_eigen(information_.sum()).vectors;
    for_each_item(tools_.team, count_,
                  [&](Index row) { information_[row] = in_combinations(information_[row]); });
  }

  MatrixXd in_combinations(const MatrixXd& cells) const {
    return between(combinations_.transpose(), cells);
  }

  void predict(const RecordGroups& groups) {
    const Index others = request_.others ? request_.others->genotypes.individuals : 0;
    const auto total = static_cast<double>(side_ * (2 * count_ + others));
    double done = 0;
    const auto engine = tools_.backend.product_engine(0, tools_.team);
    MarkerEquations equations(markers_, groups, request_.most_components, *engine, tools_.host,
                              [&](Index more) {
                                tools_.team.poll();
                                done += static_cast<double>(more);
                                tools_.progress(0.2 + 0.8 * done / total);
                              });
    const Individuals genotyped{markers_.genotypes, request_.squares};
    const VectorXd polygenic = levels_.polygenic_variances();
    const VectorXd shares = VectorXd::Map(markers_.share.data(), markers_.genotypes.markers);
    explained_.resize(side_, shares.size());
    others_.resize(side_, others);
    for (Index k = 0; k < side_; ++k) {
      const VectorXd weights = information_.cells().row(k * (side_ + 1)).cwiseMax(0);
      equations.factorise(genotyped, weights, polygenic);
      const auto by_markers = equations.predict_each(genotyped, weights, polygenic);
      ratios_.row(k) = by_markers.without_own.cwiseQuotient(
          levels_.predict_each(weights, by_markers.independent));
      excess_.row(k) =
          by_markers.errors.cwiseProduct(by_markers.without_own.cwiseInverse() + weights);
      if (others > 0) others_.row(k) = equations.new_errors(*request_.others);
      explained_.row(k) =
          (1 - markers_.polygenic) * shares.cwiseProduct(equations.marker_reliabilities());
    }
  }

  /// The errors of one of the genotyped, from those that it has without genotypes.
  MatrixXd genomic_errors(Index row, const MatrixXd& errors) const {
    const MatrixXd prior = MatrixXd::Identity(side_, side_) / levels_.own_relation(row);
    const MatrixXd relatives = inverse_of(in_combinations(errors)) - information_[row];
    MatrixXd without_own = inverse_of(prior + positive_part(relatives - prior));
    const VectorXd roots = ratios_.col(row).cwiseMax(1e-9).cwiseSqrt();
    without_own.array() *= roots.lazyProduct(roots.transpose()).array();
    return between(combinations_ * excess_.col(row).cwiseSqrt().asDiagonal(),
                   inverse_of(inverse_of(without_own) + information_[row]));
  }

  /// Returns the mean ratio by which the errors beyond the `least` have changed.
  double change_errors(Squares& errors, const Squares& least) const {
    Squares genomic(side_, count_);
    MatrixXd ratios(errors.items(), side_);
    MatrixXd parts(errors.items(), side_);
    for_each_item(tools_.team, errors.items(), [&](Index level) {
      errors[level] = in_combinations(errors[level] - least[level]);
      parts.row(level) = errors[level].diagonal().cwiseMax(kLeastPivot);
    });
    const auto restored = [&](Index level, const MatrixXd& part) -> MatrixXd {
      return least[level] + between(combinations_, part);
    };
    for_each_item(tools_.team, count_, [&](Index row) {
      const int level = markers_.level[row];
      genomic[row] = genomic_errors(row, restored(level, errors[level]));
      ratios.row(level) =
          in_combinations(genomic[row]).diagonal().transpose().cwiseQuotient(parts.row(level));
    });
    tools_.team.for_each(side_, [&](Index k) {
      VectorXd own = ratios.col(k);
      layout_.main().pedigree.spread(markers_.level, parts.col(k), own);
      ratios.col(k) = own;
    });
    for_each_item(tools_.team, errors.items(), [&](Index level) {
      const VectorXd roots = ratios.row(level).cwiseSqrt();
      errors[level] = restored(level, roots.asDiagonal() * errors[level] * roots.asDiagonal());
    });
    for (Index row = 0; row < count_; ++row) errors[markers_.level[row]] = genomic[row];
    return ratios.cwiseProduct(parts).sum() / parts.sum();
  }

  /// The covariance matrices of a term's effects, from the variances of independent combinations.
  MatrixXd from_combinations(int number, const MatrixXd& variances) const {
    const ModelGraph::Term& term = layout_.term(number);
    const MatrixXd loadings =
        term.factor.lazyProduct(combinations_.middleRows(term.element, term.factor.cols()));
    Squares squares(loadings.rows(), side_);
    for (Index k = 0; k < side_; ++k)
      squares[k] = loadings.col(k).lazyProduct(loadings.col(k).transpose());
    return squares.cells().lazyProduct(variances);
  }

  const Problem& problem_;
  const reml::Markers& markers_;
  const ModelGraph& layout_;
  const Request& request_;
  const Tools& tools_;
  GenotypedLevels levels_;
  Index side_;
  Index count_;            // Of the genotyped.
  MatrixXd combinations_;  // Orthonormal columns. The members below are in these.
  Squares information_;    // D.
  MatrixXd ratios_;        // These four have a row for each combination.
  MatrixXd excess_;        // The multiple of the errors that is beyond what those ratios can give.
  MatrixXd explained_;
  MatrixXd others_;
};

/// Writes the errors of each term's effects, from those of its v.
void finish_terms(const Problem& problem, const ModelGraph& layout, const Request& request,
                  const Tools& tools, Errors& errors, Approximation& result) {
  for (int number = 0; number < problem.model.residual(); ++number) {
    Squares& own = layout.is_main(number) ? errors.main : errors.terms[number];
    const int matrix = problem.model.terms[number].matrix;
    if (matrix >= 0) {
      const Squares predicted = relate_errors(tools.matrices[matrix], request.across[number], own,
                                              *tools.backend.algebra(tools.team), tools.team);
      const MatrixXd& factor = layout.term(number).factor;
      Squares explained(factor.rows(), predicted.items());
      for (Index k = 0; k < predicted.items(); ++k) explained[k] = between(factor, predicted[k]);
      result.terms[number].explained = std::move(explained.cells());
    }
    result.terms[number].levels = std::move(layout.effect_covariances(number, own).cells());
  }
}

}  // namespace

Approximation approximate_errors(const Problem& problem, const Request& request,
                                 const Tools& tools) {
  const ModelGraph layout(problem, tools.team);
  std::optional<ClusterGraph> graph = layout.build();
  tools.progress(0.05);
  graph->propagate();
  allow_for_known_combinations(problem, *graph);
  tools.progress(0.1);
  Errors errors = read_errors(problem, layout, *graph);
  Approximation result;
  result.terms.resize(problem.model.residual());
  if (problem.model.markers) {
    for (const int level : problem.model.markers->level) {
      auto precision = graph->precision(layout.main().first + level);
      precision.diagonal().head(layout.main().elements).array() += kKnownPrecision;
    }
    graph->propagate();
    const Errors least = read_errors(problem, layout, *graph);
    graph.reset();
    tools.progress(0.15);
    GenomicSteps(problem, layout, request, tools).run(errors, least, result);
  }
  const Pedigree& pedigree = layout.main().pedigree;
  if (pedigree.has_links()) {
    const auto& markers = problem.model.markers;
    add_inbreeding(pedigree, within_bases(problem, layout.main().terms[0], result.diagonal),
                   markers ? markers->level : std::vector<int>(), errors.main, tools.team);
  }
  graph.reset();
  finish_terms(problem, layout, request, tools, errors, result);
  result.fixed = errors.fixed;
  return result;
}

}  // namespace cubreed::reliability
