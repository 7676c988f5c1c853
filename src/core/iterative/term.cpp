#include "core/iterative/term.h"

#include <cmath>

#include "core/linalg/eigen_values.h"

namespace cubreed::iterative {
namespace {

/// Calls `visit(cell, other, weight)` for each pair of a design's cells that have the same record
/// and level, with their product in Z'R^-1 Z.
template <class Visit>
void for_each_pair(const reml::Design& design, const Residuals& residuals, const Visit& visit) {
  for (Index first = 0, last = 0; first < design.cells(); first = last) {
    const Index end = residuals.record_of(design.observation[first]).last;
    while (last < design.cells() && design.observation[last] < end) ++last;
    for (Index a = first; a < last; ++a) {
      for (Index b = first; b < last; ++b) {
        if (design.level[a] != design.level[b]) continue;
        const double weight = residuals.weight(design.observation[a], design.observation[b]);
        visit(a, b, design.value[a] * design.value[b] * weight);
      }
    }
  }
}

/// The orthogonal matrix that, after the symmetric `root` of S, makes the information diagonal.
MatrixXd canonical_turn(const reml::Design& design, const Residuals& residuals,
                        const MatrixXd& root) {
  if (design.columns == 1) return MatrixXd::Ones(1, 1);
  MatrixXd total = MatrixXd::Zero(design.columns, design.columns);
  for_each_pair(design, residuals, [&](Index a, Index b, double weight) {
    total(design.column[a], design.column[b]) += weight;
  });
  return symmetric_eigen(root * total * root).vectors;
}

/// For each level, the diagonal of L'Z'R^-1 Z L.
std::vector<double> level_information(const reml::Design& design, const Residuals& residuals,
                                      const MatrixXd& factor) {
  std::vector<double> information = large_zeros<double>(design.effects());
  for_each_pair(design, residuals, [&](Index a, Index b, double weight) {
    double* own = &information[design.level[a] * design.columns];
    for (Index k = 0; k < design.columns; ++k)
      own[k] += weight * factor(design.column[a], k) * factor(design.column[b], k);
  });
  return information;
}

}  // namespace

Term::Term(Device& device, const reml::RandomEffects& term, GenomicRelation* genomic,
           const std::vector<Matrix>& matrices)
    : device_(device), term_(term), genomic_(genomic) {
  switch (term.relation) {
    case reml::Relation::kIdentity:
      parts_.push_back(independent_part(device, term.design.levels));
      break;
    case reml::Relation::kDense:
      parts_.push_back(dense_part(device, matrices[term.matrix]));
      break;
    case reml::Relation::kRoot:
      set_root(term.root.value);
      break;
    case reml::Relation::kMarkers:
      parts_ = genomic->parts();
  }
}

void Term::set_root(const std::vector<double>& values) {
  if (values == root_values_) return;
  root_values_ = values;
  parts_.clear();
  Root& root = root_.emplace(device_, Ancestry(term_.root, values, term_.design.levels));
  parts_.push_back(root_part(device_, root, 1));
}

Index Term::unknowns() const {
  Index total = 0;
  for (const auto& part : parts_) total += part->size() * columns();
  return total;
}

template <class Visit>
void Term::for_each_part(const Visit& visit) {
  Range own;
  for (const auto& part : parts_) {
    own = {own.last, own.last + part->size() * columns()};
    visit(*part, [&](Vectors all) { return all.part(own).joined(columns()); });
  }
}

bool Term::evaluate(const reml::TermValues& values, const Residuals& residuals) {
  const SymmetricEigen spectrum = symmetric_eigen(values.covariance);
  const double rounding = 1e-10 * spectrum.values.cwiseAbs().maxCoeff();
  if (spectrum.values.minCoeff() < -100 * rounding) return false;
  const auto power = [&](double exponent, double least) -> MatrixXd {
    const auto of = [=](double x) { return x > least ? std::pow(x, exponent) : 0; };
    return spectrum.vectors * spectrum.values.unaryExpr(of).asDiagonal() *
           spectrum.vectors.transpose();
  };
  if (root_) set_root(values.root.empty() ? term_.root.value : values.root);
  const MatrixXd root = power(0.5, 0);
  const MatrixXd turn = canonical_turn(term_.design, residuals, root);
  const MatrixXd factor = root * turn;
  inverse_ = turn.transpose() * power(-0.5, rounding);
  StepRunner& runner = device_.runner();
  symmetric_factor_.assign(runner, to_vector(root));
  transposed_factor_.assign(runner, to_vector(factor));
  factor_.assign(runner, to_vector(factor.transpose()));
  const std::vector<double> information = level_information(term_.design, residuals, factor);
  for (const auto& part : parts_) part->inform(information, columns());
  return true;
}

void Term::mix(const Room& matrix, Vectors from, Vectors to) {
  device_.run(to, MixColumns{matrix.data(), columns(), from, to});
}

void Term::spread(Vectors unknowns, const Room& factor, Vectors effects) {
  const Vectors sum = device_.like(scratch_, effects);
  for_each_part([&](Part& part, const auto& rows) {
    part.spread(rows(unknowns), sum.joined(columns()), &part == parts_[0].get() ? 0 : 1);
  });
  mix(factor, sum, effects);
}

void Term::collect(Vectors effects, Vectors unknowns) {
  const Vectors mixed = device_.like(scratch_, effects);
  mix(transposed_factor_, effects, mixed);
  for_each_part(
      [&](Part& part, const auto& rows) { part.collect(mixed.joined(columns()), rows(unknowns)); });
}

void Term::add_prior(Vectors unknowns, Vectors to) {
  for_each_part([&](Part& part, const auto& rows) { part.add_prior(rows(unknowns), rows(to)); });
}

void Term::precondition(Vectors from, Vectors to) {
  for_each_part([&](Part& part, const auto& rows) { part.precondition(rows(from), rows(to)); });
}

void Term::to_markers(Vectors unknowns, const Room& factor, Vectors markers) {
  mix(factor, unknowns, markers);
  const Vectors joined = markers.joined(columns());
  device_.run(joined, AddScaled{joined, 1, genomic_->scales(), joined, 0});
}

void Term::collect_markers(Vectors markers, Vectors unknowns) {
  const Vectors mixed = device_.like(scratch_, markers);
  mix(transposed_factor_, markers, mixed);
  const Vectors own = unknowns.part({0, markers.rows}).joined(columns());
  device_.run(own, AddScaled{mixed.joined(columns()), 1, genomic_->scales(), own, 1});
}

void Term::simulate(Vectors unknowns, Vectors effects, Vectors markers) {
  for_each_part([&](Part& part, const auto& rows) { part.correlate(rows(unknowns)); });
  spread(unknowns, symmetric_factor_, effects);
  if (genomic_ != nullptr) to_markers(unknowns, symmetric_factor_, markers);
}

void Term::relate(Vectors by_level, Vectors to) {
  for (const auto& part : parts_) {
    const Vectors unknowns = device_.vectors(scratch_, part->size(), by_level.width);
    part->collect(by_level, unknowns);
    part->relate(unknowns);
    part->spread(unknowns, to, part == parts_[0] ? 0 : 1);
  }
}

/// Replaces the rows of the levels whose `effects` are not known.
void Term::fill_from_parents(const MatrixXd& effects, Vectors by_level) {
  Root* root = root_ ? &*root_ : genomic_ != nullptr ? genomic_->root() : nullptr;
  std::vector<double> cells(effects.rows());
  for (Index level = 0; level < effects.rows(); ++level)
    cells[level] = effects.row(level).hasNaN() ? 0 : 1;
  Room room;
  device_.run(by_level,
              AddScaled{by_level, 1, {room.assign(device_.runner(), cells)}, by_level, 0});
  if (root != nullptr) {
    for (Index level = 0; level < effects.rows(); ++level)
      cells[level] = (1 - cells[level]) / root->ancestry().squares[level];
    root->pass_down({room.assign(device_.runner(), cells)}, by_level);
  }
  device_.runner().wait();
}

void Term::guess(const MatrixXd& effects, const MatrixXd& markers, Vectors unknowns) {
  const auto known = [](double x) { return std::isfinite(x) ? x : 0; };
  Room room;
  const Vectors left = device_.vectors(room, effects.rows(), columns());
  const Vectors explained = device_.like(scratch_, left);
  device_.send(MatrixXd(effects.unaryExpr(known) * inverse_.transpose()).data(), left);
  if (genomic_ == nullptr) fill_from_parents(effects, left);
  for_each_part([&](Part& part, const auto& rows) {
    const bool is_markers = genomic_ != nullptr && &part == parts_[0].get();
    if (is_markers && markers.size() > 0) {
      const auto deviations = Eigen::VectorXd::Map(genomic_->deviations().data(), part.size());
      const MatrixXd own = deviations.cwiseInverse().asDiagonal() * markers * inverse_.transpose();
      device_.send(MatrixXd(own.unaryExpr(known)).data(), rows(unknowns));
    } else {
      part.guess(left, rows(unknowns));
    }
    part.spread(rows(unknowns), explained, 0);
    device_.add(explained, left, -1);
    if (is_markers) fill_from_parents(effects, left);
  });
  device_.runner().wait();
}

}  // namespace cubreed::iterative
