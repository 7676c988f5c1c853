#include <algorithm>
#include <cmath>
#include <utility>

#include "core/reml/bordered_plan.h"

// Solves a model through the Cholesky factor U of V, the dense covariance of its observations. No
// relation and no S is inverted, so any of them may be singular. The traces need V^-1, which is
// made and used a panel of columns at a time: the part of the lower triangle from row j on is the
// inverse of U_j'U_j, where U_j is U without its first j rows and columns.
//
// A model is plain if V = s Z K Z' + R for one variance s and a diagonal R, as in GBLUP. It needs
// only the diagonal of V^-1, which takes half as long, since s Z K Z' = V - R gives the rest.
namespace cubreed::reml {
namespace {

/// Wider panels waste work on zeros, and narrower ones make slow products.
Index panel_width(Index observations) { return 128 * std::clamp<Index>(observations / 2000, 1, 8); }

bool has_repeats(const std::vector<int>& sorted) {
  return std::adjacent_find(sorted.begin(), sorted.end()) != sorted.end();
}

bool is_plain(const Model& model) {
  const RandomEffects& first = model.terms.front();
  return model.terms.size() == 2 && first.relation == Relation::kDense &&
         first.design.columns == 1 && !has_repeats(first.design.observation) &&
         !has_repeats(model.terms.back().design.level);
}

/// How many diagonals of V, from the main one up, a term adds to.
Index count_diagonals(const RandomEffects& term, Index observations) {
  if (term.relation == Relation::kDense) return observations;
  const Design& design = term.design;
  std::vector<int> first(design.levels, -1);
  Index diagonals = 1;
  for (Index cell = 0; cell < design.cells(); ++cell) {
    int& own = first[design.level[cell]];
    if (own < 0) own = design.observation[cell];
    diagonals = std::max<Index>(diagonals, design.observation[cell] - own + 1);
  }
  return diagonals;
}

/// A term's design on the device, in the forms that the steps take.
struct DeviceTerm {
  TermCells cells;
  const int* column_start = nullptr;
  const int* by_column = nullptr;
  Index diagonals = 0;
  SparseRows stacked;  // Each Z_a under the last. Only a dense term has it.
  MatrixXd sums;       // What TraceCells gives for V^-1.
};

DeviceTerm upload_term(DeviceModel& on, int term) {
  const Design& design = on.design(term);
  const Index observations = on.model.observations;
  const sparse::Lists by_column = sparse::members_by_group(design.column, design.columns);
  SparseCells cells{design.observation, design.column, design.value};
  DeviceTerm own;
  own.cells = {upload_rows(on.device, cells, observations), on.device.upload(design.observation),
               on.device.upload(design.level), on.relation(term)};
  own.column_start = on.device.upload(by_column.int_starts());
  own.by_column = on.device.upload(by_column.items);
  own.diagonals = count_diagonals(on.model.terms[term], observations);
  if (!on.is_dense(term)) return own;
  cells.column = design.level;
  for (Index k = 0; k < design.cells(); ++k)
    cells.row[k] += static_cast<int>(design.column[k] * observations);
  own.stacked = upload_rows(on.device, cells, design.columns * observations);
  return own;
}

class CovarianceInverse final : public InnerInverse {
 public:
  explicit CovarianceInverse(DeviceModel& on)
      : on_(on),
        device_(on.device),
        size_(on.model.observations),
        factor_(device_.allocate(size_, size_)) {
    for (int term = 0; term <= on.model.residual(); ++term) terms_.push_back(upload_term(on, term));
  }

  std::optional<double> factorise(const std::vector<TermValues>& values) override {
    is_inverted_ = false;
    for (std::size_t term = 0; term < terms_.size(); ++term) {
      const DeviceTerm& own = terms_[term];
      device_.run(AddTermCovariance{own.cells, small_.holding(values[term].covariance),
                                    term == 0 ? size_ : own.diagonals, term > 0, factor_});
    }
    uses_diagonal_ = is_plain(on_.model) && split_variances(values);
    if (!device_.factorise(factor_)) return std::nullopt;
    return factor_log_determinant(device_, factor_);
  }

  void solve(Matrix by_observation) override {
    device_.solve_left(transposed(factor_), by_observation);
    device_.solve_left({factor_}, by_observation);
  }

  MatrixXd trace(int term) override {
    invert();
    const Design& design = on_.design(term);
    MatrixXd half = MatrixXd::Zero(design.columns, design.columns);
    if (uses_diagonal_ && on_.is_dense(term)) {
      half(0) = (1 - residual_ * diagonal_).sum() / variance_ / 2;
    } else {
      for (Index k = 0; k < design.cells(); ++k)
        half.col(design.column[k]) += terms_[term].sums.col(k);
    }
    return half + half.transpose();
  }

