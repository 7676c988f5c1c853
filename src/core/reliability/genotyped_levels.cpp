#include "core/reliability/genotyped_levels.h"

#include <algorithm>

#include "core/base/random.h"

namespace cubreed::reliability {
namespace {

/// The directions among the genotyped in which H's diagonal is worked out exactly.
constexpr Index kDirections = 16;

/// The variance that each level shares with some combinations of the genotyped. `directions` has
/// their coefficients, and `products` the relation times those.
VectorXd shared_variances(const MatrixXd& directions, const MatrixXd& products,
                          const std::vector<int>& genotyped, Team& team) {
  MatrixXd among = MatrixXd::Zero(directions.cols(), directions.cols());
  team.for_each(among.cols(), [&](Index j) {
    for (Index i = 0; i < among.rows(); ++i) {
      double total = 0;
      for (const int level : genotyped) total += directions(level, i) * products(level, j);
      among(i, j) = total;
    }
  });
  const MatrixXd whitening = scaled_eigenvectors(among, -0.5);
  VectorXd variances(products.rows());
  for_each_item(team, variances.size(), [&](Index level) {
    variances[level] = products.row(level).lazyProduct(whitening).squaredNorm();
  });
  return variances;
}

}  // namespace

GenotypedLevels::GenotypedLevels(const Pedigree& pedigree, const reml::Markers& markers,
                                 const std::vector<double>& diagonal, Team& team)
    : pedigree_(pedigree),
      markers_(markers),
      diagonal_(diagonal),
      team_(team),
      graph_(pedigree.graph(team)),
      information_(VectorXd::Zero(markers.genotypes.individuals)),
      known_precisions_(pedigree.levels()) {
  inform(VectorXd::Constant(information_.size(), kKnownPrecision));
  for (Index level = 0; level < pedigree.levels(); ++level)
    known_precisions_[level] = graph_.precision(level)(0, 0);
}

void GenotypedLevels::inform(const VectorXd& information) {
  for (Index row = 0; row < information.size(); ++row)
    graph_.precision(markers_.level[row])(0, 0) += information[row] - information_[row];
  information_ = information;
  graph_.propagate();
}

VectorXd GenotypedLevels::polygenic_variances() const {
  VectorXd variances(information_.size());
  for (Index row = 0; row < variances.size(); ++row)
    variances[row] = markers_.polygenic * own_relation(row);
  return variances;
}

VectorXd GenotypedLevels::predict_each(const VectorXd& weights, const VectorXd& independent) {
  VectorXd errors(weights.size());
  for (Index row = 0; row < errors.size(); ++row) errors[row] = own_relation(row);
  const double share = std::min(1.0, independent.sum() / errors.sum());
  const VectorXd noise = share * errors;
  inform((1 - share) * weights.array() / (1 + weights.array() * noise.array()));
  for (Index row = 0; row < errors.size(); ++row) {
    const double relatives = graph_.precision(markers_.level[row])(0, 0) - information_[row];
    errors[row] = noise[row] + (1 - share) * std::min(errors[row], 1 / relatives);
  }
  return errors;
}

/// H and the pedigree's relation A differ most in a few directions: the mean of the genotyped, on
/// which the markers are centred, and any breeds or large families. One product with H finds those.
/// What is left of a level's variance is a part that is independent of the genotyped, which is the
/// same in both, and a part that changes as it does in its genotyped relatives.
VectorXd GenotypedLevels::relation_diagonal(
    const VectorXd& squares, const std::function<MatrixXd(const MatrixXd&)>& relate) const {
  const std::vector<int>& genotyped = markers_.level;
  const VectorXd exact = (1 - markers_.polygenic) * squares + polygenic_variances();
  VectorXd diagonal = VectorXd::Map(diagonal_.data(), pedigree_.levels());
  if (exact.size() < pedigree_.levels()) {
    MatrixXd directions = MatrixXd::Zero(pedigree_.levels(), kDirections);
    team_.for_each(kDirections, [&](Index k) {
      RandomStream random(random_key(0, "diagonal"), 0, 0, Purpose::kDirection, k);
      for (const int level : genotyped) directions(level, k) = random.uniform() - 0.5;
    });
    MatrixXd products = relate(directions);
    team_.for_each(kDirections, [&](Index k) {
      for (const int level : genotyped) directions(level, k) = k == 0 ? 1 : products(level, k);
      directions.col(k).normalize();
    });
    products = relate(directions);
    const VectorXd shared = shared_variances(directions, products, genotyped, team_);
    products = pedigree_.relate(directions, team_);
    const VectorXd own = known_precisions_.cwiseInverse();
    const VectorXd parts =
        (diagonal - own - shared_variances(directions, products, genotyped, team_)).cwiseMax(1e-6);
    VectorXd ratios(pedigree_.levels());
    for (Index row = 0; row < exact.size(); ++row) {
      const int level = genotyped[row];
      ratios[level] = std::max(0.0, exact[row] - shared[level]) / parts[level];
    }
    pedigree_.spread(genotyped, parts, ratios);
    diagonal = own + shared + parts.cwiseProduct(ratios);
  }
  for (Index row = 0; row < exact.size(); ++row) diagonal[genotyped[row]] = exact[row];
  return diagonal;
}

}  // namespace cubreed::reliability
