#include "core/reml/bordered_solver.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/reml/covariance_factor.h"
#include "core/reml/design.h"

namespace cubreed::reml {
namespace {

/// Multiplies the columns that belong to a term's effects by its L (x) I.
void scale_effects(MatrixXd& cells, Range effects, const MatrixXd& root) {
  auto by_column = MatrixXd::Map(&cells(0, effects.first),
                                 cells.rows() * effects.size() / root.rows(), root.rows());
  by_column = by_column.lazyProduct(root).eval();
}

/// The cells of T'.
SparseCells border_cells(const Model& model, const std::vector<int>& border) {
  SparseCells all;
  int first = 0;
  const auto append = [&](const Design& design) {
    const SparseCells own = transposed_cells(design);
    for (const int row : own.row) all.row.push_back(first + row);
    all.column.insert(all.column.end(), own.column.begin(), own.column.end());
    all.value.insert(all.value.end(), own.value.begin(), own.value.end());
    first += static_cast<int>(design.effects());
  };
  for (const int term : border) append(model.terms[term].design);
  append(model.fixed);
  return all;
}

class BorderedSolver final : public Solver {
 public:
  BorderedSolver(std::unique_ptr<DeviceModel> on, std::unique_ptr<InnerInverse> inner,
                 std::vector<int> border)
      : on_(std::move(on)),
        inner_(std::move(inner)),
        model_(on_->model),
        device_(on_->device),
        border_(std::move(border)),
        penalised_(count_effects(model_, border_)),
        width_(penalised_ + model_.fixed.levels),
        cells_(border_cells(model_, border_)),
        by_column_(sparse::members_by_group(cells_.row, width_)),
        border_sums_(upload_rows(device_, cells_, width_)),
        correction_(Buffer(device_).shaped(model_.observations, width_)),
        factor_(Buffer(device_).shaped(width_, width_)),
        border_forms_(model_.terms.size()) {
    for (const RandomEffects& term : model_.terms)
      effect_sums_.push_back(
          upload_rows(device_, transposed_cells(term.design), term.design.effects()));
  }

  std::optional<double> evaluate(const std::vector<TermValues>& values) override {
    values_ = values;
    const std::optional<double> inner = inner_->factorise(values);
    on_->team.poll();
    if (!inner || width_ == 0) return inner;
    device_.fill(correction_, [this](Index k, Range rows, double* out) { read(k, rows, out); });
    inner_->solve(correction_);
    device_.run(MultiplySparse{border_sums_, correction_, factor_});
    if (penalised_ > 0 && !penalise()) return std::nullopt;
    if (!device_.factorise(factor_)) return std::nullopt;
    device_.solve_right(factor_, correction_);
    const double determinants = *inner + factor_log_determinant(device_, factor_);
    return std::isfinite(determinants) ? std::optional(determinants) : std::nullopt;
  }

  Sides solve(const Sides& right) override {
    Sides solution = right;
    const Index size = batch_size(std::max(model_.observations, width_));
    for_each_batch(right.observations.cols(), size, [&](Range batch) {
      const Sides part = solve_batch(right.observations.middleCols(batch.first, batch.size()),
                                     right.fixed.middleCols(batch.first, batch.size()));
      solution.observations.middleCols(batch.first, batch.size()) = part.observations;
      solution.fixed.middleCols(batch.first, batch.size()) = part.fixed;
    });
    return solution;
  }

  MatrixXd relate(int term, const MatrixXd& by_level) override {
    if (!on_->is_dense(term) || by_level.size() == 0) return by_level;
    return to_host(device_, related(term, first_.holding(by_level)));
  }

  std::vector<MatrixXd> traces() override {
    std::vector<MatrixXd> all;
    for (int term = 0; term <= model_.residual(); ++term) {
      const Design& design = on_->design(term);
      const auto summed = [&](const MatrixXd& cells) -> MatrixXd {
        const Eigen::VectorXd sums = cells.rowwise().sum();
        return MatrixXd::Map(sums.data(), design.columns, design.columns);
      };
      MatrixXd trace = is_in_border(term) ? summed(border_forms_[term]) : inner_->trace(term);
      for_each_correction(term, [&](Matrix by_level) {
        trace -= summed(on_->pairs(term).products(
            by_level, related(term, by_level), {design.effects(), design.levels, 1}, design.levels,
            by_level.columns / design.columns));
      });
      all.push_back(trace);
    }
    return all;
  }

  std::vector<double> fixed_variances() override {
    const Range fixed{penalised_, width_};
    if (fixed.size() == 0) return {};
    const Matrix inverse = first_.shaped(fixed.size(), fixed.size());
    device_.run(AddCells{factor_.block(fixed, fixed), inverse, false});
    device_.invert(inverse);
    return device_.download({inverse.data, 1, inverse.rows, inverse.stride + 1});
  }