  MatrixXd forms(int term, Matrix vectors) override {
    const Matrix stacked = large_.shaped(form_height(term), vectors.columns);
    device_.run(MultiplySparse{terms_[term].stacked, vectors, stacked});
    device_.solve_left(transposed(factor_), reshaped(stacked, size_));
    return on_.pairs(term).squares(reshaped(stacked, size_));
  }

  Index form_height(int term) const override { return size_ * on_.design(term).columns; }

  MatrixXd level_forms(int term, const Advance& advance) override {
    if (uses_diagonal_) return plain_level_forms(advance);
    const Design& design = on_.design(term);
    if (on_.is_dense(term)) return relation_forms(on_, term, advance);
    invert();
    MatrixXd cells = MatrixXd::Zero(design.columns * design.columns, design.levels);
    for (Index k = 0; k < design.cells(); ++k) {
      auto own = MatrixXd::Map(&cells(0, design.level[k]), design.columns, design.columns);
      own.col(design.column[k]) += terms_[term].sums.col(k);
      own.row(design.column[k]) += terms_[term].sums.col(k).transpose();
    }
    advance(design.levels);
    return cells;
  }

 private:
  /// V - R keeps too few digits where the dense term has less than this part of the variance.
  static constexpr double kLeastSignal = 1e-5;

  /// Splits the diagonal of a plain model's V, and returns whether V - R is accurate on the whole.
  bool split_variances(const std::vector<TermValues>& values) {
    const Design& dense = on_.design(0);
    const Design& residual = on_.design(1);
    variance_ = values[0].covariance(0);
    signal_.setZero(size_);
    residual_.resize(size_);
    for (Index k = 0; k < dense.cells(); ++k) {
      signal_(dense.observation[k]) =
          variance_ * square(dense.value[k]) * on_.host_relation(0)(dense.level[k], dense.level[k]);
    }
    for (Index i = 0; i < size_; ++i) {
      residual_(i) =
          square(residual.value[i]) * values[1].covariance(residual.column[i], residual.column[i]);
    }
    return (signal_ / (signal_ + residual_)).mean() > kLeastSignal;
  }

  /// If observation i has level l with a value v, then Z K e_l = (V - R) e_i / (s v).
  MatrixXd plain_level_forms(const Advance& advance) {
    invert();
    const Design& design = on_.design(0);
    MatrixXd cells = MatrixXd::Constant(1, design.levels, std::nan(""));
    for (Index k = 0; k < design.cells(); ++k) {
      const Index i = design.observation[k];
      if (signal_(i) <= kLeastSignal * residual_(i)) continue;
      cells(design.level[k]) = (signal_(i) - residual_(i) * (1 - residual_(i) * diagonal_(i))) /
                               square(variance_ * design.value[k]);
    }
    std::vector<int> others;
    for (int level = 0; level < design.levels; ++level) {
      if (std::isnan(cells(level))) others.push_back(level);
    }
    advance(design.levels - static_cast<Index>(others.size()));
    const MatrixXd rest = relation_forms(on_, 0, others, advance);
    for (Index k = 0; k < rest.cols(); ++k) cells(others[k]) = rest(k);
    return cells;
  }

  /// Takes all that is needed from V^-1, once for each factorisation.
  void invert() {
    if (is_inverted_) return;
    diagonal_.resize(size_);
    for (int term = 0; term <= on_.model.residual(); ++term)
      terms_[term].sums.resize(on_.design(term).columns, on_.design(term).cells());
    for_each_batch(size_, panel_width(size_), [&](Range columns) {
      const Matrix trailing = factor_.block({columns.first, size_}, {columns.first, size_});
      const Matrix panel = large_.shaped(trailing.rows, columns.size());
      device_.run(FillIdentity{panel});
      device_.solve_left(transposed(trailing), panel);
      if (uses_diagonal_) {
        keep_diagonal(panel, columns);
      } else {
        device_.solve_left({trailing}, panel);
        for (int term = 0; term <= on_.model.residual(); ++term) keep_sums(term, panel, columns);
      }
      on_.team.poll();
    });
    is_inverted_ = true;
  }

  /// `panel` has some columns of U'^-1.
  void keep_diagonal(Matrix panel, Range columns) {
    const Matrix squares = small_.shaped(columns.size(), 1);
    device_.run(SquareColumns{panel, squares.data});
    diagonal_.segment(columns.first, columns.size()) = to_host(device_, squares).col(0);
    const Design& residual = on_.design(1);
    for (Index i = columns.first; i < columns.last; ++i) {
      terms_[1].sums.col(i).setZero();
      terms_[1].sums(residual.column[i], i) = square(residual.value[i]) * diagonal_(i) / 2;
    }
  }

