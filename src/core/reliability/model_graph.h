#pragma once

#include <algorithm>
#include <vector>

#include "core/reliability/pedigree.h"

// Lays a mixed model (core/reml/model.h) out as a ClusterGraph, without its genotypes.
//
// A term's effects at a level are L v, where L L' = S, so that v has the prior precision of the
// relation alone. Terms with the same levels and the same root are a *stack*, whose v at one level
// are one variable. The *main* stack is the genetic one. Each record has an *owner*, which is the
// youngest level of that stack in it, and goes in the cluster of its owner's family. So a sire's
// offspring, their dams, their litters and their contemporary groups are solved together exactly.
namespace cubreed::reliability {

/// A model at the values of its parameters.
struct Problem {
  const reml::Model& model;
  std::vector<reml::TermValues> values;
  /// For each term, the diagonal of its relation, which for markers is that of the pedigree. A
  /// dense relation is no more than its diagonal in the graph.
  std::vector<std::vector<double>> diagonals;
  /// For each term with metafounders, what they add to that diagonal in each level after them.
  std::vector<std::vector<double>> from_metafounders;
  /// For each fixed effect, whether the errors are to be those when it is known.
  std::vector<int> is_known;
  /// How many combinations of the other fixed effects are known too.
  Index known_combinations = 0;

  /// The share of those other fixed effects' errors that is left.
  double unknown_share() const {
    const auto unknown = static_cast<double>(std::count(is_known.begin(), is_known.end(), 0));
    return std::max(1.0, unknown - static_cast<double>(known_combinations)) /
           std::max(1.0, unknown);
  }
};

class ModelGraph {
 public:
  struct Stack {
    Pedigree pedigree;
    std::vector<int> terms;
    int first = 0;     // The variable of level 0.
    int elements = 0;  // Of all its terms.
  };

  struct Term {
    MatrixXd factor;  // L.
    int stack = 0;
    int element = 0;  // Its first, in the stack.
    bool is_related = false;
  };

  /// A level's effects are these elements of this variable.
  struct Place {
    int variable;
    int element;
  };

  ModelGraph(const Problem& problem, Team& team);

  /// Builds the graph, with the priors in it and no messages.
  ClusterGraph build() const;

  const Stack& main() const { return stacks_[main_]; }
  const Term& term(int number) const { return terms_[number]; }
  bool is_main(int number) const { return terms_[number].stack == main_; }
  /// The covariance matrix of each level's v, for the whole of the main stack or for another term.
  Squares main_covariances(ClusterGraph& graph) const;
  Squares term_covariances(ClusterGraph& graph, int number) const;
  /// The covariance matrices of a term's effects, from those of its v or of the main stack's.
  Squares effect_covariances(int number, const Squares& covariances) const;

 private:
  /// A level of a stack, or -1 for none, and some of the records that it owns.
  struct Unit {
    int stack;
    int level;
    Range records;
  };

  void add_term(int number);
  void find_records();
  void join_dams_effects(int number);
  void make_units();
  Place place(int number, Index level) const;
  double spread(int number, Index level) const;
  void add_observation(int observation, double multiple, Rows& rows) const;
  void add_record(int record, Rows& rows) const;

  const Problem& problem_;
  Team& team_;
  std::vector<Stack> stacks_;
  std::vector<Term> terms_;
  int main_ = 0;
  std::vector<int> sizes_;  // Of the variables, of which the fixed effects are the first.
  /// For each term whose levels may have joined variables of the main stack, their places.
  std::vector<std::vector<Place>> joined_;
  /// For each term and then the fixed effects, where each observation's cells start.
  std::vector<std::vector<Index>> cell_starts_;
  std::vector<int> record_starts_;  // Among the observations.
  std::vector<int> owners_;         // Of each record, or -1.
  sparse::Lists owned_;             // The records of each owner, and then those with none.
  std::vector<Unit> units_;
  sparse::Lists families_;
};

}  // namespace cubreed::reliability