  /// The errors of level l have covariance K_ll S - S F S, where F is the form of K's column l.
  MatrixXd level_errors(int term, const Advance& advance) override {
    const Design& design = on_->design(term);
    const MatrixXd& covariance = values_[term].covariance;
    if (covariance.isZero(0)) {
      advance(design.levels);
      return MatrixXd::Zero(covariance.size(), design.levels);
    }
    if (is_in_border(term)) advance(design.levels);
    MatrixXd errors = is_in_border(term) ? border_forms_[term] : inner_->level_forms(term, advance);
    for_each_correction(term, [&](Matrix by_level) {
      const Matrix stack = related(term, by_level);
      errors -= on_->pairs(term).products(stack, stack, {1, design.levels, design.effects()},
                                          stack.columns / design.columns, design.levels);
    });
    for (Index level = 0; level < design.levels; ++level) {
      auto own = MatrixXd::Map(&errors(0, level), design.columns, design.columns);
      const double prior = on_->is_dense(term) ? on_->host_relation(term)(level, level) : 1;
      own = prior * covariance - sandwich(covariance, own);
    }
    return errors;
  }

  MatrixXd forms(int term, const Table& vectors, const Advance& advance) override {
    const Index columns = on_->design(term).columns;
    const auto of_batch = [&](Matrix batch) {
      MatrixXd cells = inner_->forms(term, batch);
      for_each_correction(term, [&](Matrix by_level) {
        const Matrix stack = second_.shaped(by_level.columns, batch.columns);
        device_.multiply(transposed(by_level), {batch}, {}, stack);
        cells -= on_->pairs(term).products(stack, stack, {stack.rows, 1, columns},
                                           stack.rows / columns, batch.columns);
      });
      return cells;
    };
    return on_->map_vectors(vectors, inner_->form_height(term), columns * columns, advance,
                            of_batch);
  }

 private:
  bool is_in_border(int term) const {
    return std::find(border_.begin(), border_.end(), term) != border_.end();
  }

  /// Reads a column of T.
  void read(Index column, Range rows, double* out) const {
    std::fill_n(out, rows.size(), 0.0);
    for (const int cell : by_column_[column]) {
      const Index row = cells_.column[cell];
      if (row >= rows.first && row < rows.last) out[row - rows.first] += cells_.value[cell];
    }
  }

  /// Turns V0^-1 T into V0^-1 B, and T'V0^-1 T into R'R.
  bool penalise() {
    MatrixXd products = to_host(device_, factor_);
    Range effects;
    roots_.clear();
    for (const int term : border_) {
      const auto root = factorise_covariance(values_[term].covariance);
      if (!root) return false;
      effects = {effects.last, effects.last + on_->design(term).effects()};
      roots_.emplace_back(effects, root->factor);
      keep_level_forms(term, products, effects.first);
      scale_effects(products, effects, root->factor);
      products.transposeInPlace();
      scale_effects(products, effects, root->factor);
      const Matrix own = correction_.column_block(effects);
      const Matrix unscaled = first_.shaped(own.rows, own.columns);
      const Index height = own.rows * on_->design(term).levels;
      device_.run(AddCells{own, unscaled, false});
      device_.multiply({reshaped(unscaled, height)}, {second_.holding(root->factor)}, {},
                       reshaped(own, height));
    }
    products.diagonal().head(penalised_).array() += 1;
    device_.copy(products.data(), width_, factor_);
    return true;
  }

  void keep_level_forms(int term, const MatrixXd& products, Index first) {
    const Design& design = on_->design(term);
    MatrixXd& kept = border_forms_[term];
    kept.resize(design.columns * design.columns, design.levels);
    for (Index level = 0; level < design.levels; ++level) {
      for (Index k = 0; k < kept.rows(); ++k) {
        kept(k, level) = products(first + k % design.columns * design.levels + level,
                                  first + k / design.columns * design.levels + level);
      }
    }
  }

  /// Returns R'^-1 times `fixed`, with zeros in the place of the border's random effects.
  Matrix whiten_fixed(const MatrixXd& fixed) {
    MatrixXd padded = MatrixXd::Zero(width_, fixed.cols());
    padded.bottomRows(fixed.rows()) = fixed;
    const Matrix by_effect = second_.holding(padded);
    device_.solve_left(transposed(factor_), by_effect);
    return by_effect;
  }

