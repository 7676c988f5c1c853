#pragma once

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>
#include <vector>

#include "core/bayes/mixed/random_state.h"
#include "core/bayes/task_memory.h"

// Puts a random term (random_spec.h) in a back end's memory.
namespace cubreed {

template <class Memory>
class RandomUpload {
 public:
  RandomUpload(const RandomColumnsTerm& spec, Memory& memory)
      : spec_(spec), memory_(memory), columns_(spec.columns()), effects_(columns_ * spec.levels) {
    add_common();
    add_design();
    if (!spec.parts.empty()) add_normal_parts();
    if (spec.markers) add_markers(*spec.markers);
  }

  RandomState for_chain(int k) const {
    RandomState own = common_;
    for (const auto& fill : fills_) fill(own, k);
    if (spec_.markers) memory_.add_loci(own.markers.sweep_number, own.markers.loci);
    return own;
  }

 private:
  using Compressed = fixed::Compressed;

  /// `field(state)` gives the pointer that each chain is to have its own `array` in.
  template <class Field>
  void give(PerChain<double> array, Field field) {
    fills_.push_back([=](RandomState& t, int k) { field(t) = array[k]; });
  }

  template <class Field>
  void give_lists(const Compressed& lists, const std::vector<int>& stages, int width, Field field) {
    const auto own = Lists::upload(lists, stages, width, memory_);
    fills_.push_back([=](RandomState& t, int k) { field(t) = own(k); });
  }

  PerChain<double> saved(const char* array) const { return memory_.saved(spec_.name, array); }

  PerChain<double> parameters(const char* kind) const {
    const PerChain<double> all = memory_.parameters();
    return {all.data + memory_.position(spec_.name, kind), all.stride};
  }

  void add_common() {
    common_.columns = columns_;
    common_.levels = spec_.levels;
    common_.coordinates = spec_.coordinates();
    common_.prior = spec_.prior.upload(memory_);
    common_.is_first = spec_.is_first;
    std::copy(spec_.role.begin(), spec_.role.end(), common_.role);
    const auto seen = Observations::upload(memory_);
    const Memory within = memory_.within(memory_.model(), spec_.name);
    const auto covariance = parameters("covariance");
    const auto total = memory_.once(spec_.total, [&] { return memory_.scratch(effects_); });
    const auto precision = memory_.scratch(triangle_cells(columns_));
    const auto sums = memory_.scratch(triangle_cells(2 * columns_ + 2) + MarkerPrior::kMostClasses);
    fills_.push_back([=](RandomState& t, int k) {
      t.random = within.random(k);
      t.seen = seen(k);
      t.covariance = covariance[k];
      t.total = total[k];
      t.precision = precision[k];
      t.summed = sums[k];
    });
  }

  void add_design() {
    const DesignCells& cells = spec_.cells;
    std::vector<int> observation;
    std::vector<int> start;
    for (int cell = 0; cell < cells.size(); ++cell) {
      if (cell > 0 && cells.row[cell] == cells.row[cell - 1]) continue;
      observation.push_back(cells.row[cell]);
      start.push_back(cell);
    }
    start.push_back(cells.size());
    const Compressed by_column = Compressed::gather(cells.size(), columns_, [&](const auto& put) {
      for (int cell = 0; cell < cells.size(); ++cell) put(cell, cells.column[cell], 0);
    });
    common_.design = {static_cast<Index>(observation.size()),
                      memory_.constant(observation),
                      memory_.constant(start),
                      memory_.constant(cells.row),
                      memory_.constant(cells.column),
                      memory_.constant(cells.level),
                      memory_.constant(cells.value),
                      memory_.constant(by_column.row),
                      {}};
    std::copy(by_column.start.begin(), by_column.start.end(), common_.design.column_start);
    const int families = (spec_.parts.empty() ? 0 : 1) + (spec_.markers ? 1 : 0);
    Index room = static_cast<Index>(spec_.parts.size()) * columns_ * spec_.coordinates();
    for (int k = 0; k < columns_; ++k) {
      const Index own = by_column.start[k + 1] - by_column.start[k];
      room = std::max(room, own * (families * columns_ + 1));
    }
    give(
        memory_.scratch(room), [](RandomState & t) -> auto& { return t.standard; });
  }

  void add_normal_parts() {
    const Index levels = spec_.levels;
    const bool is_dense = spec_.dense.rows > 0;
    common_.part_count = static_cast<int>(spec_.parts.size());
    for (int p = 0; p < common_.part_count; ++p) {
      const RandomColumnsTerm::Part& part = spec_.parts[p];
      std::vector<int> is_held(levels);
      for (const int level : part.held) is_held[level] = 1;
      common_.parts[p] = {part.share, static_cast<double>(spec_.coordinates() - part.held.size()),
                          part.held.empty() ? nullptr : memory_.constant(is_held), nullptr,
                          nullptr};
    }
    const auto effect = saved("level");
    const auto coordinate = is_dense ? saved("coordinate") : effect;
    const auto small = memory_.scratch(Index{columns_} * (2 * columns_ + 1));
    const auto by_level = memory_.scratch(3 * levels);
    const auto slope = memory_.scratch(memory_.model().records());
    fills_.push_back([=](RandomState& t, int k) {
      for (int p = 0; p < t.part_count; ++p) {
        t.parts[p].effect = effect[k] + p * t.columns * levels;
        t.parts[p].coordinate = coordinate[k] + p * t.columns * t.coordinates;
      }
      const int cells = t.columns * t.columns;
      t.normal = {small[k], small[k] + cells, small[k] + 2 * cells, {},
                  slope[k], by_level[k],      by_level[k] + levels, by_level[k] + 2 * levels};
    });
    add_observation_lists();
    is_dense ? add_dense() : add_pedigree();
    add_shifts();
  }

