#include "core/reliability/model_graph.h"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace cubreed::reliability {
namespace {

using reml::Relation;

constexpr Index kUnitRecords = 32;
/// The precision of a fixed effect's prior, which keeps a cluster from being singular.
constexpr double kFlatPrior = 1e-6;
/// A root with more cells than this for each level is too dense for clusters to follow.
constexpr Index kMostRootCells = 16;

std::vector<Index> starts_by_observation(const reml::Design& design, Index observations) {
  std::vector<Index> starts(observations + 1);
  for (const int observation : design.observation) ++starts[observation + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  return starts;
}

bool have_same_relation(const Problem& problem, int a, int b) {
  const auto key = [&](int number) {
    const reml::RandomEffects& term = problem.model.terms[number];
    return std::tie(term.relation, term.design.levels, term.root.row, term.root.column,
                    term.root.value, problem.values[number].root);
  };
  return key(a) == key(b);
}

}  // namespace

ModelGraph::ModelGraph(const Problem& problem, Team& team) : problem_(problem), team_(team) {
  const reml::Model& model = problem.model;
  for (int number = 0; number < model.residual(); ++number) add_term(number);
  if (stacks_.empty()) stacks_.push_back({Pedigree(0, {}, {}), {}});
  const auto rank = [&](const Stack& stack) {
    const bool has_terms = !stack.terms.empty();
    return std::tuple(has_terms && model.terms[stack.terms[0]].relation == Relation::kMarkers,
                      stack.pedigree.has_links(), stack.pedigree.levels());
  };
  sizes_.assign(model.fixed.levels, 1);
  for (std::size_t k = 0; k < stacks_.size(); ++k) {
    if (rank(stacks_[k]) > rank(main())) main_ = static_cast<int>(k);
    stacks_[k].first = static_cast<int>(sizes_.size());
    sizes_.insert(sizes_.end(), stacks_[k].pedigree.levels(), stacks_[k].elements);
  }
  find_records();
  joined_.resize(terms_.size());
  for (int number = 0; number < model.residual(); ++number) {
    if (!terms_[number].is_related && !is_main(number)) join_dams_effects(number);
  }
  make_units();
}

void ModelGraph::add_term(int number) {
  const reml::RandomEffects& own = problem_.model.terms[number];
  const reml::TermValues& values = problem_.values[number];
  const Index levels = own.design.levels;
  Term term{scaled_eigenvectors(values.covariance, 0.5), static_cast<int>(stacks_.size())};
  term.is_related = own.relation == Relation::kMarkers ||
                    (own.relation == Relation::kRoot && own.root.size() <= kMostRootCells * levels);
  for (int other = 0; term.is_related && other < number; ++other) {
    if (have_same_relation(problem_, number, other)) term.stack = terms_[other].stack;
  }
  if (term.stack == static_cast<int>(stacks_.size())) {
    stacks_.push_back(
        {term.is_related ? Pedigree(levels, own.root, values.root) : Pedigree(levels, {}, {}), {}});
  }
  Stack& stack = stacks_[term.stack];
  stack.terms.push_back(number);
  term.element = stack.elements;
  stack.elements += static_cast<int>(term.factor.cols());
  terms_.push_back(term);
}

void ModelGraph::find_records() {
  const reml::Model& model = problem_.model;
  cell_starts_.resize(model.terms.size());
  team_.for_each(model.residual() + 1, [&](Index k) {
    cell_starts_[k] = starts_by_observation(
        k < model.residual() ? model.terms[k].design : model.fixed, model.observations);
  });
  const std::vector<int>& record = model.terms.back().design.level;
  for (int observation = 0; observation < model.observations; ++observation) {
    if (observation == 0 || record[observation] != record[observation - 1]) {
      record_starts_.push_back(observation);
      owners_.push_back(-1);
    }
    for (const int number : main().terms) {
      const std::vector<Index>& starts = cell_starts_[number];
      for (Index cell = starts[observation]; cell < starts[observation + 1]; ++cell)
        owners_.back() = std::max(owners_.back(), model.terms[number].design.level[cell]);
    }
  }
  record_starts_.push_back(static_cast<int>(model.observations));
  const Index levels = main().pedigree.levels();
  owned_ = sparse::sort_into_lists<int>(levels + 1, [&](const auto& add) {
    for (std::size_t k = 0; k < owners_.size(); ++k)
      add(owners_[k] < 0 ? levels : owners_[k], static_cast<int>(k));
  });
}

/// A dam's permanent environment is in the same records as her maternal genetic effect, and those
/// may be in several clusters. As two variables, each would seem to be known better than it is.
void ModelGraph::join_dams_effects(int number) {
  constexpr int kUnseen = -2;
  const reml::Design& design = problem_.model.terms[number].design;
  std::vector<int> dams(design.levels, kUnseen);
  for (std::size_t record = 0; record < owners_.size(); ++record) {
    const int first = record_starts_[record];
    const int last = record_starts_[record + 1];
    int dam = -1;
    for (const int genetic : main().terms) {
      for (Index cell = cell_starts_[genetic][first]; cell < cell_starts_[genetic][last]; ++cell) {
        const int level = problem_.model.terms[genetic].design.level[cell];
        if (level != owners_[record]) dam = level;
      }
    }
    for (Index cell = cell_starts_[number][first]; cell < cell_starts_[number][last]; ++cell) {
      int& own = dams[design.level[cell]];
      own = own == kUnseen || own == dam ? dam : -1;
    }
  }
  std::vector<int> counts(main().pedigree.levels());
  for (const int dam : dams) {
    if (dam >= 0) ++counts[dam];
  }
  std::vector<Place> places;
  for (Index level = 0; level < design.levels; ++level) {
    places.push_back(place(number, level));
    if (dams[level] < 0 || counts[dams[level]] > 1) continue;
    const int variable = main().first + dams[level];
    places.back() = {variable, sizes_[variable]};
    sizes_[variable] += static_cast<int>(terms_[number].factor.cols());
  }
  joined_[number] = std::move(places);
}

void ModelGraph::make_units() {
  const auto add = [&](const Unit& unit) {
    families_.items.push_back(static_cast<int>(units_.size()));
    units_.push_back(unit);
  };
  const auto add_records = [&](int stack, int level, Index owner) {
    const Range records{owned_.starts[owner], owned_.starts[owner + 1]};
    for (Index k = 0; k == 0 || k * kUnitRecords < records.size(); ++k)
      add({stack, k == 0 ? level : -1, records.piece(k, kUnitRecords)});
  };
  for (int stack = 0; stack < static_cast<int>(stacks_.size()); ++stack) {
    if (stack != main_ && !stacks_[stack].pedigree.has_links()) continue;
    const sparse::Lists families = stacks_[stack].pedigree.families();
    for (Index family = 0; family < families.size(); ++family) {
      for (const int level : families[family])
        stack == main_ ? add_records(stack, level, level) : add({stack, level, {}});
      if (families[family].size() > 0) families_.end_list();
    }
  }
  const Index unowned = main().pedigree.levels();
  for (Index k = owned_.starts[unowned]; k < owned_.total(); ++k) {
    add({main_, -1, {k, k + 1}});
    families_.end_list();
  }
}

ModelGraph::Place ModelGraph::place(int number, Index level) const {
  if (!joined_[number].empty()) return joined_[number][level];
  const Term& term = terms_[number];
  return {stacks_[term.stack].first + static_cast<int>(level), term.element};
}

/// What multiplies L v, where the relation is taken to be a diagonal.
double ModelGraph::spread(int number, Index level) const {
  return terms_[number].is_related ? 1 : std::sqrt(problem_.diagonals[number][level]);
}

void ModelGraph::add_observation(int observation, double multiple, Rows& rows) const {
  const reml::Model& model = problem_.model;
  for (int number = 0; number < model.residual(); ++number) {
    const reml::Design& design = model.terms[number].design;
    const MatrixXd& factor = terms_[number].factor;
    const std::vector<Index>& starts = cell_starts_[number];
    for (Index cell = starts[observation]; cell < starts[observation + 1]; ++cell) {
      const Place at = place(number, design.level[cell]);
      const double value = multiple * design.value[cell] * spread(number, design.level[cell]);
      for (int k = 0; k < factor.cols(); ++k)
        rows.items.push_back({at.variable, at.element + k, value * factor(design.column[cell], k)});
    }
  }
  const std::vector<Index>& starts = cell_starts_.back();
  for (Index cell = starts[observation]; cell < starts[observation + 1]; ++cell) {
    const int effect = model.fixed.level[cell];
    if (problem_.is_known[effect] == 0)
      rows.items.push_back({effect, 0, multiple * model.fixed.value[cell]});
  }
}

/// The rows are combinations of the record's observations whose residuals are independent.
void ModelGraph::add_record(int record, Rows& rows) const {
  const reml::Design& residual = problem_.model.terms.back().design;
  const int first = record_starts_[record];
  const int count = record_starts_[record + 1] - first;
  MatrixXd covariance(count, count);
  for (int j = 0; j < count; ++j) {
    for (int i = 0; i < count; ++i) {
      covariance(i, j) =
          residual.value[first + i] * residual.value[first + j] *
          problem_.values.back().covariance(residual.column[first + i], residual.column[first + j]);
    }
  }
  invert(covariance.data(), count);
  const MatrixXd root = covariance.llt().matrixL();
  for (int j = 0; j < count; ++j) {
    const auto start = rows.items.size();
    for (int i = j; i < count; ++i) add_observation(first + i, root(i, j), rows);
    // Coefficients in one place are added up, since a row costs the square of its length.
    auto end = rows.items.begin() + static_cast<std::ptrdiff_t>(start);
    const auto begin = end;
    for (auto cell = begin; cell != rows.items.end(); ++cell) {
      const auto same = std::find_if(begin, end, [&](const Coefficient& other) {
        return other.variable == cell->variable && other.element == cell->element;
      });
      if (same == end) {
        *end++ = *cell;
      } else {
        same->value += cell->value;
      }
    }
    rows.items.erase(end, rows.items.end());
    rows.end_list();
  }
}

ClusterGraph ModelGraph::build() const {
  const auto read = [&](int number, Rows& rows) {
    const Unit& unit = units_[number];
    const Stack& stack = stacks_[unit.stack];
    if (unit.level >= 0) stack.pedigree.add_rows(unit.level, stack.first, stack.elements, rows);
    for (Index k = unit.records.first; k < unit.records.last; ++k)
      add_record(owned_.items[k], rows);
  };
  ClusterGraph graph(sizes_, families_, read, team_);
  for (Index effect = 0; effect < problem_.model.fixed.levels; ++effect)
    graph.precision(effect)(0, 0) = kFlatPrior;
  for (int number = 0; number < static_cast<int>(terms_.size()); ++number) {
    const Pedigree& pedigree = stacks_[terms_[number].stack].pedigree;
    if (is_main(number) || pedigree.has_links()) continue;
    for_each_item(team_, pedigree.levels(), [&](Index level) {
      const Place at = place(number, level);
      for (Index k = 0; k < terms_[number].factor.cols(); ++k)
        graph.precision(at.variable)(at.element + k, at.element + k) = 1;
    });
  }
  return graph;
}

Squares ModelGraph::main_covariances(ClusterGraph& graph) const {
  Squares covariances(main().elements, main().pedigree.levels());
  for_each_item(team_, covariances.items(), [&](Index level) {
    covariances[level] = inverse_of(graph.precision(main().first + level))
                             .topLeftCorner(main().elements, main().elements);
  });
  return covariances;
}

Squares ModelGraph::term_covariances(ClusterGraph& graph, int number) const {
  const Index side = terms_[number].factor.cols();
  Squares covariances(side, problem_.model.terms[number].design.levels);
  for_each_item(team_, covariances.items(), [&](Index level) {
    const Place at = place(number, level);
    covariances[level] =
        inverse_of(graph.precision(at.variable)).block(at.element, at.element, side, side);
  });
  return covariances;
}

Squares ModelGraph::effect_covariances(int number, const Squares& covariances) const {
  const Term& term = terms_[number];
  const Index first = is_main(number) ? term.element : 0;
  const Index side = term.factor.cols();
  Squares effects(term.factor.rows(), covariances.items());
  for_each_item(team_, effects.items(), [&](Index level) {
    const double scale = spread(number, level);
    effects[level] =
        scale * scale * between(term.factor, covariances[level].block(first, first, side, side));
  });
  return effects;
}

}  // namespace cubreed::reliability