  /// `panel` has some columns of V^-1.
  void keep_sums(int term, Matrix panel, Range columns) {
    const std::vector<int>& rows = on_.design(term).observation;
    const Range cells{std::lower_bound(rows.begin(), rows.end(), columns.first) - rows.begin(),
                      std::lower_bound(rows.begin(), rows.end(), columns.last) - rows.begin()};
    if (cells.size() == 0) return;
    DeviceTerm& own = terms_[term];
    const Matrix sums = small_.shaped(own.sums.rows(), cells.size());
    device_.run(TraceCells{own.cells, own.column_start, own.by_column, panel, columns.first,
                           cells.first, sums});
    own.sums.middleCols(cells.first, cells.size()) = to_host(device_, sums);
  }

  DeviceModel& on_;
  Algebra& device_;
  Index size_;
  Matrix factor_;
  std::vector<DeviceTerm> terms_;
  Buffer small_{device_};
  Buffer large_{device_};
  bool is_inverted_ = false;
  // The rest are for a plain model.
  bool uses_diagonal_ = false;
  double variance_ = 0;      // s.
  Eigen::ArrayXd signal_;    // The diagonal of s Z K Z'.
  Eigen::ArrayXd residual_;  // That of R.
  Eigen::ArrayXd diagonal_;  // That of V^-1.
};

class CovariancePlan final : public BorderedPlan {
 public:
  CovariancePlan(const Model& model, Effort effort)
      : BorderedPlan(model, effort, {}), size_(static_cast<double>(model.observations)) {}

  std::string name() const override { return "covariance"; }

  std::unique_ptr<Solver> start(const Resources& resources) const override {
    auto on = std::make_unique<DeviceModel>(model_, resources);
    auto inner = std::make_unique<CovarianceInverse>(*on);
    return bordered_solver(std::move(on), std::move(inner), border_);
  }

 private:
  Work inner_work(double vectors) const override {
    const bool plain = is_plain(model_);
    const double cube = size_ * size_ * size_;
    double factorisation = cube / 6 + size_ * size_ * (vectors + 3 * kReadVectors);
    double inversion =
        cube / (plain ? 6 : 3) * (1 + 1.5 * panel_width(model_.observations) / size_);
    double errors = 0;
    for (int term = 0; term <= model_.residual(); ++term) {
      const RandomEffects& own = model_.terms[term];
      const double pairs = kStepProducts * square(own.design.cells());
      factorisation += pairs * count_diagonals(own, model_.observations) / size_ / 2;
      if (!plain) inversion += pairs / 2;
      if (own.relation != Relation::kDense) continue;
      errors += inner_form_products(term) * (plain ? unobserved(own.design) : own.design.levels);
    }
    Work work;
    work.double_products = evaluations() * (factorisation + inversion) + errors;
    work.calls = evaluations() * size_ / 4000;  // A GPU waits at each block of a triangle.
    return work;
  }

  static Index unobserved(const Design& design) {
    std::vector<bool> is_observed(design.levels);
    for (const int level : design.level) is_observed[level] = true;
    return std::count(is_observed.begin(), is_observed.end(), false);
  }

  MemoryNeeds inner_memory(const DeviceProfile&) const override {
    double scratch = size_ * panel_width(model_.observations);
    double sums = 0;
    for (const RandomEffects& term : model_.terms) {
      if (term.relation == Relation::kDense)
        scratch += kBatchBuffers * batch_cells(size_ * term.design.columns, INFINITY);
      sums += static_cast<double>(term.design.cells()) * term.design.columns;
    }
    return {sizeof(double) * (size_ * size_ + scratch), sizeof(double) * sums};
  }

  double inner_form_products(int term) const override {
    const auto columns = static_cast<double>(model_.terms[term].design.columns);
    return columns * size_ * (size_ / 2 + kStepProducts * (1 + columns / 2));
  }

  double size_;
};

}  // namespace

std::unique_ptr<SolverPlan> plan_covariance(const Model& model, Effort effort) {
  if (model.observations > kMostDenseRows) return nullptr;
  for (const RandomEffects& term : model.terms) {
    if (term.relation == Relation::kRoot) return nullptr;
    if (term.design.columns > kMostDenseRows) return nullptr;
  }
  return std::make_unique<CovariancePlan>(model, effort);
}

}  // namespace cubreed::reml