  /// Returns c - B x.
  MatrixXd less_border(MatrixXd observations, const MatrixXd& effects) const {
    MatrixXd unscaled = effects.transpose();
    for (const auto& [own, root] : roots_) scale_effects(unscaled, own, root.transpose());
    for (Index k = 0; k < observations.cols(); ++k) {
      for (Index cell = 0; cell < cells_.size(); ++cell)
        observations(cells_.column[cell], k) -= cells_.value[cell] * unscaled(k, cells_.row[cell]);
    }
    return observations;
  }

  /// The border's effects are x = R^-1 (H'c - R'^-1 k), and then a = V0^-1 (c - B x).
  Sides solve_batch(const MatrixXd& observations, const MatrixXd& fixed) {
    MatrixXd effects(width_, fixed.cols());
    if (width_ > 0) {
      const Matrix by_effect = whiten_fixed(fixed);
      device_.multiply(transposed(correction_), {first_.holding(observations)}, {1, -1}, by_effect);
      device_.solve_left({factor_}, by_effect);
      effects = to_host(device_, by_effect);
    }
    const Matrix solved = first_.holding(less_border(observations, effects));
    inner_->solve(solved);
    Sides solution{to_host(device_, solved), effects.bottomRows(fixed.rows())};
    if (fixed.size() == 0) return solution;
    // Where V0 is nearly singular along X, as with a centred K and no residual, it magnifies the
    // rounding in that direction. The error shows in X'a, and is taken out by solving for that.
    MatrixXd reached(fixed.rows(), fixed.cols());
    sum_by_effect(model_.fixed, view(solution.observations), view(reached));
    device_.multiply({correction_}, {whiten_fixed(fixed - reached)}, {1, 1}, solved);
    solution.observations = to_host(device_, solved);
    return solution;
  }

  /// K times `by_level`, which must not be in `second_`.
  Matrix related(int term, Matrix by_level) {
    constexpr Index kFewVectors = 12;
    if (!on_->is_dense(term)) return by_level;
    const Matrix to = second_.shaped(by_level.rows, by_level.columns);
    if (by_level.columns <= kFewVectors) {
      device_.multiply_symmetric(on_->relation(term), by_level, to);
    } else {
      device_.multiply({on_->relation(term)}, {by_level}, {}, to);
    }
    return to;
  }

  /// Calls `work` with Z'H for a few columns of H at a time. Each gives a run of columns over the
  /// levels, one for each of the term's columns.
  void for_each_correction(int term, const std::function<void(Matrix)>& work) {
    const Design& design = on_->design(term);
    const Index size = std::min(batch_size(design.effects()), ceil_div(1024, design.columns));
    for_each_batch(width_, size, [&](Range batch) {
      const Matrix sums = first_.shaped(design.effects(), batch.size());
      device_.run(MultiplySparse{effect_sums_[term], correction_.column_block(batch), sums});
      work(reshaped(sums, design.levels));
      on_->team.poll();
    });
  }

  std::unique_ptr<DeviceModel> on_;
  std::unique_ptr<InnerInverse> inner_;
  const Model& model_;
  Algebra& device_;
  std::vector<int> border_;
  Index penalised_;  // The columns of T that belong to random terms.
  Index width_;
  SparseCells cells_;  // Of T'.
  sparse::Lists by_column_;
  SparseRows border_sums_;               // T'.
  std::vector<SparseRows> effect_sums_;  // Each term's Z'.
  Matrix correction_;                    // H.
  Matrix factor_;                        // R.
  std::vector<MatrixXd> border_forms_;   // What level_forms() would give for terms in the border.
  std::vector<std::pair<Range, MatrixXd>> roots_;  // Their columns of T, and the roots of their S.
  std::vector<TermValues> values_;
  Buffer first_{device_};
  Buffer second_{device_};
};

}  // namespace

MatrixXd InnerInverse::relation_forms(DeviceModel& on, int term, const std::vector<int>& levels,
                                      const Advance& advance) {
  const Index columns = on.design(term).columns;
  return on.map_vectors(on.relation_columns(term, levels), form_height(term), columns * columns,
                        advance, [&](Matrix batch) { return forms(term, batch); });
}

MatrixXd InnerInverse::relation_forms(DeviceModel& on, int term, const Advance& advance) {
  std::vector<int> levels(on.design(term).levels);
  std::iota(levels.begin(), levels.end(), 0);
  return relation_forms(on, term, levels, advance);
}

Index count_effects(const Model& model, const std::vector<int>& terms) {
  Index effects = 0;
  for (const int term : terms) effects += model.terms[term].design.effects();
  return effects;
}

std::unique_ptr<Solver> bordered_solver(std::unique_ptr<DeviceModel> on,
                                        std::unique_ptr<InnerInverse> inner,
                                        const std::vector<int>& border) {
  return std::make_unique<BorderedSolver>(std::move(on), std::move(inner), border);
}

}  // namespace cubreed::reml
