#include "core/sparse/analysis.h"

#include <algorithm>
#include <climits>
#include <numeric>
#include <utility>

#include "core/base/errors.h"
#include "core/sparse/eigen_sparse.h"

namespace cubreed::sparse {
namespace {

/// The elimination tree of the free nodes. They are numbered by step, and the held nodes together
/// are one more step, which is the top of the tree.
struct Tree {
  std::vector<int> node;    // Of each step.
  std::vector<int> step;    // Of each node.
  std::vector<int> parent;  // Of each step but the top.

  int top() const { return static_cast<int>(node.size()); }

  Lists children() const { return members_by_group(parent, top() + 1); }
};

/// Eigen's approximate minimum degree leaves dense rows, such as an intercept's, until last.
std::vector<int> minimum_degree_order(const Graph& graph) {
  const int size = graph.free_nodes();
  if (size == 0) return {};
  // Eigen numbers the cells and its working space with an int.
  if (graph.links.total() + 3 * Index{size} > INT_MAX / 3)
    throw MemoryError("The equations have too many cells for a sparse factorisation.");
  Eigen::SparseMatrix<float> lower(size, size);
  lower.reserve(graph.links.starts[size] / 2 + size);
  for (int node = 0; node < size; ++node) {
    lower.startVec(node);
    lower.insertBack(node, node) = 1;
    for (const int other : graph.links[node]) {
      if (other > node && other < size) lower.insertBack(other, node) = 1;
    }
  }
  lower.finalize();
  Eigen::AMDOrdering<int>::PermutationType order;
  Eigen::AMDOrdering<int>()(lower.selfadjointView<Eigen::Lower>(), order);
  return {order.indices().data(), order.indices().data() + size};
}

Tree elimination_tree(const Graph& graph, std::vector<int> order) {
  const int top = graph.free_nodes();
  Tree tree{std::move(order), std::vector<int>(graph.nodes(), top), std::vector<int>(top, top)};
  for (int k = 0; k < top; ++k) tree.step[tree.node[k]] = k;
  std::vector<int> ancestor(top, top);
  for (int k = 0; k < top; ++k) {
    for (const int other : graph.links[tree.node[k]]) {
      for (int i = tree.step[other]; i < k; i = std::exchange(ancestor[i], k)) {
        if (ancestor[i] == top) tree.parent[i] = k;
      }
    }
  }
  return tree;
}

/// An order with the same factor, in which each node directly follows all of its descendants.
std::vector<int> postorder(const Tree& tree) {
  const Lists children = tree.children();
  std::vector<int> order;
  std::vector<int> waiting(children[tree.top()].begin(), children[tree.top()].end());
  while (!waiting.empty()) {
    const int k = waiting.back();
    waiting.pop_back();
    order.push_back(tree.node[k]);
    waiting.insert(waiting.end(), children[k].begin(), children[k].end());
  }
  std::reverse(order.begin(), order.end());
  return order;
}

int find_set(std::vector<int>& sets, int k) {
  while (sets[k] != k) k = sets[k] = sets[sets[k]];
  return k;
}

/// For each step of a tree in postorder, the number of later equations that its rows of the factor
/// reach (Gilbert, Ng and Peyton 1994). The steps that reach a node form a subtree below it, so the
/// node's width is added at each neighbour, and taken away where two paths from them join.
std::vector<Index> count_reach(const Graph& graph, const Tree& tree) {
  std::vector<Index> reach(tree.top() + 1);
  std::vector<int> previous(graph.nodes(), -1);
  std::vector<int> sets(tree.top() + 1);
  std::iota(sets.begin(), sets.end(), 0);
  for (int k = 0; k < tree.top(); ++k) {
    for (const int other : graph.links[tree.node[k]]) {
      if (tree.step[other] < k) continue;
      const int joint = previous[other] < 0 ? tree.step[other] : find_set(sets, previous[other]);
      reach[k] += graph.width(other);
      reach[joint] -= graph.width(other);
      previous[other] = k;
    }
    sets[k] = tree.parent[k];
  }
  for (int k = 0; k < tree.top(); ++k) reach[tree.parent[k]] += reach[k];
  return reach;
}

struct Shape {
  double width = 0;
  double reach = 0;

