#include "core/pedigree/relationships.h"

#include <algorithm>

#include "core/base/errors.h"
#include "core/pedigree/lanes.h"

namespace cubreed {
namespace {

/// Multiplies by D T'.
void pass_up(const Pedigree& pedigree, const std::vector<double>& variance,
             std::vector<Lanes>& values) {
  for (int one = pedigree.size() - 1; one >= 0; --one) {
    if ((values[one] == 0).all()) continue;
    const Lanes half = values[one] / 2;
    pedigree.parents[one].for_each([&](int parent) { values[parent] += half; });
    values[one] *= variance[one];
  }
}

/// Writes these `rows` and `columns` of T X to `out`, where `multiply` multiplies Lanes by X.
template <class Multiply>
void passed_down_block(const Pedigree& pedigree, const std::vector<int>& rows,
                       const std::vector<int>& columns, const Matrix& out, Team& team,
                       const Multiply& multiply) {
  const int threads = pedigree_threads(pedigree.size(), team);
  std::vector<std::vector<Lanes>> thread_scratch(threads);
  team.for_each((out.columns + kLanes - 1) / kLanes, threads, [&](Index batch, int thread) {
    std::vector<Lanes>& values = thread_scratch[thread];
    values.assign(pedigree.size(), Lanes::Zero());
    const Index first = batch * kLanes;
    const Index lanes = std::min<Index>(kLanes, out.columns - first);
    for (Index lane = 0; lane < lanes; ++lane) values[columns[first + lane]][lane] = 1;
    multiply(values);
    for (int one = 0; one < pedigree.size(); ++one) {
      Lanes sum = Lanes::Zero();
      pedigree.parents[one].for_each([&](int parent) { sum += values[parent]; });
      values[one] += sum / 2;
    }
    for (Index row = 0; row < out.rows; ++row) {
      for (Index lane = 0; lane < lanes; ++lane) out(row, first + lane) = values[rows[row]][lane];
    }
  });
}

void mirror_lower_triangle(const Matrix& cells, Team& team) {
  constexpr Index kStrip = 32;
  team.for_each((cells.columns + kStrip - 1) / kStrip, [&](Index strip) {
    const Index last = std::min(cells.columns, (strip + 1) * kStrip);
    for (Index i = 0; i < last; ++i) {
      for (Index j = std::max(i + 1, strip * kStrip); j < last; ++j) cells(i, j) = cells(j, i);
    }
  });
}

/// Returns (I - P)' inverse(D) (I - P) values.
Eigen::ArrayXd multiply_by_inverse(const Pedigree& pedigree, const std::vector<double>& variance,
                                   const Eigen::ArrayXd& values) {
  Eigen::ArrayXd product = Eigen::ArrayXd::Zero(values.size());
  for (int one = 0; one < pedigree.size(); ++one) {
    double deviation = values[one];
    pedigree.parents[one].for_each([&](int parent) { deviation -= values[parent] / 2; });
    deviation /= variance[one];
    product[one] += deviation;
    pedigree.parents[one].for_each([&](int parent) { product[parent] -= deviation / 2; });
  }
  return product;
}

Eigen::ArrayXd diagonal_of_inverse(const Pedigree& pedigree, const std::vector<double>& variance) {
  Eigen::ArrayXd diagonal = Eigen::ArrayXd::Zero(pedigree.size());
  for (int one = 0; one < pedigree.size(); ++one) {
    const Parents& parents = pedigree.parents[one];
    const double weight = parents.sire == parents.dam ? 0.5 : 0.25;
    diagonal[one] += 1 / variance[one];
    parents.for_each([&](int parent) { diagonal[parent] += weight / variance[one]; });
  }
  return diagonal;
}

}  // namespace

void relationship_block(const Pedigree& pedigree, const std::vector<double>& variance,
                        const Metafounders& metafounders, const std::vector<int>& rows,
                        const std::vector<int>& columns, const Matrix& out, Team& team) {
  passed_down_block(pedigree, rows, columns, out, team, [&](std::vector<Lanes>& values) {
    pass_up(pedigree, variance, values);
    metafounders.relate(values);
  });
  if (rows == columns) mirror_lower_triangle(out, team);
}

void gene_shares(const Pedigree& pedigree, const std::vector<int>& rows,
                 const std::vector<int>& ancestors, const Matrix& out, Team& team) {
  passed_down_block(pedigree, rows, ancestors, out, team, [](std::vector<Lanes>&) {});
}

std::vector<double> regress_on_relatives(const Pedigree& pedigree,
                                         const std::vector<double>& variance,
                                         const std::vector<int>& known,
                                         const std::vector<double>& values, Team& team) {
  if (known.empty()) return std::vector<double>(pedigree.size());
  Eigen::ArrayXd solution = Eigen::ArrayXd::Zero(pedigree.size());
  // The preconditioner is the diagonal. Its zeros hold the known values where they are.
  Eigen::ArrayXd preconditioner = diagonal_of_inverse(pedigree, variance).inverse();
  for (std::size_t k = 0; k < known.size(); ++k) {
    solution[known[k]] = values[k];
    preconditioner[known[k]] = 0;
  }
  const double tolerance = 1e-15 * solution.abs().maxCoeff();
  Eigen::ArrayXd residual = -multiply_by_inverse(pedigree, variance, solution);
  Eigen::ArrayXd direction = preconditioner * residual;
  double size = (direction * residual).sum();
  // An iteration carries information across one generation.
  Index iterations_left = 10000 + Index{100} * pedigree.generations();
  while ((preconditioner * residual).abs().maxCoeff() > tolerance) {
    if (--iterations_left < 0) throw NumericalError("The pedigree's equations did not converge.");
    team.poll();
    const Eigen::ArrayXd product = multiply_by_inverse(pedigree, variance, direction);
    const double step = size / (direction * product).sum();
    solution += step * direction;
    residual -= step * product;
    const double next_size = (preconditioner * residual.square()).sum();
    direction = preconditioner * residual + (next_size / size) * direction;
    size = next_size;
  }
  return {solution.data(), solution.data() + solution.size()};
}

}  // namespace cubreed
