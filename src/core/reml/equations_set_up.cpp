#include <algorithm>
#include <utility>

#include "core/reml/equations_solver.h"

// The work on Henderson's equations that serves for all values of the parameters.
namespace cubreed::reml::equations {
namespace {

sparse::Lists link_nodes(const Outline& outline) {
  const Layout& layout = outline.layout;
  sparse::Lists links;
  for (const Block& block : layout.blocks) {
    for (int node = 0; node < block.nodes; ++node) {
      const sparse::Lists::List partners = outline.pairs.partners[block.first_node + node];
      links.items.insert(links.items.end(), partners.begin(), partners.end());
      if (block.relation == Relation::kRoot) {
        const SparseMatrix& precision = outline.roots.at(block.term).precision();
        for (SparseMatrix::InnerIterator cell(precision, node); cell; ++cell)
          links.items.push_back(block.first_node + static_cast<int>(cell.row()));
      }
      links.end_list();
    }
  }
  return sparse::both_ways(links);
}

}  // namespace

Outline::Outline(const Model& described) : model(described), layout(model), pairs(layout) {
  for (const Block& block : layout.blocks) {
    if (block.relation == Relation::kDense) graph.held += block.nodes;
    if (block.relation == Relation::kRoot)
      roots.try_emplace(block.term, model.terms[block.term].root, block.nodes);
  }
  graph.first = layout.first_effect;
  graph.links = link_nodes(*this);
  analysis = sparse::analyse(graph);
}

int first_sharing(const Outline& outline, int b) {
  const std::vector<Block>& blocks = outline.layout.blocks;
  const auto matrix = [&](const Block& block) { return outline.model.terms[block.term].matrix; };
  const auto shares = [&](const Block& other) {
    return other.relation == Relation::kDense && matrix(other) == matrix(blocks[b]) &&
           other.recorded == blocks[b].recorded;
  };
  return static_cast<int>(std::find_if(blocks.begin(), blocks.end(), shares) - blocks.begin());
}

EquationsSolver::EquationsSolver(std::shared_ptr<const Outline> outline, const Resources& resources)
    : outline_(std::move(outline)),
      model_(outline_->model),
      layout_(outline_->layout),
      resources_(resources),
      roots_(outline_->roots),
      states_(layout_.blocks.size()),
      addends_(sum_records(layout_, outline_->pairs, resources.team)),
      coefficients_(layout_.coefficients),
      products_(outline_->pairs.cells) {
  states_[0].covariance = {MatrixXd::Ones(1, 1), MatrixXd::Ones(1, 1)};
  for (int b = 0; b < static_cast<int>(states_.size()); ++b) {
    const Block& block = layout_.blocks[b];
    if (block.relation != Relation::kDense) continue;
    resources.team.poll();
    const Matrix relation = resources.matrices[model_.terms[block.term].matrix];
    const std::shared_ptr<Basis> shared = states_[first_sharing(*outline_, b)].basis;
    states_[b].basis =
        shared ? shared : std::make_shared<Basis>(relation, block.recorded, resources.host);
  }
  std::vector<sparse::Dependence> dependences;
  structure_ = std::make_unique<sparse::Structure>(outline_->graph, outline_->analysis,
                                                   order_dense_effects(dependences));
  find_places();
  cholesky_ = std::make_unique<sparse::Cholesky>(*structure_, resources.host, resources.device,
                                                 resources.team, dependences);
}

/// The root ends with the basis of each column of each dense block, and then with the dependent
/// levels of each. Returns the place of each of those effects among them all.
std::vector<int> EquationsSolver::order_dense_effects(
    std::vector<sparse::Dependence>& dependences) {
  const int first = layout_.first_effect[outline_->graph.free_nodes()];
  std::vector<int> order(layout_.effects() - first);
  const auto start = static_cast<Index>(outline_->analysis.root) - static_cast<Index>(order.size());
  Index next = start;
  for (std::size_t b = 0; b < states_.size(); ++b) {
    states_[b].first_basis = next;
    if (states_[b].basis) next += states_[b].basis->rank * layout_.blocks[b].width();
  }
  for (std::size_t b = 0; b < states_.size(); ++b) {
    const Block& block = layout_.blocks[b];
    for (int c = 0; states_[b].basis && c < block.width(); ++c) {
      Basis& basis = *states_[b].basis;
      const Range rows = states_[b].basis_rows(c);
      dependences.push_back({rows, {next, next + block.nodes - basis.rank}, view(basis.map)});
      for (int k = 0; k < block.nodes; ++k) {
        const Index row = k < basis.rank ? rows.first + k : next++;
        order[block.effect(basis.order[k], c) - first] = static_cast<int>(row - start);
      }
    }
  }
  return order;
}

void EquationsSolver::find_places() {
  places_.reserve(products_.size());
  for_each_pair(layout_, outline_->pairs, [&](const Pair& pair) {
    for (int j = 0; j < pair.columns; ++j) {
      for (int i = 0; i < pair.rows; ++i) {
        places_.push_back(structure_->place(layout_.first_effect[pair.row_node] + i,
                                            layout_.first_effect[pair.column_node] + j));
      }
    }
  });
  for (std::size_t b = 0; b < states_.size(); ++b) {
    const Block& block = layout_.blocks[b];
    for (int node = 0; block.relation == Relation::kRoot && node < block.nodes; ++node) {
      for (SparseMatrix::InnerIterator cell(roots_.at(block.term).precision(), node); cell;
           ++cell) {
        for (int c = 0; c < block.width(); ++c) {
          states_[b].places.push_back(
              structure_->place(block.effect(cell.row(), c), block.effect(node, c)));
        }
      }
    }
  }
}

}  // namespace cubreed::reml::equations