  void add_observation_lists() {
    const DesignCells& cells = spec_.cells;
    const auto levels = static_cast<int>(spec_.levels);
    const int roles = *std::max_element(spec_.role.begin(), spec_.role.end()) + 1;
    Compressed lists = Compressed::gather(0, Index{roles} * levels, [&](const auto& put) {
      std::vector<int> last(roles, -1);  // The observation that each role has listed last.
      for (int cell = 0; cell < cells.size(); ++cell) {
        const int role = spec_.role[cells.column[cell]];
        if (std::exchange(last[role], cells.row[cell]) == cells.row[cell]) continue;
        put(cells.row[cell], role * levels + cells.level[cell], 0);
      }
    });
    lists.value = {};
    std::vector<int> stages;
    for (int role = 0; role <= roles; ++role) stages.push_back(role * levels);
    give_lists(
        lists, stages, 2, [](RandomState & t) -> auto& { return t.normal.observations; });
  }

  void add_pedigree() {
    const LevelPedigree& pedigree = spec_.pedigree;
    std::vector<double> precision = pedigree.variance;
    for (double& cell : precision) cell = 1 / cell;
    common_.pedigree.sire = memory_.constant(pedigree.sire);
    common_.pedigree.dam = memory_.constant(pedigree.dam);
    common_.pedigree.precision = memory_.constant(precision);
    give_lists(
        pedigree.offspring(), pedigree.generation, 2,
        [](RandomState & t) -> auto& { return t.pedigree.offspring; });
    const auto passed = memory_.scratch(3 * spec_.levels);
    fills_.push_back([=](RandomState& t, int k) {
      t.pedigree.passed_information = passed[k];
      t.pedigree.passed_gradient = passed[k] + t.levels;
    });
  }

  void add_dense() {
    const DenseRelation& dense = spec_.dense;
    const Index rank = dense.rank();
    std::vector<float> cells(dense.loadings.begin(), dense.loadings.end());
    const float* by_vector = memory_.constant(cells);
    for (Index j = 0; j < rank; ++j) {
      for (Index i = 0; i < dense.rows; ++i) {
        cells[i * rank + j] = static_cast<float>(dense.loadings[j * dense.rows + i]);
      }
    }
    common_.dense = {dense.rows,
                     rank,
                     by_vector,
                     memory_.constant(cells),
                     memory_.constant(dense.eigenvalues),
                     memory_.constant(dense.weight),
                     nullptr,
                     nullptr};
    const auto room = memory_.scratch(DenseWork::kPieces + spec_.coordinates());
    fills_.push_back([=](RandomState& t, int k) {
      t.dense.peak = room[k];
      t.dense.change = room[k] + DenseWork::kPieces;
    });
  }

  void add_shifts() {
    std::vector<Shift> shifts;
    for (int k = 0; k < columns_; ++k) {
      for (const ShiftSpec& own : spec_.shifts) {
        if (own.column != k) continue;
        const std::vector<double>& other = spec_.dense.rows > 0 ? own.dual : own.direction;
        shifts.push_back({own.number,
                          {own.first, own.first + static_cast<Index>(own.leftover.size())},
                          memory_.constant(own.direction),
                          memory_.constant(own.dual),
                          memory_.constant(own.leftover),
                          std::inner_product(other.begin(), other.end(), own.dual.begin(), 0.0)});
      }
      common_.shift_start[k + 1] = static_cast<int>(shifts.size());
    }
    common_.shifts = memory_.constant(shifts);
  }

