#include "core/reliability/pedigree.h"

#include <algorithm>
#include <cmath>

#include "core/base/steps.h"

namespace cubreed::reliability {

Pedigree::Pedigree(Index levels, const reml::SparseCells& root, const std::vector<double>& values)
    : diagonal_(levels, 1) {
  const std::vector<double>& value = values.empty() ? root.value : values;
  parents_ = sparse::sort_into_lists<Link>(levels, [&](const auto& add) {
    for (Index k = 0; k < root.size(); ++k) {
      if (root.row[k] == root.column[k]) {
        diagonal_[root.row[k]] = value[k];
      } else {
        add(root.row[k], Link{root.column[k], value[k]});
      }
    }
  });
}

std::vector<int> Pedigree::count_offspring() const {
  std::vector<int> offspring(levels());
  for (const Link& link : parents_.items) ++offspring[link.parent];
  return offspring;
}

std::vector<bool> Pedigree::marked(const std::vector<int>& some) const {
  std::vector<bool> is_marked(levels());
  for (const int level : some) is_marked[level] = true;
  return is_marked;
}

sparse::Lists Pedigree::families() const {
  const std::vector<int> offspring = count_offspring();
  std::vector<int> head(levels());
  std::vector<int> mate(levels());
  for (int level = 0; level < levels(); ++level) {
    head[level] = mate[level] = level;
    for (const Link& link : parents(level)) {
      int parent = link.parent;
      const int rival = head[level];
      if (rival == level ||
          std::pair(offspring[parent], parent) > std::pair(offspring[rival], rival))
        std::swap(parent, head[level]);
      mate[level] = parent;
    }
  }
  const sparse::Lists by_mate = sparse::members_by_group(mate, levels());
  return sparse::sort_into_lists<int>(levels(), [&](const auto& add) {
    for (const int level : by_mate.items) add(head[level], level);
  });
}

void Pedigree::add_rows(int level, int first, int elements, Rows& rows) const {
  for (int element = 0; element < elements; ++element) {
    rows.items.push_back({first + level, element, diagonal_[level]});
    for (const Link& link : parents(level))
      rows.items.push_back({first + link.parent, element, link.value});
    rows.end_list();
  }
}

ClusterGraph Pedigree::graph(Team& team) const {
  return {std::vector<int>(levels(), 1), families(),
          [&](int level, Rows& rows) { add_rows(level, 0, 1, rows); }, team};
}

MatrixXd Pedigree::relate(MatrixXd by_level, Team& team) const {
  team.for_each(by_level.cols(), [&](Index column) {
    double* x = &by_level(0, column);
    for (Index level = levels() - 1; level >= 0; --level) {
      x[level] /= diagonal_[level];
      for (const Link& link : parents(level)) x[link.parent] -= link.value * x[level];
    }
    for (Index level = 0; level < levels(); ++level) {
      for (const Link& link : parents(level)) x[level] -= link.value * x[link.parent];
      x[level] /= diagonal_[level];
    }
  });
  return by_level;
}

void Pedigree::spread(const std::vector<int>& genotyped, const VectorXd& parts,
                      VectorXd& ratios) const {
  const std::vector<bool> is_genotyped = marked(genotyped);
  double mean = 0;
  for (const int level : genotyped) mean += ratios[level] / static_cast<double>(genotyped.size());
  VectorXd sums = VectorXd::Zero(levels());
  VectorXd weights = VectorXd::Zero(levels());
  // The weight of a link is the square of its cell in B'B.
  const auto pass = [&](Index from, Index to, double link) {
    const double weight = square(link) * std::max(0.0, parts[from]);
    sums[to] += weight * ratios[from];
    weights[to] += weight;
  };
  for (Index level = levels() - 1; level >= 0; --level) {
    if (!is_genotyped[level]) {
      if (weights[level] == 0) continue;
      ratios[level] = sums[level] / weights[level];
    }
    for (const Link& link : parents(level)) pass(level, link.parent, link.value * diagonal_[level]);
  }
  for (Index level = 0; level < levels(); ++level) {
    if (is_genotyped[level]) continue;
    for (const Link& link : parents(level)) pass(link.parent, level, link.value * diagonal_[level]);
    ratios[level] = weights[level] > 0 ? sums[level] / weights[level] : mean;
  }
}

/// Related parents add their covariance to a level's variance. What is left of it in the level's
/// error is the share that is unexplained in the grandparents, through whom they are related, and
/// that passes to each parent and on to the level. Records on a level and its descendants let less
/// of its parents' errors pass. With no records the result is exact.
VectorXd Pedigree::inbreeding_errors(const VectorXd& errors, const VectorXd& diagonal,
                                     const std::vector<int>& genotyped) const {
  const std::vector<bool> is_genotyped = marked(genotyped);
  const Index first = levels() - diagonal.size();
  VectorXd added = VectorXd::Zero(levels());
  VectorXd passed(levels());
  // In a level's parents, of whom the one with more offspring is the likelier common ancestor.
  VectorXd unexplained(levels());
  const std::vector<int> offspring = count_offspring();
  for (Index level = first; level < levels(); ++level) {
    const double mendelian = 1 / square(diagonal_[level]);
    double covariance = diagonal[level - first] - mendelian;
    double from_parents = 0;
    double inherited = 0;
    double share = 1;
    double shares = 0;
    double sibs = 0;
    int known = 0;
    for (const Link& link : parents(level)) {
      const int parent = link.parent;
      if (parent < first) continue;
      ++known;
      const double weight = square(link.value) * mendelian;
      covariance -= weight * diagonal[parent - first];
      from_parents += weight * errors[parent];
      inherited += weight * added[parent];
      share *= passed[parent] * std::sqrt(unexplained[parent]);
      shares += offspring[parent] * (errors[parent] + added[parent]) /
                std::max(diagonal[parent - first], kLeastPivot);
      sibs += offspring[parent];
    }
    unexplained[level] = sibs > 0 ? std::max(0.0, shares / sibs) : 1;
    const double below = 1 / std::max(errors[level], kLeastPivot) - 1 / (mendelian + from_parents);
    passed[level] = 1 / (1 + mendelian * std::max(0.0, below));
    if (known == 2 && !is_genotyped[level])
      added[level] = square(passed[level]) * (share * covariance + inherited);
  }
  return added;
}

}  // namespace cubreed::reliability
