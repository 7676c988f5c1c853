#include "core/reliability/cluster.h"

#include <algorithm>
#include <limits>

#include "core/base/errors.h"
#include "core/reliability/small_matrices.h"

namespace cubreed::reliability {
namespace {

/// Which variables share a row, or have come to through the elimination of others.
class Neighbours {
 public:
  Neighbours(const Rows& rows, int variables)
      : words_(ceil_div(variables, kBits)), bits_(words_ * variables), degree_(variables) {
    std::vector<int> members;
    for (Index row = 0; row < rows.size(); ++row) {
      members.clear();
      for (const Coefficient& cell : rows[row]) {
        if (members.empty() || members.back() != cell.variable) members.push_back(cell.variable);
      }
      for (const int a : members) {
        for (const int b : members) word(a, b) |= bit(b);
      }
    }
    for (int variable = 0; variable < variables; ++variable) count(variable);
  }

  int degree(int variable) const { return degree_[variable]; }

  /// Joins the variable's neighbours to each other, and adds them to `neighbours` as a list.
  void eliminate(int variable, sparse::Lists& neighbours) {
    const Word* own = &bits_[variable * words_];
    for (Index k = 0; k < words_; ++k) {
      for (Word rest = own[k]; rest != 0; rest &= rest - 1) {
        const auto other = static_cast<int>(k * kBits + __builtin_ctzll(rest));
        for (Index j = 0; j < words_; ++j) bits_[other * words_ + j] |= own[j];
        word(other, variable) &= ~bit(variable);
        count(other);
        neighbours.items.push_back(other);
      }
    }
    neighbours.end_list();
  }

 private:
  using Word = std::uint64_t;
  static constexpr Index kBits = 64;

  static Word bit(int variable) { return Word{1} << (variable % kBits); }
  Word& word(int of, int variable) { return bits_[of * words_ + variable / kBits]; }

  void count(int variable) {
    word(variable, variable) &= ~bit(variable);
    degree_[variable] = 0;
    for (Index k = 0; k < words_; ++k) {
      const Word own = bits_[variable * words_ + k];
      if (own != 0) degree_[variable] += __builtin_popcountll(own);
    }
  }