  void add_markers(const MarkerPartSpec& spec) {
    describe_markers(spec);
    const int number = memory_.sweep_number(spec.loci);
    const auto loci = MarkerState::upload_loci(spec.loci, number, 0, memory_);
    const auto sweep = memory_.sweep(number);
    common_.markers.slots = sweep.slots;
    common_.markers.swept = sweep.swept;
    const Effects derived =
        common_.markers.has_common_values ? Effects{} : memory_.derived_effects(number);
    const auto pleiotropy = parameters("pleiotropy");
    const int cells = triangle_cells(columns_);
    const auto small = memory_.scratch(2 * cells + 1);
    const bool has_patterns = spec.estimates_pleiotropy || !spec.pleiotropy.empty();
    const Index recorded = std::min(sweep.individuals, sweep.swept);
    fills_.push_back([=](RandomState& t, int k) {
      MarkerPart& own = t.markers;
      static_cast<MarkerState&>(own) = loci(t.random, k);
      own.is_present = true;
      own.recorded_count = recorded;
      own.slot_weight = from_chain(sweep.weight, k * t.columns);
      own.pleiotropy = pleiotropy[k];
      own.loci.pleiotropy = has_patterns ? pleiotropy[k] : nullptr;
      own.loci.residual_precision = small[k];
      own.loci.shape_precision = small[k] + cells;
      own.derived_effect = derived.effect[k];
      own.derived_value = derived.value[k];
    });
    give(
        saved("marker_value"), [](RandomState & t) -> auto& { return t.markers.level_value; });
    give(
        saved("offset"), [](RandomState & t) -> auto& { return t.markers.offset; });
    give(
        memory_.scratch(effects_), [](RandomState & t) -> auto& { return t.markers.pull; });
    give(
        memory_.scratch(2 * spec.loci.loci()),
        [](RandomState & t) -> auto& { return t.markers.weight_in_class; });
    add_marker_cells(spec.cells);
    if (spec.is_imputed()) add_imputation(spec);
  }

  void describe_markers(const MarkerPartSpec& spec) {
    MarkerPart& own = common_.markers;
    const Index loci = spec.loci.loci();
    own.is_imputed = spec.is_imputed();
    own.takes_correlations = !spec.residual_place.empty();
    own.estimates_pleiotropy = spec.estimates_pleiotropy;
    own.has_common_values =
        columns_ == 1 ||
        (!spec.estimates_pleiotropy && spec.pleiotropy.empty() &&
         std::equal(spec.centre.begin() + loci, spec.centre.end(), spec.centre.begin()));
    own.is_recentred = *std::max_element(spec.centre_shift.begin(), spec.centre_shift.end()) >= 0;
    own.per_variance = spec.per_variance;
    std::copy(spec.trait.begin(), spec.trait.end(), own.trait);
    std::copy(spec.residual_place.begin(), spec.residual_place.end(), own.residual_place);
    std::copy(spec.centre_shift.begin(), spec.centre_shift.end(), own.centre_shift);
    std::fill_n(own.given_pleiotropy, columns_, 1.0);
    std::copy(spec.pleiotropy.begin(), spec.pleiotropy.end(), own.given_pleiotropy);
    std::vector<double> gap = spec.centre;
    for (Index at = 0; at < columns_ * loci; ++at) gap[at] -= spec.loci.mean[at % loci];
    own.centre_gap = memory_.constant(gap);
  }

  void add_marker_cells(const DesignCells& cells) {
    const int width = memory_.model().template only<ResidualsTerm>().width;
    std::vector<int> record;
    std::vector<int> start{0};
    for (int cell = 0; cell < cells.size(); ++cell) {
      if (record.empty() || cells.row[cell] / width != record.back()) {
        record.push_back(cells.row[cell] / width);
        start.resize(start.size() + width);
      }
      ++start[start.size() - width + cells.row[cell] % width];
    }
    std::partial_sum(start.begin(), start.end(), start.begin());
    common_.markers.record_count = static_cast<Index>(record.size());
    common_.markers.record = memory_.constant(record);
    common_.markers.cell_start = memory_.constant(start);
    const Compressed lists = Compressed::gather(cells.size(), effects_, [&](const auto& put) {
      for (int cell = 0; cell < cells.size(); ++cell) {
        put(cell, cells.column[cell] * spec_.levels + cells.level[cell], cells.value[cell]);
      }
    });
    give_lists(
        lists, {0, lists.columns()}, 1, [](RandomState & t) -> auto& { return t.markers.cells; });
    give(
        memory_.scratch(cells.size()),
        [](RandomState & t) -> auto& { return t.markers.cell_residual; });
  }

  void add_imputation(const MarkerPartSpec& spec) {
    const ImputationPlan plan(spec_.pedigree, spec.imputation);
    ImputationWork& own = common_.markers.imputation;
    own.target = memory_.constant(plan.target);
    own.spread = memory_.on_host(plan.spread);
    own.collect = memory_.on_host(plan.collect);
    own.spread_count = static_cast<int>(plan.spread.size());
    own.collect_count = static_cast<int>(plan.collect.size());
    own.cells = plan.sums.rows;
    own.genotyped = static_cast<Index>(spec.imputation.genotyped.size());
    own.level = memory_.constant(spec.imputation.genotyped);
    own.unit = memory_.constant(spec.unit);
    give_lists(
        plan.sums, plan.stage, columns_,
        [](RandomState & t) -> auto& { return t.markers.imputation.sums; });
    give(
        memory_.scratch(columns_ * own.cells),
        [](RandomState & t) -> auto& { return t.markers.imputation.work; });
  }

  const RandomColumnsTerm& spec_;
  Memory& memory_;
  int columns_;
  Index effects_;  // Columns times levels.
  RandomState common_{};
  std::vector<std::function<void(RandomState&, int)>> fills_;
};

}  // namespace cubreed