  double products() const { return width * (reach * (reach + width) / 2 + width * width / 6); }
  double updates() const { return reach * (reach + 1) / 2; }
};

/// Joining a child to its parent stores some zeros and multiplies by them, but saves the child's
/// scattered updates. One of those costs many multiplications where BLAS has room to run fast.
bool should_join(Shape child, Shape parent) {
  constexpr double kMostPerUpdate = 24;
  constexpr double kRowsPerProduct = 16;
  const Shape joined{child.width, parent.width + parent.reach};
  const double per_update = std::clamp(joined.reach / kRowsPerProduct, 1.0, kMostPerUpdate);
  return joined.products() - child.products() <= per_update * child.updates() || parent.width == 0;
}

/// Returns the last step of each step's supernode, whose shape becomes that of the supernode.
std::vector<int> join_steps(const Tree& tree, std::vector<Shape>& shapes) {
  std::vector<int> last(tree.top() + 1);
  std::iota(last.begin(), last.end(), 0);
  Lists children = tree.children();
  for (int k = 0; k <= tree.top(); ++k) {
    const auto items = children.items.begin();
    std::stable_sort(items + children.starts[k], items + children.starts[k + 1], [&](int a, int b) {
      return std::pair(shapes[a].reach, shapes[a].width) >
             std::pair(shapes[b].reach, shapes[b].width);
    });
    for (const int child : children[k]) {
      if (!should_join(shapes[child], shapes[k])) continue;
      shapes[k].width += shapes[child].width;
      last[child] = k;
    }
  }
  for (int k = tree.top(); k >= 0; --k) last[k] = last[last[k]];
  return last;
}

}  // namespace

Lists both_ways(const Lists& links) {
  const Lists repeated = sort_into_lists<int>(links.size(), [&](const auto& add) {
    for (int node = 0; node < links.size(); ++node) {
      for (const int other : links[node]) {
        add(node, other);
        add(other, node);
      }
    }
  });
  // Turning the lists round leaves each in increasing order.
  return sort_into_lists<int>(links.size(), [&](const auto& add) {
    std::vector<int> latest(links.size(), -1);
    for (int node = 0; node < links.size(); ++node) {
      for (const int other : repeated[node]) {
        if (other != node && std::exchange(latest[other], node) != node) add(other, node);
      }
    }
  });
}

double Analysis::bytes(bool with_inverse) const {
  constexpr double kPerSupernode = 48;
  constexpr double kTileColumns = 256;
  return sizeof(double) * ((with_inverse ? 2 : 1) * (cells + root * root) + kTileColumns * root) +
         sizeof(int) * indices + kPerSupernode * supernodes.size();
}

Analysis analyse(const Graph& graph) {
  const Tree tree =
      elimination_tree(graph, postorder(elimination_tree(graph, minimum_degree_order(graph))));
  const std::vector<Index> reach = count_reach(graph, tree);
  std::vector<Shape> shapes(tree.top() + 1);
  for (int k = 0; k < tree.top(); ++k) shapes[k].reach = static_cast<double>(reach[k]);
  for (int node = 0; node < graph.nodes(); ++node)
    shapes[tree.step[node]].width += graph.width(node);
  const std::vector<int> last = join_steps(tree, shapes);

  Analysis analysis;
  analysis.root = shapes.back().width;
  std::vector<int> supernode(last.size());
  int count = 0;
  for (int k = 0; k < tree.top(); ++k) {
    if (last[k] != k) continue;
    supernode[k] = count++;
    analysis.cells += shapes[k].width * (shapes[k].width + shapes[k].reach);
    analysis.indices += shapes[k].reach;
    analysis.products += shapes[k].products();
    analysis.updates += shapes[k].updates();
  }
  supernode.back() = count;
  analysis.supernodes = sort_into_lists<int>(count + 1, [&](const auto& add) {
    for (int k = 0; k < tree.top(); ++k) add(supernode[last[k]], tree.node[k]);
    for (int node = graph.free_nodes(); node < graph.nodes(); ++node) add(count, node);
  });
  return analysis;
}

}  // namespace cubreed::sparse