  Index words_;
  std::vector<Word> bits_;
  std::vector<int> degree_;
};

struct Elimination {
  std::vector<int> order;
  sparse::Lists neighbours;  // Of each variable in that order, when its turn came.
};

/// Each round takes the variables whose number of neighbours is near the least.
Elimination by_least_degree(const Rows& rows, int variables) {
  Neighbours neighbours(rows, variables);
  Elimination elimination;
  std::vector<int> left(variables);
  std::iota(left.begin(), left.end(), 0);
  while (!left.empty()) {
    int least = variables;
    for (const int variable : left) least = std::min(least, neighbours.degree(variable));
    std::size_t kept = 0;
    for (const int variable : left) {
      if (neighbours.degree(variable) > least + least / 4) {
        left[kept++] = variable;
      } else {
        neighbours.eliminate(variable, elimination.neighbours);
        elimination.order.push_back(variable);
      }
    }
    left.resize(kept);
  }
  return elimination;
}

/// Fills in the pattern of the factor. `elements` has those of each variable.
void lay_out(const Elimination& elimination, const std::vector<Range>& elements, Cluster& cluster) {
  std::vector<std::uint16_t> beyond;
  cluster.starts = {0};
  for (Index turn = 0; turn < elimination.neighbours.size(); ++turn) {
    beyond.clear();
    for (const int other : elimination.neighbours[turn]) {
      for (Index i = elements[other].first; i < elements[other].last; ++i) beyond.push_back(i);
    }
    std::sort(beyond.begin(), beyond.end());
    const Range own = elements[elimination.order[turn]];
    for (Index element = own.first; element < own.last; ++element) {
      for (Index i = element + 1; i < own.last; ++i) cluster.later.push_back(i);
      cluster.later.insert(cluster.later.end(), beyond.begin(), beyond.end());
      cluster.starts.push_back(static_cast<int>(cluster.later.size()));
    }
  }
  cluster.later.shrink_to_fit();
  cluster.starts.shrink_to_fit();
  cluster.cells.resize(cluster.later.size() + cluster.elements());
}

/// Calls `visit(row, column)` for each of the cluster's cells, in the order in which it keeps them.
template <class Visit>
void visit_cells(const Cluster& cluster, const Visit& visit) {
  for (int column = 0; column < cluster.elements(); ++column) {
    visit(column, column);
    for (int k = cluster.starts[column]; k < cluster.starts[column + 1]; ++k)
      visit(cluster.later[k], column);
  }
}

}  // namespace

void Workspace::load(const Cluster& cluster) {
  stride_ = cluster.elements() | 1;  // An odd stride spreads the columns over the cache.
  if (static_cast<Index>(multipliers_.size()) < stride_) {
    cells_.resize(stride_ * stride_);
    multipliers_.resize(stride_);
    products_.resize(stride_);
  }
  const double* cell = cluster.cells.data();
  visit_cells(cluster, [&](Index row, Index column) { (*this)(row, column) = *cell++; });
}

/// Leaves L below the diagonal and the reciprocal of D on it, where the matrix is L D L'.
void Workspace::factorise(const Cluster& cluster) {
  for (int j = 0; j < cluster.elements(); ++j) {
    const std::uint16_t* rows = cluster.later.data() + cluster.starts[j];
    const int count = cluster.starts[j + 1] - cluster.starts[j];
    double* own = &(*this)(0, j);
    own[j] = 1 / std::max(own[j], kLeastPivot);
    for (int a = 0; a < count; ++a) {
      products_[a] = own[rows[a]];
      own[rows[a]] = multipliers_[a] = products_[a] * own[j];
    }
    for (int b = 0; b < count; ++b) {
      double* other = &(*this)(0, rows[b]);
      const double product = products_[b];
      for (int a = b; a < count; ++a) other[rows[a]] -= multipliers_[a] * product;
    }
  }
}

void Workspace::invert(const Cluster& cluster) {
  factorise(cluster);
  for (int j = cluster.elements() - 1; j >= 0; --j) {
    const std::uint16_t* rows = cluster.later.data() + cluster.starts[j];
    const int count = cluster.starts[j + 1] - cluster.starts[j];
    double* own = &(*this)(0, j);
    for (int a = 0; a < count; ++a) {
      multipliers_[a] = own[rows[a]];
      products_[a] = 0;
    }
    for (int b = 0; b < count; ++b) {
      const double* other = &(*this)(0, rows[b]);
      const double multiplier = multipliers_[b];
      double total = products_[b] + other[rows[b]] * multiplier;
      for (int a = b + 1; a < count; ++a) {
        products_[a] += other[rows[a]] * multiplier;
        total += other[rows[a]] * multipliers_[a];
      }
      own[rows[b]] = -total;
      own[j] += total * multiplier;
    }
  }
}

void ClusterBuilder::add(const Rows& rows) {
  int variable = -1;
  int number = 0;
  for (Index row = 0; row < rows.size(); ++row) {
    for (const Coefficient& cell : rows[row]) {
      if (cell.variable != variable) {
        variable = cell.variable;
        const auto [place, is_new] = numbers_.try_emplace(variable, variables_.size());
        number = place->second;
        if (is_new) variables_.push_back(variable);
        if (is_new) elements_ += sizes_[variable];
      }
      rows_.items.push_back({number, cell.element, cell.value});
    }
    rows_.end_list();
  }
}

Cluster ClusterBuilder::finish(Workspace& workspace) {
  if (elements_ > std::numeric_limits<std::uint16_t>::max() / 4)
    throw MemoryError("A few records involve too many effects to approximate their errors.");
  const Elimination elimination = by_least_degree(rows_, static_cast<int>(variables_.size()));
  Cluster cluster;
  std::vector<Range> elements(variables_.size());
  Index first = 0;
  Index squares = 0;
  for (const int number : elimination.order) {
    const Index size = sizes_[variables_[number]];
    cluster.variables.push_back(variables_[number]);
    elements[number] = {first, first + size};
    first += size;
    squares += size * size;
  }
  cluster.messages.resize(squares);
  lay_out(elimination, elements, cluster);
  workspace.load(cluster);
  for (Coefficient& cell : rows_.items)
    cell.element += static_cast<int>(elements[cell.variable].first);
  for (Index row = 0; row < rows_.size(); ++row) {
    for (const Coefficient& b : rows_[row]) {
      for (const Coefficient& a : rows_[row]) {
        if (a.element >= b.element) workspace(a.element, b.element) += a.value * b.value;
      }
    }
  }
  double* cell = cluster.cells.data();
  visit_cells(cluster, [&](Index row, Index column) { *cell++ = workspace(row, column); });
  numbers_.clear();
  variables_.clear();
  rows_ = {};
  elements_ = 0;
  return cluster;
}

}  // namespace cubreed::reliability
